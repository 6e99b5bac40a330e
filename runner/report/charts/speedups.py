"""Divide a chart's rows by their baselines."""

import numpy as np
import pandas as pd

from runner.analysis.table import grouping, selection, series_names
from runner.model.axes import METHOD, PROVENANCE, SIZE_AXES
from runner.model.errors import UsageError, brief
from runner.model.figure.names import shared_parts
from runner.model.figure.spec import FigureSpec
from runner.model.rank_map import MPS
from runner.report.charts import left_out, measures
from runner.report.plotting import scheme
from runner.report.plotting.labels import Naming

_PROCESSES = {
    "local": "one process",
    "mapped": "a process per rank",
    "distributed": "a process per rank",
}


def baseline_name(rows: pd.DataFrame, spec: FigureSpec, naming: Naming) -> str:
    """The baseline `strategy.form=bw` takes the label for `mine, form=bw`, as its series does."""
    name = grouping.label({column: values[0] for column, values in spec.baseline.items()})
    contexts = series_names.contexts(rows[is_baseline(rows, spec)], list(spec.baseline))
    return naming.renamed(name, ", ".join(shared_parts(contexts or [""])))


def is_baseline(rows: pd.DataFrame, spec: FigureSpec) -> "pd.Series[bool]":
    return selection.matching(rows, spec.baseline)


def notes_of_the_unmatched(rows: pd.DataFrame, kept: pd.DataFrame) -> list[str]:
    """Name the rows for which `with_speedups` found no baseline."""
    return left_out.of_points(rows, kept, "for lack of a single baseline that did the same work")


def with_speedups(rows: pd.DataFrame, spec: FigureSpec) -> tuple[pd.DataFrame, str | None]:
    """Return the rows with `y` relative to their baselines, and any warning about those."""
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
    matches, had_a_choice = _matches(rows, rows.index.isin(base.index), keys)
    warnings = [
        scheme.current().names.renamed(operation) + " stands against the baseline's fastest way"
        for operation in rows["operation"][had_a_choice].unique()
    ]
    rows = rows.assign(match=matches)
    base = rows.loc[base.index]
    rows = rows[rows["match"].isin(base["match"])]
    theirs = rows["match"].map(base.groupby("match")["y"].median().replace(0, float("nan")))
    y, low, high = rows["y"], rows["low"], rows["high"]
    if measures.measure_of(spec.y).is_time:
        rows = rows.assign(y=theirs / y, low=theirs / high, high=theirs / low)
    else:
        rows = rows.assign(y=y / theirs, low=low / theirs, high=high / theirs)
    if unlike := _unlike_set_ups(rows, base, spec):
        warnings.append(unlike)
    return rows[rows["y"] > 0], ". ".join(warnings) or None


def _matches(
    rows: pd.DataFrame, is_base: np.ndarray, keys: list[str]
) -> tuple[grouping.Positions, np.ndarray]:
    """Return a number that each row shares with its baseline, and whether it had several to choose.

    A user's operation may have no dtype and no strategy, which all_reduce has. So an axis that one
    operation lacks matches any value. If the baseline then has several ways, the fastest counts.
    """
    numbers = grouping.codes(rows, keys)
    had_a_choice = np.zeros(len(rows), bool)
    lone = np.flatnonzero(~np.isin(numbers, numbers[is_base]))
    if "operation" in keys or not len(lone):
        return numbers, had_a_choice
    bases = np.flatnonzero(is_base)[grouping.first_rows(numbers[is_base])]
    cells = np.column_stack([grouping.codes(rows, [key]) for key in keys])
    lacks = rows[keys].isna().groupby(rows["operation"]).transform("all").to_numpy()
    work = grouping.codes(rows, [key for key in keys if key not in METHOD])
    times = rows["time_s"].groupby(numbers).transform("median").to_numpy()
    for row in lone[grouping.first_rows(numbers[lone])]:
        agrees = (cells[bases] == cells[row]) | lacks[bases] | lacks[row]
        candidates = bases[agrees.all(axis=1)]
        if len(set(work[candidates])) == 1:
            alike = numbers == numbers[row]
            had_a_choice[alike] = len(candidates) > 1
            numbers[alike] = numbers[candidates[times[candidates].argmin()]]
    return numbers, had_a_choice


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
