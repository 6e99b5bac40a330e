"""A topology's bound in rows, findings, figures and tables."""

import pytest

from runner.analysis.findings.finding import Level
from runner.analysis.overview import overview_of
from runner.model.bound import share_of_the_bound
from runner.model.columns import PREDICTED
from runner.model.errors import InputWarning
from runner.model.figure.names import Names
from runner.report import results_page
from runner.report.tables import latex, markdown
from runner.results import saved
from tests.helpers.drawn import lines, painted, saved_preset, sheet
from tests.helpers.support import made_up, read_rows

SIZES = [1 << 20, 1 << 30]
UNKNOWN = "experiment timing placement hardware hosts time_min_s time_p25_s time_p75_s"


def curve(strategy, times_the_bound, gb_s=100, **columns):
    common = {"strategy": strategy, "topology": "box", "executor": "local"} | columns
    rows = [
        made_up(size, times_the_bound * size / gb_s / 1e9, bound_s=size / gb_s / 1e9, **common)
        for size in SIZES
    ]
    return [row | {"bound_share": share_of_the_bound(row)} for row in rows]


def foreseen(strategy, times_the_bound):
    blank = dict.fromkeys([*UNKNOWN.split(), "executor"])
    return [row | blank for row in curve(strategy, times_the_bound, source=PREDICTED)]


def overview(rows):
    return overview_of(saved.from_table(saved.from_rows(rows)))


def texts(rows, code):
    return [each.text for each in overview(rows).summary.findings if each.code == code]


def bounds(rows, **keys):
    return [line for line in lines(painted(sheet(rows, **keys))) if line.get_label() == "bound"]


TWO = curve("ring", 4) + curve("tree", 2)


@pytest.mark.parametrize(
    ("y", "values"),
    [("time", [size / 100e9 for size in SIZES]), ("busbw", [175, 175]), ("bound_share", [1, 1])],
)
def test_all_series_share_one_line(y, values):
    (line,) = bounds(TWO, y=y)
    assert list(line.get_ydata()) == pytest.approx(values)


def test_bars_have_the_bound_within_their_axis():
    (line,) = bounds(TWO, y="algbw", filter="size=1GiB")
    assert list(line.get_xdata()) == pytest.approx([100, 100]) and line.axes.get_xlim()[1] > 100
    assert [text.get_text() for text in line.axes.texts] == ["25.0 (25%)", "50.0 (50%)"]


@pytest.mark.long
def test_equal_predictions_take_turns_with_the_markers():
    figure = sheet(foreseen("naive", 3) + foreseen("fused", 3) + foreseen("ring", 2))
    assert "predicted time" in figure.title and figure.settings[-1].endswith("naive = fused")
    markers = {line.get_label(): line.get_markevery() for line in lines(painted(figure))}
    assert [markers[name] for name in ("naive", "fused", "ring")] == [(0, 2), (1, 2), 1]


def test_a_label_replaces_the_name_of_a_topology():
    assert Names({"box": "ours"}).renamed("all_reduce, on box") == "all_reduce, ours"


def test_the_line_can_be_left_out_and_is_refused_where_there_is_none():
    assert not bounds(TWO, bound=False) and not bounds(TWO, baseline="ring")
    with pytest.warns(InputWarning, match="bound"):
        sheet([made_up(size) for size in SIZES], bound=True)


@pytest.mark.parametrize(
    ("placement", "hosts", "is_on_the_links"),
    [("cpu", 1, False), ("shared", 1, False), ("shared", 2, False), ("cpu", 8, True)],
)
@pytest.mark.long
def test_only_rows_on_the_links_have_a_share_and_a_line(placement, hosts, is_on_the_links):
    rows = curve("ring", 4, placement=placement, hosts=hosts)
    assert {row["bound_share"] for row in rows} == {0.25 if is_on_the_links else None}
    assert bool(bounds(rows)) == is_on_the_links
    page = results_page.document(overview(rows))
    assert ("bound" in markdown.tables(page.tables)) == is_on_the_links
    assert ("bound" in [each["name"] for each in page.curves[0]["series"]]) == is_on_the_links
    assert any(each.code == "not_on_the_links" for each in page.summary.findings) != is_on_the_links


@pytest.mark.long
def test_tables_and_findings_give_each_share():
    page = results_page.document(overview(TWO))
    (results,) = page.tables
    shares = next(each for each in results.columns if each.heading == "of bound")
    assert shares.cells == ["25%", "25%", "50%", "50%"]
    assert r"1 GiB & 25.0 & \textbf{50.0}" in latex.booktabs(page.pivots["bound_all_reduce"], "x")
    (text,) = [each.text for each in page.summary.findings if each.code == "share_of_the_bound"]
    assert "10.7 ms. tree reaches 50% of the bound and ring 25%" in text


@pytest.mark.long
def test_beating_the_bound_is_a_warning_and_no_share():
    rows = curve("nccl", 0.75) + curve("ring", 0.98)
    assert [row["bound_share"] is None for row in rows] == [True, True, False, False]
    (found,) = [each for each in overview(rows).summary.findings if each.code == "bound_beaten"]
    assert found.level is Level.WARNING and "beaten at 2 points" in found.text
    assert not texts(curve("ring", 0.1, placement="shared"), "bound_beaten")
    (results,) = results_page.document(overview(rows)).tables
    shares = next(each for each in results.columns if each.heading == "of bound")
    assert shares.cells == ["beaten", "beaten", "102%", "102%"]
    assert "beat the bound" in sheet(rows, y="bound_share").left_out
    assert "no algorithm" in sheet(TWO).spread[-1] and "no algorithm" not in sheet(rows).spread[-1]


@pytest.mark.long
def test_topologies_are_never_ranked_together():
    rows = curve("ring", 4) + curve("tree", 2, gb_s=400, topology="other")
    assert not texts(rows, "fastest") and len(bounds(rows)) == 2
    figures = {each.name: each for each in results_page.automatic_sheets(overview(rows + TWO[2:]))}
    assert [panel.title for panel in figures["time"].panels] == ["on box", "on other"]


@pytest.mark.long
@pytest.mark.parametrize("column", ["topology", "strategy"])
def test_a_prediction_of_other_points_says_what_differs(column):
    predictions = [row | {column: "other"} for row in foreseen("ring", 2)]
    (text,) = texts(TWO + predictions, "unmatched_prediction")
    assert text.endswith(f"differ in {column}.")


@pytest.mark.long
def test_a_measured_time_stands_beside_its_prediction():
    predictions = foreseen("ring", 2) + foreseen("naive", 3)
    both = overview(TWO + predictions)
    (table,) = results_page.document(both).leading
    assert list(table.rows())[1] == (
        "ring",
        "1 GiB",
        "42.9 ms",
        "21.5 ms",
        "2.00×",
        "10.7 ms",
        "25%",
    )
    figure = next(each for each in results_page.automatic_sheets(both) if "predicted" in each.name)
    names = [line.get_label() for line in lines(painted(figure))]
    assert names == ["ring", "tree", "naive", "predicted", "bound"]
    assert not figure.settings  # the executor of tree is that of ring, which is also predicted
    assert not texts(curve("ring", 4, placement="cpu") + predictions, "prediction_gap")


@pytest.mark.long
def test_a_run_on_eight_gpus_saves_its_share(tmp_path):
    folder = saved_preset(tmp_path, "operation=all_gather", "topology=dgx1", "sizes=1KiB")
    (row,) = read_rows(folder)
    assert float(row["bound_share"]) == pytest.approx(float(row["bound_s"]) / float(row["time_s"]))
