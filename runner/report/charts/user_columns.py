"""Columns that a user added to a table, as a figure's x, y, series, facets or filter."""

from typing import Any

import pandas as pd

from runner.model.axes import ARGUMENTS, OWN, tags
from runner.model.columns import COLUMNS
from runner.model.errors import UsageError
from runner.model.figure.selectors import ARGUMENT
from runner.model.figure.spec import FigureSpec
from runner.results.saved import FOLDER, NODES


def own_columns(table: pd.DataFrame) -> dict[str, type]:
    """Return the type of each column that a user added: `float` for numbers, or else `str`."""
    ours = {*COLUMNS, *tags(table), FOLDER, NODES}
    names = [name for name in table if isinstance(name, str) and name not in ours]
    return {
        name: float if _numbers(table[name]).count() == table[name].count() else str
        for name in names
    }


def _numbers(column: "pd.Series[Any]") -> "pd.Series[float]":
    return pd.to_numeric(column.astype("str"), errors="coerce")


def with_own_columns(table: pd.DataFrame, spec: FigureSpec, name: str) -> pd.DataFrame:
    """Copy the user's columns that `spec` names, under names that start with `OWN`.

    That way a user's `speedup` or `low` is not taken for ours.
    """
    if unknown := [tag for tag in tags(spec.columns) if tag not in table]:
        raise UsageError(f"figure {name}: no row has the tag {unknown[0].removeprefix('tag_')}")
    for column in spec.columns:
        if (argument := ARGUMENT.fullmatch(column.removeprefix(OWN))) and argument[0] not in table:
            table = _with_argument(table, argument[1], argument[2])
    columns = {
        column: table[column.removeprefix(OWN)] for column in spec.columns if column.startswith(OWN)
    }
    kinds = own_columns(table) if columns else {}
    for column, values in columns.items():
        if kinds[column.removeprefix(OWN)] is str:
            columns[column] = values.astype("str")
        elif not pd.api.types.is_numeric_dtype(values):
            columns[column] = _numbers(values)
    return table.assign(**columns)


def _with_argument(table: pd.DataFrame, owner: str, name: str) -> pd.DataFrame:
    """Move one of the strategy's or the operation's arguments into a column of its own."""
    pattern = rf"(?:^| ){name}=(\S+)"
    params = table[ARGUMENTS[owner]]
    rest = params.str.replace(pattern, "", regex=True).str.strip().replace("", None)
    return table.assign(
        **{ARGUMENTS[owner]: rest, f"{owner}.{name}": params.str.extract(pattern)[0]}
    )
