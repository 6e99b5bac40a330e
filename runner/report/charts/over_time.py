"""A chart against `started_at`: which rows have a date, and which of them a line joins.

Charts against other axes pool a point's repeats. Here each measurement has its own place.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from runner.analysis.table import grouping, members, pairs
from runner.analysis.table.times import parsed_times
from runner.model.axes import SIZE_AXES, STARTED_AT, tags
from runner.model.errors import UsageError, brief
from runner.model.figure.spec import FigureSpec
from runner.model.groups import OF_NODES
from runner.model.measures import Measure
from runner.model.units import counted
from runner.report.charts import bands, measures, time_bands
from runner.report.charts.bands import Bands
from runner.report.plotting import dates
from runner.results.saved import FOLDER, NODES

TITLE = "Start time"
_CHANGE_WITH_THE_RUN = ("run", "repeat", "experiment", "library_version")


def with_named_nodes(rows: pd.DataFrame) -> pd.DataFrame:
    """Name the node of a run on one node, which only the run's folder records."""
    return rows.assign(host_names=rows[NODES]) if NODES in rows else rows


def dated(rows: pd.DataFrame, figure: str) -> tuple[pd.DataFrame, str | None]:
    """Return the rows that have a date, with the date as a number, and a note of the other rows."""
    texts = rows[STARTED_AT].str.strip()
    times = parsed_times(texts)
    unreadable = texts[times.isna() & (texts.fillna("") != "")]
    if times.isna().all():
        if unreadable.empty:
            cause = f"{STARTED_AT} is empty, as it is for imported logs"
        else:
            cause = f"{STARTED_AT} '{brief(unreadable.iloc[0])}' is not like 2026-11-01T02:00:00Z"
        raise UsageError(f"figure {figure}: no measured row has a date: {cause}")
    note = None
    if times.isna().any():
        note = f"Leaves out {times.isna().sum():,} of {counted(len(rows), 'row')}, without a date"
    if len(unreadable):
        note = f"{note} in ISO 8601, such as '{brief(unreadable.iloc[0], 30)}'"
    return rows.assign(**{STARTED_AT: dates.numbers(times)})[times.notna()], note


def banded(
    rows: pd.DataFrame, spec: FigureSpec, measure: Measure, placed: Collection[str], figure: str
) -> Bands:
    """Join `dated` rows into lines, and pool those of many members. `placed` axes stay apart."""
    rows = _without_places_in_the_allocation(rows, placed).reset_index(drop=True)
    rows = rows.iloc[np.lexsort([pairs.is_retest(rows), rows[STARTED_AT]])]
    if "alone" not in placed:
        rows = _after_retests(rows, spec.y)
    rows = _within_the_limits(rows, spec, figure)
    versions = [] if "library_version" in placed else _note_of_versions(rows)
    rows = _with_runs_joined(rows, spec.y, placed).assign(outlier="")

    axes = measures.axes_of(rows, spec.y)
    gathered = bands.gathered(rows, axes, placed)
    in_a_band = gathered.is_pooled.to_numpy()
    # The rows go back into the table's order, which is that of the legend.
    if not in_a_band.any():
        return Bands(rows.sort_index(), [*bands.own_spread(rows, measure), *versions], [])
    each_member = members.members_of(rows[in_a_band])
    band = time_bands.band(gathered.rows[in_a_band], each_member, axes, measure)
    drawn = pd.concat([band.rows, rows[~in_a_band]]).sort_index(kind="stable", ignore_index=True)
    return Bands(drawn, [*band.spread, *versions], band.outliers)


def _without_places_in_the_allocation(rows: pd.DataFrame, placed: Collection[str]) -> pd.DataFrame:
    """A node goes by its name, since its `group_index` depends on which other nodes ran."""
    if "group_index" in placed:
        return rows
    goes_by_name = rows["group"].isin(OF_NODES) & rows["host_names"].notna()
    return rows.assign(group_index=rows["group_index"].mask(goes_by_name))


def _after_retests(rows: pd.DataFrame, y: str) -> pd.DataFrame:
    """Put each retest in the place of the measurement before it. The rows ascend in time.

    A table of many nights may not tell its runs apart, so only the time can match the two.
    """
    is_retest = pairs.is_retest(rows)
    rows = rows.assign(alone=pd.Series(None, rows.index, rows["alone"].dtype))
    if not is_retest.any():
        return rows
    axes = [axis for axis in measures.axes_of(rows, y) if axis != "repeat"]
    points = grouping.codes(rows, [*axes, *SIZE_AXES])
    facts = rows[["repeat", STARTED_AT]].assign(is_retest=is_retest.astype(int), row=rows.index)
    before = facts.groupby(points).shift()
    # If the first measurement failed, the row before the retest is from an earlier repeat.
    replaces = is_retest & (before["is_retest"] == 0) & (before["repeat"] >= rows["repeat"])
    rows[STARTED_AT] = rows[STARTED_AT].mask(replaces, before[STARTED_AT])
    replaced = rows.index.isin(before["row"][replaces])
    return rows[~replaced].sort_values(STARTED_AT, kind="stable")


def _within_the_limits(rows: pd.DataFrame, spec: FigureSpec, figure: str) -> pd.DataFrame:
    """Cut the rows before they are pooled, so that outliers are those of the time on show."""
    first, last = dates.limits(spec.xlim)
    times = rows[STARTED_AT]
    is_within = times.clip(first, last) == times
    if not is_within.any():
        raise UsageError(
            f"figure {figure}: no measured row is within xlim. The rows run from "
            f"{dates.written(times.min())} to {dates.written(times.max())}"
        )
    return rows[is_within]


def _note_of_versions(rows: pd.DataFrame) -> list[str]:
    """Name the versions that a line goes through, since an upgrade may explain a step."""
    versions = rows["library_version"]
    on_its_line = versions.groupby(grouping.codes(rows, ["strategy", "backend"]))
    changing = versions[on_its_line.transform("nunique") > 1].dropna().unique()
    if not len(changing):
        return []
    return [f"library versions {bands.listed([brief(version, 30) for version in changing])}"]


def _with_runs_joined(rows: pd.DataFrame, y: str, placed: Collection[str]) -> pd.DataFrame:
    """Empty the axes that would end a line with its run."""
    joined = [axis for axis in _CHANGE_WITH_THE_RUN if axis not in placed]
    joined += [
        tag for tag in tags(rows.columns) if tag not in placed and _labels_runs(rows, tag, y)
    ]
    emptied = {axis: pd.Series(None, rows.index, rows[axis].dtype) for axis in joined}
    return rows.assign(**emptied, **{FOLDER: ""})


def _labels_runs(rows: pd.DataFrame, tag: str, y: str) -> bool:
    """Whether a line has another value of this tag in every run, as with a job's id."""
    line = [axis for axis in measures.axes_of(rows, y) if axis not in (*_CHANGE_WITH_THE_RUN, tag)]
    runs = grouping.count(rows, [*line, "run"])
    with_both = grouping.count(rows, [*line, "run", tag])
    return rows[tag].nunique() > 1 and runs == with_both == grouping.count(rows, [*line, tag])
