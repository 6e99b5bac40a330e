"""What holds for a whole report: each series' look and name, and that none is dropped unseen."""

import random
import re
from importlib.resources import files

import pytest
import yaml

import runner
from runner.commands import report
from runner.config import keywords
from runner.config.compose import Composition
from runner.model.errors import InputWarning
from runner.model.figure.names import Names
from runner.model.figure.spec import FigureSpec
from runner.report import results_page
from runner.report.charts import automatic, figures
from runner.report.html import explorer
from runner.report.plotting import palette, scheme
from runner.report.plotting.style import styled
from runner.report.tables.grids import grids
from runner.results import saved
from runner.results.saved import from_rows, numbered
from tests.helpers.drawn import curve, lines, painted, sheet
from tests.helpers.pages import cells, overview
from tests.helpers.support import save

WAYS = [("ring", None), ("tree", None), ("star", None), *(("mine", f"k={k}") for k in (1, 2, 3))]
ROWS = [
    row
    for number, (strategy, params) in enumerate(WAYS, 1)
    for ranks in (2, 4)
    for row in curve(number, strategy=strategy, strategy_params=params, ranks=ranks)
]
BY_WAY = {"ring": "R", "tree": "T", "star": "S", **{f"mine, k={k}": f"M{k}" for k in (1, 2, 3)}}
MINE = {"operation": "fill", "operation_family": "operations", "strategy": None, "dtype": None}


def in_force(rows, **names):
    return scheme.in_force(scheme.Scheme(numbered(from_rows(rows)), Names(**names)))


def looks(rows, **keys):
    return {
        line.get_label(): (line.get_color(), line.get_marker(), line.get_linestyle())
        for line in lines(painted(sheet(rows, **keys)))
    }


def test_a_series_has_one_look_and_one_name_whatever_a_figure_shows():
    with in_force(ROWS, labels=BY_WAY):
        whole = looks(ROWS, filter="ranks=2")
        assert list(whole) == list(BY_WAY.values()) and len(set(whole.values())) == len(WAYS)
        for keys in (
            {"filter": "ranks=4,strategy=mine"},
            {"filter": "ranks=4,strategy.k=2,3", "series": "strategy.k", "order": "3"},
            {"filter": "ranks=4,strategy_params=k=3,k=2"},
            {"filter": "size=1MiB,strategy=star,mine", "x": "ranks", "ideal": False},
        ):
            part = looks(ROWS, **keys)
            assert len(part) > 1 and part.items() <= whole.items(), keys
        bars = painted(sheet(ROWS, x="strategy", filter="size=1MiB,ranks=4,strategy=mine"))
        assert len({bar.get_facecolor() for bar in bars.axes[0].patches}) == 3
        (winner,) = lines(painted(sheet(ROWS, kind="winners", filter="strategy.k=2,3")))
        assert (winner.get_color(), winner.get_marker()) == whole[winner.get_label()][:2]


def test_lines_of_one_way_keep_their_looks_in_any_selection():
    choice = random.Random(0)
    rows = [row for ranks in range(2, 9) for row in curve(ranks=ranks)]
    with in_force(rows):
        whole = looks(rows)
        for _ in range(3):
            some = choice.sample(range(2, 9), 3)
            assert looks(rows, filter={"ranks": some}).items() <= whole.items()


def test_any_number_of_ways_have_looks_of_their_own():
    rows = [curve(strategy="mine", strategy_params=f"k={k}")[0] for k in range(60)]
    with styled():
        found = palette.of_series(from_rows(rows), ["strategy_params"])
    assert len({(look["color"], look["marker"]) for look in found}) == 60


def test_the_pages_curves_look_as_the_figures_do(tmp_path):
    typical = overview(save(tmp_path, ROWS)).results.typical
    with in_force(ROWS):
        drawn = looks(ROWS, filter="ranks=4")
        view = explorer.views(grids(typical)[0])[1]
    for series in view["series"]:
        colour, marker, dashes = series["look"]
        assert (colour, marker) == drawn[series["name"]][:2]
        assert (dashes == "solid") == (drawn[series["name"]][2] == "-")
    script = (files("runner.report.html") / "explorer.js").read_text()
    fixed = [look for axis in palette.FIXED.values() for look in axis.values()]
    for _, marker in (*fixed, *palette.OTHERS):
        assert re.search(rf' "?{re.escape(marker)}"?: \["', script), marker


@pytest.mark.parametrize(
    "labels, name, expected",
    [
        ("form=bw=Fast", "mine, form=bw k=2", "mine, Fast, k=2"),
        ("mine, form=bw=Ours,ring=Ring (k=2)", "mine, form=bw, 8 ranks", "Ours, 8 ranks"),
        ("mine, form=bw=Ours,ring=Ring (k=2)", "ring", "Ring (k=2)"),
        ("mine, form=bw=Ours", "mine, form=lat", "mine, form=lat"),
        ("form=bw=,mine=Ours", "mine, form=bw", "Ours"),
        ("form=bw=A,form=lat=B", "strategy.form=lat", "B"),
    ],
)
def test_a_label_may_name_an_argument_or_several_parts(labels, name, expected):
    assert Names.parse(labels, None).renamed(name) == expected


