"""Divide a chart's rows by their baselines."""

import numpy as np
import pandas as pd

from runner.analysis.table import grouping, selection
from runner.model.axes import METHOD, PROVENANCE, SIZE_AXES
from runner.model.errors import UsageError, brief
from runner.model.figure.spec import FigureSpec
from runner.model.topology import MPS
from runner.report.charts import left_out, measures

_PROCESSES = {
    "local": "one process",
    "mapped": "a process per rank",
    "distributed": "a process per rank",
}


def baseline_name(spec: FigureSpec) -> str:
    return grouping.label({column: values[0] for column, values in spec.baseline.items()})


def is_baseline(rows: pd.DataFrame, spec: FigureSpec) -> "pd.Series[bool]":
    return selection.matching(rows, spec.baseline)


def notes_of_the_unmatched(rows: pd.DataFrame, kept: pd.DataFrame, spec: FigureSpec) -> list[str]:
    """Name the rows for which `with_speedups` found no baseline, and say what would give one."""
    notes = left_out.of_points(rows, kept, "for lack of a baseline that did the same work")
    base = rows[is_baseline(rows, spec)]
    for axis in grouping.fewest(base, METHOD, given=grouping.axes_but(base, METHOD))[:1]:
        if notes and rows[axis].drop(kept.index).isna().any():
            notes.append(f"The baseline ran with several values of {axis}, so name one of them")
    return notes


def with_speedups(rows: pd.DataFrame, spec: FigureSpec) -> tuple[pd.DataFrame, str | None]:
    """Return the rows with `y` relative to their baselines, and a warning of unlike set-ups."""
    base = rows[is_baseline(rows, spec)]
    if base.empty:
        wanted = ", ".join(f"{column}={values[0]}" for column, values in spec.baseline.items())
        raise UsageError(f"no measured row is the baseline {wanted}")
    if several := grouping.varying(base, [c for c in spec.baseline if c != "size_bytes"]):
        raise UsageError(f"the baseline has several values of {several[0]}; name one")
    loose = _axes_that_may_differ(spec)
    keys = [axis for axis in (*measures.axes_of(rows, spec.y), *SIZE_AXES) if axis not in loose]
    # If the baseline itself ran by several methods, each row takes the one with its own method.
    not_pooled = [axis for axis in loose if axis != "repeat" or axis in spec.columns]
    keys += grouping.distinguishing(base, not_pooled, given=keys)
    rows = rows.assign(match=_matches(rows, rows.index.isin(base.index), keys))
    base = rows.loc[base.index]
    rows = rows[rows["match"].isin(base["match"])]
    theirs = rows["match"].map(base.groupby("match")["y"].median().replace(0, float("nan")))
    y, low, high = rows["y"], rows["low"], rows["high"]
    if measures.measure_of(spec.y).is_time:
        rows = rows.assign(y=theirs / y, low=theirs / high, high=theirs / low)
    else:
        rows = rows.assign(y=y / theirs, low=low / theirs, high=high / theirs)
    return rows[rows["y"] > 0], _unlike_set_ups(rows, base, spec)


def _matches(rows: pd.DataFrame, is_base: np.ndarray, keys: list[str]) -> grouping.Positions:
    """Return a number for each row, which it shares with its baseline if it has one.

    A user's operation may have no dtype, which all_reduce has. So across operations, an empty cell
    matches any value, provided that this leaves a single baseline.
    """
    numbers = grouping.codes(rows, keys)
    lone = np.flatnonzero(~np.isin(numbers, numbers[is_base]))
    if "operation" in keys or not len(lone):
        return numbers
    bases = np.flatnonzero(is_base)[grouping.first_rows(numbers[is_base])]
    cells = np.column_stack([pd.factorize(rows[key])[0] for key in keys])  # -1 is an empty cell
    for row in lone[grouping.first_rows(numbers[lone])]:
        agrees = (cells[bases] == cells[row]) | (cells[bases] < 0) | (cells[row] < 0)
        candidates = bases[agrees.all(axis=1)]
        if len(candidates) == 1:
            numbers[numbers == numbers[row]] = numbers[candidates[0]]
    return numbers


def _axes_that_may_differ(spec: FigureSpec) -> list[str]:
    """Return the axes in which a row may differ from its baseline."""
    named = set(spec.baseline)
    loose = list(spec.baseline)
    if "size_bytes" in named:
        loose.append("requested_bytes")
    loose += [*PROVENANCE, *METHOD]
    if named & {"variant", "run", "source"}:
        loose += ["placement", "hardware", "host_names"]
    if named & {"ranks", "hosts"}:
        loose += ["hosts", "host_names"]
    if "host_names" in named:
        loose.append("group_index")
    if "hosts" in named:
        loose.append("ranks")
    return loose


def _unlike_set_ups(rows: pd.DataFrame, base: pd.DataFrame, spec: FigureSpec) -> str | None:
    def set_ups(part: pd.DataFrame) -> pd.DataFrame:
        processes = part["executor"].map(_PROCESSES).astype("str")
        processes = processes.mask(part["sharing"] == MPS, "processes under MPS")
        placement = "placement " + part["placement"].astype("str")
        found = part[["hardware", "source"]].assign(processes=processes, placement=placement)
        return found[[name for name in found if name not in spec.baseline]]

    ours = set_ups(rows)
    theirs = set_ups(base).groupby(base["match"]).first().loc[rows["match"]].set_axis(ours.index)
    differences = []
    for name in ours:
        pairs = pd.concat([ours[name], theirs[name]], axis=1).dropna().drop_duplicates()
        differences += [
            f"{brief(mine, 40)} against {brief(other, 40)}"
            for mine, other in pairs.to_numpy(object)
            if mine != other
        ]
    return f"Unlike set-ups: {'; '.join(differences[:3])}" if differences else None
