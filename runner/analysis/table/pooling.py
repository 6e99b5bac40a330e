"""The one pooling of rows, from which all findings, tables and figures are made.

First a point's repeats become one row. Then the same point on many nodes, pairs, groups or paths
becomes one row; those are the point's *members*. Either way the row has the median time, and these
further columns:

    runs                        how many repeats it stands for
    members, member             how many members it stands for, and the word for one: `pair`
    fastest_s, slowest_s        the range of the members' times, or else of the repeats'
    noise_low_s, noise_high_s   that range without its outliers, on which a tie rests
    slowest                     the name of the slowest member
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.table import grouping, members, pairs, row_kinds
from runner.analysis.table.grouping import Positions
from runner.analysis.table.machines import Machines, machines_of
from runner.analysis.table.rank_times import RankTimes, rank_times_of
from runner.analysis.table.scatter import NOISE, range_of_runs
from runner.model import families
from runner.model.axes import ENDS, LOCATION, PROVENANCE, SIZE_AXES
from runner.model.columns import TRACED
from runner.model.measures import MEASURES, Measure, Pooled
from runner.results.saved import FOLDER, NODES, Saved

SIZES = (*SIZE_AXES, "size_bytes")
MEMBER = "pooling:member"  # in `Gathered.rows`: a number for each member
_LEAST_MEMBERS = 3  # with only two members, a table shows both


@dataclass(frozen=True)
class PooledResults:
    """Saved results at each stage of the pooling. Detectors and pages start from this."""

    saved: Saved

    @property
    def rows(self) -> pd.DataFrame:
        """Every row, measured or not, with its folder and its nodes."""
        return self.saved.located

    @cached_property
    def machines(self) -> Machines:
        return machines_of(self.saved)

    @cached_property
    def all_points(self) -> pd.DataFrame:
        """A row for each measured point, pooled over its repeats."""
        return over_repeats(row_kinds.measured(self.rows))

    @cached_property
    def points(self) -> pd.DataFrame:
        """`all_points` without those whose scattered sizes make no curves: traces and trials."""
        every = self.all_points
        return every[every["trace"].isna() & every["tuner"].isna()]

    @cached_property
    def typical(self) -> pd.DataFrame:
        """`points`, pooled over nodes, pairs, groups and paths."""
        points = self.points
        if pairs.is_retest(points).any():  # a retest replaces one repeat, and not their median
            rows = row_kinds.measured(pairs.after_retests(self.rows))
            points = over_repeats(rows[rows["trace"].isna() & rows["tuner"].isna()])
        return over_members(points)

    @cached_property
    def tuner_trials(self) -> pd.DataFrame:
        """The same for the trials of a tuner file."""
        return over_members(self.all_points[self.all_points["tuner"].notna()])

    @cached_property
    def replayed(self) -> pd.DataFrame:
        """The same for a trace's collectives that were measured again outside the training job."""
        every = self.all_points
        return over_members(every[every["trace"].notna() & (every["source"] != TRACED)])

    @cached_property
    def typical_and_replayed(self) -> pd.DataFrame:
        if self.replayed.empty:
            return self.typical
        return pd.concat([self.typical, self.replayed])

    @cached_property
    def rank_times(self) -> list[RankTimes]:
        """Each rank's samples. These are never pooled, since a late rank may differ by run."""
        return rank_times_of(self.saved)


