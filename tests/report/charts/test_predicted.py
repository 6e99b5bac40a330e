"""Predictions in figures and tables: beside the measurements, and never taken for them."""

import pytest

import runner
from runner.analysis.overview import overview_of
from runner.analysis.prediction import findings
from runner.analysis.table.pooling import PooledResults
from runner.commands import predict_run
from runner.config.compose import Composition
from runner.model.columns import PREDICTED
from runner.model.figure.spec import FigureSpec
from runner.report import results_page
from runner.report.charts import predicted
from runner.report.charts.figures import FigureOptions
from runner.report.tables import markdown
from runner.results import saved
from tests.helpers.drawn import lines, painted, sheet
from tests.helpers.support import made_up, save
from tests.helpers.textbook import links, ring, runs, tree

MEASURED = {"ring": {2: 1.0, 4: 2.0}, "tree": {2: 3.0, 4: 4.0}}
# On 4 nodes the prediction has the wrong winner. On 16, the two are close.
FORESEEN = {"ring": {4: 9.0, 16: 5.1, 64: 20.0}, "tree": {4: 0.5, 16: 5.0, 64: 6.0}}


def measured():
    """Each count of nodes is a run of its own, and the smaller one a group."""
    return [
        made_up(
            seconds=seconds,
            strategy=name,
            hosts=hosts,
            ranks=8 * hosts,
            host_names=" ".join(f"node{number}" for number in range(hosts)),
            group="block" if hosts == 2 else None,
            threads=1,
        )
        for name, times in MEASURED.items()
        for hosts, seconds in times.items()
    ]


def foreseen():
    blank = dict.fromkeys(["experiment", "time_p25_s", "time_p75_s", "time_min_s"])
    return [
        made_up(seconds=seconds, strategy=name, hosts=hosts, ranks=8 * hosts, run=name)
        | blank
        | {"source": PREDICTED, "time_low_s": seconds / 1.2, "time_high_s": seconds * 1.2}
        for name, times in FORESEEN.items()
        for hosts, seconds in times.items()
    ]


def is_open(line):
    return line.get_mfc() != line.get_color()


def curves(figure):
    """By colour and by whether it looks predicted, each line's y by its x."""
    return {
        (line.get_color(), is_open(line)): dict(line.get_xydata())
        for line in figure.axes[0].lines
        if len(line.get_xdata()) > 1 and line.get_marker() != "None"
    }


def colours(figure):
    return {line.get_label(): line.get_color() for line in lines(figure)}


@pytest.mark.parametrize("x", ["nodes", "ranks"])
def test_a_prediction_continues_its_measured_line_and_is_never_pooled_with_it(x):
    drawn = sheet(measured() + foreseen(), x=x)
    figure, each = painted(drawn), 8 if x == "ranks" else 1
    colour = colours(figure)
    assert list(colour) == ["ring", "tree", "predicted"] and predicted.LINES in drawn.warning
    assert curves(figure) == {
        (colour[name], is_predicted): {each * hosts: y for hosts, y in times.items()}
        for is_predicted, source in enumerate([MEASURED, FORESEEN])
        for name, times in source.items()
    }


def test_measurements_name_the_fastest_where_there_are_any():
    figure = painted(sheet(measured() + foreseen(), x="nodes"))
    names = {colour: name for name, colour in colours(figure).items()}
    (plot,) = figure.axes
    top = [line for line in plot.lines if len(line.get_xdata()) == 1]
    assert {line.get_xdata()[0]: (names[line.get_color()], is_open(line)) for line in top} == {
        2: ("ring", False),
        4: ("ring", False),
        16: ("tree", True),
        64: ("tree", True),
    }
    assert [(text.get_text(), text.xy[0]) for text in plot.texts] == [("(", 16), (")", 16)]
    plain = painted(sheet(measured() + foreseen(), x="nodes", fastest=False))
    assert not [line for line in plain.axes[0].lines if len(line.get_xdata()) == 1]


def test_a_measured_speed_up_never_rests_on_a_prediction():
    figure = painted(sheet(measured() + foreseen(), x="nodes", baseline="ring"))
    colour = colours(figure)["tree"]
    assert curves(figure)[colour, False] == pytest.approx({2: 1 / 3, 4: 0.5})
    assert curves(figure)[colour, True] == pytest.approx({4: 18, 16: 1.02, 64: 20 / 6})

    only_tree = [row for row in measured() if row["strategy"] == "tree"]
    drawn = sheet(only_tree + foreseen(), x="nodes", baseline="ring")
    assert all(is_predicted for _, is_predicted in curves(painted(drawn)))
    assert "their baseline was not measured" in drawn.warning


def test_bars_and_maps_are_marked():
    drawn = sheet(measured() + foreseen(), x="strategy", filter={"hosts": 4})
    (plot,) = painted(drawn).axes
    bars = {bar.get_width(): bool(bar.get_hatch()) for bar in plot.patches}
    assert bars == {2: False, 4: False, 9: True, 0.5: True} and predicted.BARS in drawn.warning

    drawn = sheet(measured() + foreseen(), kind="winners")
    (plot,) = painted(drawn).axes
    assert [patch.get_y() + 0.5 for patch in plot.patches] == [2, 3]  # of 16, 32, 128, 512 ranks
    assert "predicted, not measured" in drawn.warning


def table_text(*folders, **keys):
    options = FigureOptions(extra=FigureSpec.parse({"kind": "table", **keys}))
    return markdown.tables([results_page.own_tables(saved.load(folders), options)["custom"]])


