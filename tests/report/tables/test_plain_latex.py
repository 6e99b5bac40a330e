"""The LaTeX of `results`, which needs no package."""

from runner.report.tables import latex
from runner.report.tables.table import Column, Table, naming


def headings(count):
    measures = [Column(f"measure{number}", ["1.00"]) for number in range(count)]
    text = latex.plain([Table("Times", [naming(Column("strategy", ["ring"])), *measures])], [])
    return [
        line.removesuffix(r" \\").split(" & ") for line in text.splitlines() if "measure" in line
    ]


def test_columns_beyond_the_page_continue_below_with_the_names_of_the_rows():
    assert len(headings(6)) == 1
    first, second = headings(12)
    assert first[0] == second[0] == "strategy"
    assert [*first[1:], *second[1:]] == [f"measure{number}" for number in range(12)]