def over_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each point among these measured rows."""
    points = grouping.codes(rows, [*grouping.axes_but(rows, ["repeat"]), *SIZES])
    times = rows["time_s"]
    rows = rows.assign(repeat=0, runs=np.bincount(points)[points], fastest_s=times, slowest_s=times)
    return merged(rows.assign(members=1, member="", slowest=""), points)


def over_members(points: pd.DataFrame) -> pd.DataFrame:
    """Return one row for the same point on many members, from the rows of `over_repeats`."""
    points = pairs.after_retests(points)
    axes = grouping.axes_of(points)
    found = gathered(points, axes)
    if not found.is_pooled.any():
        return points
    rows = found.rows[found.is_pooled]
    # A member that is in several logs of one folder counts once.
    of_a_member = grouping.codes(rows, [*axes, *SIZES, MEMBER])
    rows = merged(rows, of_a_member)
    originals = points[found.is_pooled].iloc[grouping.first_rows(of_a_member)]

    same_point = grouping.codes(rows, [*axes, *SIZES])
    slowest = members.members_of(originals.loc[rows["time_s"].groupby(same_point).idxmax()])
    typical = merged(rows, same_point).assign(
        members=np.bincount(same_point),
        member=[member.noun for member in slowest],
        slowest=[member.name for member in slowest],
    )
    return pd.concat([points[~found.is_pooled], typical.drop(columns=MEMBER)]).sort_index()


@dataclass(frozen=True)
class Gathered:
    """Rows in which those to be pooled have blank nodes and paths, and so match each other."""

    rows: pd.DataFrame  # with the column `MEMBER`
    is_pooled: "pd.Series[bool]"


def gathered(
    rows: pd.DataFrame,
    axes: Sequence[str],
    kept_apart: Collection[str] = (),
    least_nodes: int = _LEAST_MEMBERS,
    least_paths: int = _LEAST_MEMBERS,
) -> Gathered:
    """Find the curves that ran on enough members to be pooled. `axes` tell the curves apart.

    A figure has room for more members than a table, so it asks for more before it pools them, and
    it keeps apart the axes that the user placed in it. Two result folders are never pooled.
    """
    pooled_axes = _axes_to_pool_over(kept_apart)
    numbers = pd.Series(grouping.codes(rows, pooled_axes), rows.index)
    rows = rows.assign(**{MEMBER: numbers})
    if numbers.nunique() < 2:
        return Gathered(rows, is_pooled=pd.Series(False, rows.index))

    unnamed = _without_names(rows, axes, pooled_axes, kept_apart)
    curves = grouping.codes(rows.assign(**unnamed), axes)
    is_path = rows["src"].notna() & ("src" in pooled_axes)
    least = np.where(is_path, least_paths, least_nodes)
    is_pooled = numbers.groupby(curves).transform("nunique") >= least
    is_pooled &= rows["operation_family"] != families.TOUR  # each of its paths is a step of its own
    changed = {name: rows[name].mask(is_pooled, column) for name, column in unnamed.items()}
    return Gathered(rows.assign(**changed), is_pooled)


def _axes_to_pool_over(kept_apart: Collection[str]) -> list[str]:
    """Keeping `host_names` apart keeps `group_index` apart too, and likewise `src` and `dst`."""
    pooled = [axes for axes in (LOCATION, ENDS) if set(axes).isdisjoint(kept_apart)]
    return [axis for axes in pooled for axis in axes]


def _without_names(
    rows: pd.DataFrame, axes: Sequence[str], pooled_axes: list[str], kept_apart: Collection[str]
) -> dict[str, "pd.Series[Any]"]:
    """Return the columns that name the members, as they are in a pooled row."""

    def emptied(name: str) -> "pd.Series[Any]":
        return pd.Series(None, rows.index, rows[name].dtype)

    columns: dict[str, pd.Series[Any]] = {}
    if "host_names" in pooled_axes:
        columns |= {name: emptied(name) for name in (*LOCATION, NODES) if name in rows}
    if "run" not in kept_apart:  # each imported log is a `run` of its own
        has_folders = FOLDER in rows and rows[FOLDER].nunique() > 1
        columns["run"] = rows[FOLDER] if has_folders else emptied("run")
    if "src" in pooled_axes:
        # A path's NUMA node follows from its GPU, and so goes with the GPU's number. But paths
        # that were measured from several NUMA nodes stay apart, since near and far GPUs differ.
        paths = grouping.codes(rows, [a for a in axes if a not in ("numa_node", *PROVENANCE)])
        swept = rows["numa_node"].groupby(paths).transform("nunique") > 1
        columns |= {end: rows[end].where(swept, members.with_any_rank(rows[end])) for end in ENDS}
        if "numa_node" not in kept_apart:
            columns["numa_node"] = rows["numa_node"].where(swept)
    return columns


def merged(rows: pd.DataFrame, points: Positions) -> pd.DataFrame:
    """Return each point's first row, with every measure pooled over the point's rows.

    The quartiles are the wider of two kinds: the typical row's own, and those of the rows' times.
    """
    first = rows.iloc[grouping.first_rows(points)]
    if len(first) == len(rows):
        return rows
    columns = {
        name: pooled_values(rows[name], points, measure)
        for name, measure in MEASURES.items()
        if rows[name].notna().any()
    }
    times = rows["time_s"].groupby(points)
    several = times.size() > 1
    for name, share, wider in (("time_p25_s", 0.25, np.fmin), ("time_p75_s", 0.75, np.fmax)):
        among_rows = times.quantile(share).where(several).to_numpy()
        columns[name] = wider(np.asarray(columns.get(name, np.nan), float), among_rows)
    for name, extreme in (("fastest_s", times.min()), ("slowest_s", times.max())):
        own = first.get(name, extreme)  # a point of one row keeps the range that it has
        columns[name] = np.where(several, extreme, own)
    for name, end in zip(NOISE, range_of_runs(rows["time_s"], points), strict=True):
        columns[name] = np.where(several, end, first.get(name, np.nan))
    return first.assign(**columns)


def pooled_values(values: "pd.Series[Any]", points: Positions, measure: Measure) -> Any:
    """Return one value of `measure` for each point."""
    if measure.pooled is Pooled.LEAST:
        return values.groupby(points).min().array
    if measure.pooled is Pooled.GREATEST:
        return values.groupby(points).max().array
    if measure.pooled is Pooled.AT_THE_MEDIAN_TIME:  # not the median rate, if the count is even
        return (1 / (1 / values).groupby(points).median()).array
    return values.groupby(points).median().array
