"""Select rows: by a mask, or by a figure's `filter` or a rule's `where`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from runner.analysis.table import grouping
from runner.model import groups
from runner.model.axes import ARGUMENTS, OWN
from runner.model.figure.selectors import ARGUMENT

_SIZES = ["size_bytes", "requested_bytes"]

Conditions = Mapping[str, Sequence[Any]]


def rows_where(table: pd.DataFrame, mask: "pd.Series[bool]") -> pd.DataFrame:
    """Return `table[mask]`, for a mask that mostly selects nothing, as one for faults does.

    pandas takes a millisecond to gather no rows from a hundred columns. A slice is much faster.
    """
    return table[mask] if mask.any() else table.iloc[:0]


def matching(rows: pd.DataFrame, conditions: Conditions) -> "pd.Series[bool]":
    """Mark the rows that meet all conditions."""
    chosen = pd.Series(True, rows.index)
    for column, values in conditions.items():
        chosen &= among(rows, column, values)
    return chosen


def among(rows: pd.DataFrame, column: str, values: Sequence[Any]) -> "pd.Series[bool]":
    """Mark the rows that have one of `values`. A size matches as asked for, or as it ran."""
    if column in _SIZES:
        return rows[_SIZES].isin(values).any(axis=1)
    if column == "group":
        return rows[column].fillna(groups.ALL).isin(values)
    if column not in rows and (argument := ARGUMENT.fullmatch(column.removeprefix(OWN))):
        owner, name = argument.groups()
        pattern = rf"(?:^| ){name}=(\S+)"
        return rows[ARGUMENTS[owner]].str.extract(pattern)[0].isin(values)
    return rows[column].isin(values) if column in rows else pd.Series(False, rows.index)


def unmatched_values(rows: pd.DataFrame, conditions: Conditions) -> Iterator[str]:
    """Yield the values that none of the selected `rows` has, from conditions that list several."""
    for column, values in conditions.items():
        if len(values) < 2:
            continue
        for value in values:
            spellings = [value]
            if ARGUMENT.fullmatch(column.removeprefix(OWN)):
                # An argument is listed as text, and once more as a number.
                if not isinstance(value, str):
                    continue
                spellings += [each for each in values if each == pd.to_numeric(value, "coerce")]
            if not among(rows, column, spellings).any():
                yield grouping.label({column: value})
