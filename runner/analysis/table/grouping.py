"""Group rows by their axes, and name the groups."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.model import axes as declared
from runner.model.axes import ARGUMENTS, BY_SIZE, PROVENANCE, SIZE_AXES, find
from runner.model.errors import brief
from runner.model.rank_map import MPS

Positions = npt.NDArray[np.intp]
Labels = npt.NDArray[np.object_]

_ALWAYS_NAMED = (
    "operation",
    "variant",
    "strategy",
    "virtual_nodes",
    "executor",
    "group",
    "src",
    "dst",
)


def axes_of(table: pd.DataFrame) -> list[str]:
    """Return the axes that tell this table's curves apart: the declared ones, and its tags.

    With `launch=auto`, a curve may use `once` at small sizes and `per_step` at large ones. It is
    still one curve, so `launch` is left out unless some point was measured both ways.
    """
    every = declared.with_tags(table.columns)
    for axis in varying(table, BY_SIZE):
        others = [name for name in every if name != axis]
        curves, values = codes(table, others), _numbered(table[axis])
        points = _refined(curves, codes(table, SIZE_AXES))
        changes_along_a_curve = _refined(curves, values).max() > curves.max()
        was_swept = _refined(points, values).max() > points.max()
        if changes_along_a_curve and not was_swept:
            every = others
    return every


def axes_but(table: pd.DataFrame, left_out: Iterable[str]) -> list[str]:
    """Return the table's axes, without those in `left_out`."""
    unwanted = set(left_out)
    return [axis for axis in axes_of(table) if axis not in unwanted]


def varying(table: pd.DataFrame, axes: Iterable[str]) -> list[str]:
    """Return the axes in which the rows differ. An empty cell counts as a value."""
    return [axis for axis in axes if _numbered(table[axis]).any()]


def codes(table: pd.DataFrame, axes: Iterable[str]) -> Positions:
    """Return a group number for each row. Groups are numbered in order of first appearance."""
    numbers = np.zeros(len(table), np.intp)
    if len(table) < 2:
        return numbers
    for axis in axes:
        numbers = _refined(numbers, _numbered(table[axis]))
    return numbers


def _numbered(column: "pd.Series[Any]") -> Positions:
    """Number the column's values in order of first appearance."""
    values: Any = column.values  # a Series would take several times as long
    if len(values) and pd.isna(values[0]) and pd.isna(values).all():  # most axes are empty
        return np.zeros(len(values), np.intp)
    numbers, _ = pd.factorize(values, use_na_sentinel=False)
    return np.asarray(numbers, np.intp)


def _refined(first: Positions, second: Positions) -> Positions:
    """Number the groups of rows that agree in both numberings."""
    if not second.any():
        return first
    numbers, _ = pd.factorize(first * (second.max() + 1) + second)
    return np.asarray(numbers, np.intp)


def groups(table: pd.DataFrame, axes: Iterable[str]) -> list[Positions]:
    """Return the row positions of each group, in order of first appearance."""
    numbers = codes(table, axes)
    if not len(numbers):
        return []
    ends = np.cumsum(np.bincount(numbers))
    return np.split(np.argsort(numbers, kind="stable"), ends[:-1])


def first_rows(numbers: Positions) -> Positions:
    """Return the position of each group's first row, given each row's group number."""
    return np.unique(numbers, return_index=True)[1]


def count(table: pd.DataFrame, axes: Iterable[str]) -> int:
    """Count the groups of rows that agree in `axes`."""
    return int(codes(table, axes).max(initial=-1)) + 1


def comparable(table: pd.DataFrame, but: Iterable[str]) -> list[str]:
    """Return the axes that rows must share to be set against each other across the axes `but`.

    A `ring` from one run may stand against a `tree` from another. But if some point was measured
    in several runs, each run is compared only within itself.
    """
    of_the_setting = axes_but(table, PROVENANCE)
    in_several_runs = count(table, [*of_the_setting, *SIZE_AXES]) < len(table)
    shared = axes_of(table) if in_several_runs else of_the_setting
    return [axis for axis in shared if axis not in but]


def distinguishing(
    table: pd.DataFrame, axes: Iterable[str], given: Sequence[str] = ()
) -> list[str]:
    """Return as few of `axes` as tell the rows apart, for a reader who also knows `given`.

    An axis that says what ran is kept even where it follows from the others. For example, `library`
    implies its executor, but a reader must see that the `ring` beside it ran on another one.
    """
    chosen: list[str] = []
    candidates = varying(table, [axis for axis in axes if axis not in given])
    if not candidates:
        return chosen
    known = codes(table, given)
    known_at_first = codes(table, [axis for axis in given if axis not in ARGUMENTS.values()])
    for axis in candidates:
        against = known_at_first if _says_what_ran(table, axis) else known
        values = _numbered(table[axis])
        if _refined(against, values).max() > against.max():
            chosen.append(axis)
            known = _refined(known, values)
    return chosen


def fewest(table: pd.DataFrame, axes: Iterable[str], given: Sequence[str] = ()) -> list[str]:
    """Like `distinguishing`, but without any axis that follows from the ones before it."""
    chosen = []
    known = codes(table, given)
    for axis in axes:
        finer = _refined(known, _numbered(table[axis]))
        if finer.max(initial=0) > known.max(initial=0):
            chosen.append(axis)
            known = finer
    return chosen


def _says_what_ran(table: pd.DataFrame, axis: str) -> bool:
    if axis == "sharing":  # the executor tells the other ways apart
        return table[axis].nunique() > 1 and bool((table[axis] == MPS).any())
    return axis in _ALWAYS_NAMED or (axis in BY_SIZE and table[axis].nunique() > 1)


def naming_axes(table: pd.DataFrame, axes: Iterable[str]) -> list[str]:
    """Return `operation`, and those of `axes` that tell the rows of one operation apart."""
    return ["operation", *distinguishing(table, axes, given=["operation"])]


def names(table: pd.DataFrame, axes: Iterable[str], *more: str) -> Labels:
    """Return a short name for each row, from its `naming_axes` and the columns `more`."""
    return labels(table, [*naming_axes(table, axes), *more])


def labels(table: pd.DataFrame, axes: Sequence[str]) -> Labels:
    """Return a label for each row, from its values of all `axes`."""
    numbers = codes(table, axes)
    firsts = first_rows(numbers)
    columns = {axis: table[axis].array[firsts].tolist() for axis in axes}
    texts = [
        label({axis: values[group] for axis, values in columns.items()})
        for group in range(len(firsts))
    ]
    return np.array(texts, dtype=object)[numbers]


def label(values: Mapping[str, Any]) -> str:
    """Return a label such as `ring, 8 ranks`. It is `default` if every value is empty."""
    if not values:
        return ""
    present = {axis: value for axis, value in values.items() if not pd.isna(value)}
    has_both_ends = "src" in present and "dst" in present
    parts = []
    for axis, value in present.items():
        if has_both_ends and axis == "src":
            parts.append(_path_label(brief(value), brief(present["dst"])))
        elif not (has_both_ends and axis == "dst"):
            parts.append(find(axis).text(value))
    return ", ".join(parts) or "default"


def _path_label(source: str, destination: str) -> str:
    if "+" in source:  # the total of both directions
        return f"{source.replace('+', ' ↔ ')} total"
    return f"{source} → {destination}"