def test_a_reports_labels_never_merge_two_series():
    with in_force(ROWS, labels={"ring": "A", "tree": "A"}):
        assert list(looks(ROWS, filter="ranks=2"))[:2] == ["A (ring)", "A (tree)"]


def test_labels_order_and_tables_are_keys_of_a_run():
    labels = {"mine, form=bw": "Ours, at last", "ring": "Ring"}
    typed = ["labels=mine, form=bw=Ours, at last,ring=Ring", "order=tree,ring", "tables=[{}]"]
    from_python = keywords.overrides({"labels": labels, "order": ["tree", "ring"], "tables": [{}]})
    for arguments in (typed, from_python):
        (job,) = Composition([*arguments, "sizes=1KiB"]).jobs
        assert (job.labels, job.order) == (labels, ["tree", "ring"])
        assert job.figures == [{"kind": "table"}]


@pytest.mark.long
def test_saved_labels_and_order_reach_every_table_and_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(results_page, "drawings", lambda *_: [])  # they take most of the time
    config = {"labels": BY_WAY | {"rign": "X"}, "order": ["M2"], "figures": [{"kind": "table"}]}
    folder = save(tmp_path, ROWS)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    pages = []
    options = figures.FigureOptions(extra=FigureSpec(labels={"tree": "Typed"}))
    with pytest.warns(InputWarning, match="labels has 'rign'.*Did you mean") as warned:
        report.report(saved.load([folder]), options=options, show=pages.append)
    assert len(warned) == 1
    (page,) = pages
    order = ["M2", "R", "Typed", "S", "M1", "M3"]
    assert list(cells(page.pivots["time_all_reduce_2_ranks"])[0])[1:] == order
    assert list(cells(page.own_tables["table_1"])[0])[2:] == order
    assert list(dict.fromkeys(row["strategy"] for row in cells(page.tables[0]))) == order
    assert [series["name"] for series in page.curves[0]["series"]] == order
    assert "R is fastest" in page.summary.headline
    assert "all_reduce, M2, 2 ranks: the bus" in " ".join(f.text for f in page.summary.findings)
    assert "| M2 | R |" in (folder / "tables" / "table_1.md").read_text()
    assert [line.get_label() for line in lines(runner.plot(runner.load(folder), filter="ranks=2"))][
        :2
    ] == ["M2", "R"]


def test_a_users_operation_is_drawn_against_a_collective_that_has_more_axes():
    rows = curve(2, strategy="ring", reduce_op="sum") + curve(1, **MINE)
    ours = lines(painted(sheet(rows, baseline="operation=all_reduce")))[1]
    assert ours.get_ydata() == pytest.approx([2] * 3)
    rows += curve(1.5, strategy="tree", reduce_op="sum")
    found = sheet(rows, baseline="operation=all_reduce")
    (ours,) = (line for line in lines(painted(found)) if "fill" in line.get_label())
    assert ours.get_ydata() == pytest.approx([1.5] * 3) and "fastest way" in found.warning


@pytest.mark.parametrize(
    "lost, keys, note",
    [
        (curve(strategy="tree", dtype="int8"), {"baseline": "ring"}, "same work: tree"),
        (curve(**MINE, ranks=3), {"baseline": "operation=all_reduce"}, "same work: fill"),
        (curve(**MINE), {"y": "busbw"}, "lack of busbw_gb_s: fill"),
        (curve(strategy="tree"), {"x": "strategy.k"}, "lack of strategy.k: tree"),
        (curve(strategy="tree")[:1], {"xlim": "1MiB.."}, "beyond xlim: tree"),
        (curve(**MINE), {"kind": "winners"}, "as no collective: fill"),
        (curve(strategy="tree", ranks=3), {"kind": "winners"}, "fair rival: tree"),
    ],
)
def test_a_series_that_a_figure_cannot_show_is_named(lost, keys, note):
    rows = [row for k in (1, 2) for row in curve(k, strategy="ring", strategy_params=f"k={k}")]
    assert sheet(rows, **keys).left_out is None
    assert note in sheet(rows + lost, **keys).left_out


def test_a_series_that_failed_everywhere_is_named_and_the_user_is_told():
    good = curve(strategy="ring") + curve(strategy="star")[:2]
    bad = curve(strategy="tree", status="error") + curve(strategy="star", status="error")[2:]
    rows = numbered(from_rows(good))
    note = "Left out as failed or unsupported: tree"
    with in_force(good + bad):
        assert {each.left_out for each in automatic.sheets(rows) if each.name == "time"} == {note}
        assert sheet(good, filter="strategy=ring").left_out is None
        drawer = figures.Drawer(figures.FigureOptions())
        (drawing,) = drawer.declared(rows, [{"style": "paper"}])
    assert note in drawing.caption and drawer.problems == [f"figure figure_1: {note}"]
