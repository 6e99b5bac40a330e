"""A table of text, for the terminal, HTML, Markdown and LaTeX alike."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from runner.model.axes import IN_BYTES
from runner.model.errors import brief
from runner.model.measures import Measure
from runner.model.units import format_size

PREDICTED_KEY = "† marks a value that is predicted, and was not measured."


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    values: list[Any] | None = None  # a column of numbers sorts by these, and is set right
    marks: dict[int, str] = field(default_factory=dict)  # by row: "best", "tie" or "fault"
    names_the_row: bool = False  # so a page keeps it in view while the table scrolls
    over: str = ""  # in a paper, this heading spans the neighbouring columns that share it
    under: str = ""  # stands under `over`, where it is shorter than `heading`

    def written(self, escaped: Callable[[str], str], marked: Mapping[str, str]) -> list[str]:
        """Return the cells in a markup language. `marked` has the format of each mark."""
        known = {text: escaped(text) for text in set(self.cells)}
        cells = [known[text] for text in self.cells]
        for row, mark in self.marks.items():
            cells[row] = marked.get(mark, "{}").format(cells[row])
        return cells


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    setting: str = ""  # how its values were measured
    key: str = ""  # how to read it
    measure: Measure | None = None  # of a pivot, which shows only one
    unit: str | None = None  # of that measure. It is said once, and in no column's heading
    width: float | None = None  # in a paper, in inches; None takes both columns only if it must

    @property
    def title_with_unit(self) -> str:
        return f"{self.title} ({self.unit})".strip() if self.unit else self.title

    @property
    def note(self) -> str:
        return f"{self.setting} {self.key}".strip()

    @property
    def naming_columns(self) -> int:
        """How many columns, from the left, it takes to tell which row is which."""
        naming = [count for count, column in enumerate(self.columns, 1) if column.names_the_row]
        return max(naming, default=1)

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(*(column.cells for column in self.columns), strict=True)


def numbers(
    heading: str, values: "pd.Series[Any] | list[Any]", text: Callable[[Any], str]
) -> Column:
    listed = [None if value is pd.NA or value != value else value for value in list(values)]
    return Column(heading, ["" if value is None else text(value) for value in listed], listed)


def axis_columns(rows: pd.DataFrame, names: list[str]) -> list[Column]:
    columns = []
    for axis in names:
        text = format_size if axis in IN_BYTES else partial(brief, limit=100)
        texts = {value: text(value) for value in rows[axis].dropna().unique()}
        columns.append(naming(Column(axis, [texts.get(value, "") for value in rows[axis]])))
    return columns


def as_predicted(cell: str) -> str:
    """The mark stands in front, so that a column's digits stay in line."""
    return f"†{cell}"


def naming(column: Column) -> Column:
    return replace(column, names_the_row=True)


def not_empty(columns: list[Column]) -> list[Column]:
    return [column for column in columns if any(column.cells)]
