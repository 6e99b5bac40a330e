"""The tables that a user declares or asks for."""

import re
import shutil

import pytest

from runner.model.errors import InputWarning, UsageError
from runner.model.figure.spec import FigureSpec
from runner.report.charts.figures import FigureOptions
from runner.report.sections import paper_tables
from runner.report.tables import latex
from runner.results.saved import from_rows, numbered
from tests.helpers.drawn import curve
from tests.helpers.pages import NASTY, cells, page_of
from tests.helpers.support import made_up
from tests.report.tables.test_tables import PAPER, compiled

RIVALS = [
    *curve(2, strategy="ring", executor="local"),
    *curve(1, strategy="mine", strategy_params="form=bw", executor="local"),
    *curve(4, strategy="mine", strategy_params="form=lat", executor="local"),
    *curve(8, strategy="library", executor="distributed"),
]


def table_of(rows, **keys):
    options = FigureOptions(extra=FigureSpec.parse({"kind": "table", **keys}))
    return paper_tables.tables(numbered(from_rows(rows)), [], options)["custom"]


def headings(table):
    return [column.heading for column in table.columns]


def test_a_table_has_short_headings_the_unit_once_and_a_speed_up():
    labels = {"mine, form=bw": "Ours", "library": "Gloo"}
    table = table_of(RIVALS, baseline="ring", speedup="Ours", labels=labels, order="Ours")
    assert cells(table)[0] == {
        "Size": "1 KiB",
        "Ours": "10.0",
        "ring": "20.0",
        "mine, form=lat": "40.0",
        "Gloo": "80.1",
        "Speed-up": "2.00",
    }
    assert headings(table)[1] == "Ours" and table.columns[1].marks == dict.fromkeys(
        range(3), "best"
    )
    assert "that of Ours over ring" in table.note and "distributed for Gloo" in table.note
    assert latex.booktabs(table, "main").count(r"$\mu$s") == 1


def test_every_series_but_the_baseline_has_a_speed_up_unless_some_are_picked():
    row = cells(table_of(RIVALS, baseline="ring", y="busbw"))[-1]
    assert [value for name, value in row.items() if "speed-up" in name] == [
        "2.00",
        "0.500",
        "0.250",
    ]
    with pytest.raises(UsageError, match="speedup has 'mien', which names no column"):
        table_of(RIVALS, baseline="ring", speedup="mien")


def test_other_work_runs_down_and_has_its_own_winner():
    rows = curve(1, strategy="ring", ranks=16) + curve(3, strategy="tree", ranks=16)
    rows += curve(9, strategy="ring", ranks=4) + curve(5, strategy="tree", ranks=4)
    table = table_of(rows, filter="size=1KiB,1MiB")
    assert [(row["Ranks"], row["Size"]) for row in cells(table)] == [
        (ranks, size) for ranks in ("4", "16") for size in ("1 KiB", "1 MiB")
    ]
    assert [list(column.marks) for column in table.columns[2:]] == [[2, 3], [0, 1]]
    across = table_of(rows, series="ranks", filter="strategy=ring")
    assert headings(across) == ["Size", "4 ranks", "16 ranks"]
    assert not any(column.marks for column in across.columns)


def test_a_series_without_a_baseline_keeps_its_column_and_is_named():
    rows = curve(strategy="ring")[:2] + curve(2, strategy="tree")
    with pytest.warns(InputWarning, match="baseline that did the same work: 1 GiB"):
        table = table_of(rows, baseline="ring")
    assert [row["Speed-up"] for row in cells(table)] == ["0.500", "0.500", "–"]
    assert cells(table)[2]["tree"] == "21,495" and "1 GiB" in table.note


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"kind": "table", "legend": "top"}, "a table takes no legend"),
        ({"kind": "table", "size": "3x2"}, "only a width"),
        ({"kind": "table", "speedup": "ring"}, "needs a baseline"),
        ({"kind": "table", "name": "results"}, "Choose another"),
        ({"labels": {"ring": ["Ours"]}}, "Put the name in quotes"),
        ({"baseline": "ring", "speedup": "tree"}, "picks a table's columns"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        FigureSpec.parse(keys)


def test_a_pivots_headings_say_only_what_tells_the_columns_apart(tmp_path):
    rows = RIVALS + curve(3, strategy="ring", executor="mapped")
    assert headings(page_of(tmp_path, rows).pivots["time_all_reduce"])[1:] == [
        "ring, local",
        "mine, form=bw",
        "mine, form=lat",
        "library",
        "ring, mapped",
    ]


def test_series_whose_names_are_cut_alike_keep_a_column_each(tmp_path):
    rows = [row for n in (1, 2) for row in curve(n, strategy_params=f"k={'x' * 70}{n}")]
    assert len(page_of(tmp_path, rows).pivots["time_all_reduce"].columns) == 3


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
@pytest.mark.long
def test_a_table_takes_both_columns_only_if_it_must_and_fits(tmp_path):
    many = [
        made_up(size, 1e-5 * ranks * number, strategy=name, ranks=ranks)
        for number, name in enumerate(["ring", "tree", "halving_doubling", "naive", NASTY], 1)
        for ranks in (8, 1024)
        for size in (1 << 10, 1 << 30)
    ]
    tables = [
        table_of(RIVALS[:6], baseline="ring"),
        table_of(RIVALS[:6], size="double"),
        table_of(many, baseline="ring"),
        table_of(many, baseline="ring", size="column"),
    ]
    texts = [latex.booktabs(table, f"t{number}") for number, table in enumerate(tables)]
    assert ["table*" in text for text in texts] == [False, True, True, False]
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "time_all_reduce.tex").write_text("".join(texts))
    (tmp_path / "paper.tex").write_text(PAPER % "twocolumn,11pt")
    assert not re.search("Overfull|too large", log := compiled(tmp_path)), log


@pytest.mark.parametrize("keys", [{"series": "strategy.form"}, {"baseline": "strategy.form=lat"}])
def test_the_forms_of_a_strategy_compete_with_each_other_and_the_rest(keys):
    table = table_of(RIVALS, labels={"mine, form=bw": "Ours", "mine, form=lat": "Old"}, **keys)
    assert [column.heading for column in table.columns if column.marks] == ["Ours"]
    assert ("over Old." in table.note) == ("baseline" in keys)


def test_strategies_that_run_down_have_a_line_for_each_form():
    labels = {"mine, form=bw": "Ours"}
    table = table_of(RIVALS, x="strategy", filter="size=1KiB", baseline="ring", labels=labels)
    assert list(table.rows()) == [
        ("ring", "20.0", "1.00"),
        ("Ours", "10.0", "2.00"),
        ("mine, form=lat", "40.0", "0.500"),
        ("library", "80.1", "0.250"),
    ]


def test_the_caption_has_the_settings_that_the_headings_lack():
    rows = curve(strategy="ring") + curve(strategy="mine", strategy_params="k=4", virtual_nodes=2)
    table = table_of(rows, labels={"mine": "Ours"})
    assert headings(table) == ["Size", "ring", "Ours"]
    assert "With k=4 for Ours; 2 virtual nodes for Ours." in table.note
    with pytest.raises(UsageError, match="names only the baseline"):
        table_of(rows, baseline="ring", speedup="ring")