def test_a_table_gives_predictions_marked_lines_of_their_own(tmp_path):
    folders = save(tmp_path / "runs", measured()), save(tmp_path / "more", foreseen())
    text = table_text(*folders, x="nodes")
    assert [line for line in text.splitlines() if line.startswith("| ")][1:] == [
        "| 2 | **1.00** | 3.00 |",
        "| 4 | **2.00** | 4.00 |",
        "| 4 | †9.00 | **†0.500** |",
        "| 16 | *†5.10* | **†5.00** |",
        "| 64 | †20.0 | **†6.00** |",
    ]
    assert "† marks" in text and "measured and predicted time" in text
    assert text.count("not measured") == 1
    over_predictions = table_text(
        *folders, x="nodes", filter="hosts=4", baseline="source=prediction"
    )
    assert "| †4.50 | †0.125 |" in over_predictions


def test_findings_name_the_predicted_winner_and_what_each_time_rests_on(tmp_path):
    reasons = {"ring": "predicted from steps", "tree": "predicted from steps; roughly"}
    rows = [row | {"reason": reasons[row["strategy"]]} for row in foreseen()]
    results = PooledResults(saved.load([save(tmp_path / "more", rows)]))
    assert {finding.text for finding in findings.detect(results)} >= {
        "all_reduce at 1 MiB: tree is predicted to be the fastest on 4 to 64 nodes. "
        "On 16 nodes the lead is too small to be sure of.",
        "The times are predicted from steps.",
        "Times of tree are predicted from steps; roughly.",
    }


@pytest.mark.long
def test_predictions_change_no_finding_about_the_hardware(tmp_path):
    """The predictions are slow, and of a later date than the runs."""
    dated = {"started": "2026-01-01T00:00:00+00:00"}
    folder = save(tmp_path / "runs", runs(tree, hardware="NVIDIA H100 80GB HBM3"), **dated)
    slow = [
        row | {"source": PREDICTED, "time_low_s": 1, "time_high_s": 9, "run": "slow"}
        for row in runs(lambda *_: 3, (1, 8), hardware="NVIDIA H100 80GB HBM3")
    ]
    more = save(tmp_path / "more", slow, started="2026-01-09T00:00:00+00:00")

    def about_hardware(*folders):
        overview = overview_of(saved.load(folders), rules={})
        found = [(each.code, each.measured) for each in overview.summary.findings]
        others = [each for each in found if not each[0].startswith(("predict", "backtest"))]
        return others, overview.verdict.outcome, overview.verdict.check.checked_rows

    alone = about_hardware(folder)
    assert about_hardware(folder, more) == alone and alone[-1] > 0


PRESET = """# @package _global_
predict: {nodes: [4, 8], sizes: [1KiB, 1GiB]}
parts:
  - {operation: sendrecv, sweeper: {params: {group: 'all,node,rail'}}}
  - sweeper: {params: {strategy: 'tree,hierarchical', strategy.group: '2,8'}}
"""


@pytest.mark.long
def test_a_run_keeps_its_predictions_out_of_its_results(call, tmp_path, write):
    jobs = Composition([f"+experiment={write('paper.yaml', PRESET)}"]).jobs
    folder = save(tmp_path / "run", links(shared_card=True) + runs(ring, (2,), strategy="tree"))
    checked = runner.check(folder, expect=[{"max": {"time_s": 1}}])
    said = []
    predict_run.predict(folder, jobs, said.append)

    table = runner.load(folder / "predicted")
    assert list(table["strategy_params"].fillna("tree").unique()) == ["tree", "group=2", "group=8"]
    assert len(table) == 12 and set(table["source"]) == {PREDICTED}
    assert "strategy.group=2,8" in said[-1]
    assert runner.check(folder, expect=[{"max": {"time_s": 1}}])["findings"] == checked["findings"]
    assert "†" not in table_text(folder, filter={"operation": "all_reduce"})
    result = call("report", folder, "--kind=table", "--x=nodes", "--filter=operation=all_reduce")
    assert "†" in result.out and "Some times on this page are predicted" in result.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict.nodes=1", "predict.nodes takes counts from 2"),
        ("predict.nodes=4,many", "is not a number"),
        ("predict.node=4", "predict.nodes"),
        ("predict.sizes=1MiB", "needs predict.nodes"),
        ("predict.nodes=4 predict.sizes=big", "predict.sizes=big"),
        ("predict.nodes=4 operation=h2d", "needs a collective"),
        ("predict.nodes=4,16", "operation: sendrecv"),
        ("predict.nodes=4 predict.ranks_per_node=2,4", "one prediction"),
    ],
)
def test_a_prediction_that_cannot_be_made_is_refused_before_the_run(call, arguments, cause):
    result = call(*arguments.split(), "--cfg", "job")
    assert result.code == 2 and cause in result.err, result.err


@pytest.mark.long
def test_one_machine_predicts_nothing_and_says_what_to_run(call):
    quick = "sizes=[1KiB,4KiB]", "timing.samples=1", "device=cpu", "gpus=2", "out=out"
    result = call("operation=sendrecv,all_reduce", "predict.nodes=16", *quick)
    assert result.code == 0 and "Nothing could be predicted" in result.out
    again = "\nsrun -N2 --ntasks-per-node=2 python -m runner rerun out gpus=null\n"
    assert again in result.out + result.err
    assert not (result.folder / "predicted" / "results.csv").exists()
