"""What a legend or a panel's title says, and what it leaves to the caption."""

import pytest

from runner.analysis.table.caveats import UNLIKE_SET_UPS
from runner.model.errors import InputWarning
from runner.model.figure.names import Names
from runner.report.plotting import layout, scheme
from tests.helpers.drawn import curve, lines, painted, sheet

RIVALS = [
    *curve(1, strategy="mine", strategy_params="form=bw k=2", executor="local"),
    *curve(2, strategy="mine", strategy_params="form=lat k=2", executor="local"),
    *curve(3, strategy="double_tree", strategy_params="chunks=4", executor="local"),
    *curve(4, strategy="library", executor="distributed"),
]


def test_what_follows_from_the_strategy_is_in_the_caption():
    drawn = sheet(RIVALS, labels={"double_tree": "Tree"})
    assert drawn.legend_order == ["mine, form=bw", "mine, form=lat", "Tree", "library"]
    assert drawn.settings == [
        "With k=2 for mine; executor local for mine and Tree; chunks=4 for Tree; "
        "executor distributed for library",
        UNLIKE_SET_UPS.removesuffix("."),
    ]
    assert sheet(RIVALS, kind="winners").legend_order == ["mine, form=bw"]


def test_a_setting_stays_in_the_legend_if_it_varies_or_is_named():
    rows = RIVALS[6:] + curve(strategy="double_tree", strategy_params="chunks=4", executor="mapped")
    assert sheet(rows).legend_order == ["double_tree, local", "double_tree, mapped", "library"]
    assert sheet(RIVALS[6:], series="strategy,executor").legend_order[1] == "library, distributed"
    labelled = sheet(RIVALS, labels={"chunks=4": "pipelined"})
    assert labelled.legend_order[2] == "double_tree, pipelined"


def test_virtual_nodes_are_named_although_they_follow_from_the_strategy():
    rows = curve(strategy="ring") + curve(strategy="hierarchical", virtual_nodes=2)
    assert sheet(rows).legend_order == ["ring", "hierarchical, 2 virtual nodes"]


def test_a_panel_of_all_forms_does_not_take_the_label_of_one():
    drawn = sheet(RIVALS, facets="strategy", labels={"mine, form=bw": "Ours"})
    assert drawn.panels[0].title == "mine"


def test_a_letter_that_the_font_lacks_in_a_runs_label_gives_a_warning():
    labelled = scheme.in_force(scheme.Scheme(names=Names({"library": "環"})))
    with labelled, pytest.warns(InputWarning, match="the font lacks '環'"):
        layout.drawing(sheet(RIVALS[6:]))


def test_nothing_is_marked_the_fastest_where_a_faster_line_passes_without_a_point():
    rows = (
        curve(1, strategy="mine")[::2] + curve(9000, strategy="ring") + curve(9999, strategy="tree")
    )
    plot = painted(sheet(rows, fastest=True)).axes[0]
    marked = [line.get_xdata()[0] for line in plot.lines if len(line.get_xdata()) == 1]
    assert marked == [1 << 10, 1 << 30]


def test_the_fastest_is_marked_among_the_forms_of_one_strategy():
    figure = painted(sheet(RIVALS[:6], series="strategy.form", fastest=True))
    marks = [line.get_color() for line in figure.axes[0].lines if len(line.get_xdata()) == 1]
    assert marks == [lines(figure)[0].get_color()] * 3
