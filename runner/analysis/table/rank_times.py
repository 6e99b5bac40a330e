"""Each rank's own times at a point, which show who arrives late and who is slow once there."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.analysis.table import grouping, naming, row_kinds
from runner.analysis.table.selection import rows_where
from runner.results.saved import Saved

# No rank can leave these before all have entered, so all do the same work and the same waiting.
_SYMMETRIC = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all")
_LEAST_GAP = 1e-3  # seconds; schedulers alone cause smaller ones
_CONSISTENT = 0.9  # of the samples
_SAMPLES_TO_TRUST = 5

Times = npt.NDArray[np.float64]  # [rank, sample]


class Straggler(NamedTuple):
    rank: int
    seconds: float  # behind all other ranks


@dataclass(frozen=True, kw_only=True)
class RankTimes:
    name: str
    key: str  # a shorter name, which JSON has as the `kind` of a test
    table: pd.DataFrame
    position: int  # of the point's row in `table`
    symmetric: bool
    delayed: bool  # on purpose, by the run's `straggler` keys
    total: Times  # from the common start
    in_call: Times

    @property
    def row(self) -> pd.DataFrame:
        return self.table.iloc[self.position : self.position + 1]

    def late(self) -> Straggler | None:
        """Return the rank that the others wait for.

        Either that rank is seen to enter the call last, or it is the only rank that does not wait
        inside the call.
        """
        if entering_last := _standing_out(self.total - self.in_call, 0):
            return entering_last
        if not self._shows_waiting:
            return None
        return _standing_out(-self.in_call, self._usual_call / 2)

    def slow(self) -> Straggler | None:
        """Return the rank that ends long after all others."""
        if not self._shows_waiting:
            return None
        return _standing_out(self.in_call, self._usual_call / 4)

    @property
    def has_enough_samples(self) -> bool:
        """In fewer, a busy host alone can make one rank the last every time."""
        return len(self.total[0]) >= _SAMPLES_TO_TRUST

    @property
    def _shows_waiting(self) -> bool:
        return self.symmetric and self.has_enough_samples

    @property
    def _usual_call(self) -> float:
        return float(np.median(self.in_call.max(axis=0)))


def _standing_out(values: Times, least: float) -> Straggler | None:
    """Return the rank whose value exceeds every other's by `least`, in nearly all samples."""
    if np.ptp(values, axis=0).max() <= _LEAST_GAP:
        return None
    rank = int(np.median(values, axis=1).argmax())
    gaps = values[rank] - np.delete(values, rank, axis=0).max(axis=0)
    if (gaps > max(least, _LEAST_GAP)).mean() < _CONSISTENT:
        return None
    return Straggler(rank, float(np.median(gaps)))


def rank_times_of(saved: Saved) -> list[RankTimes]:
    """Return the points that had a process per rank, and took long enough for a gap to show."""
    table = row_kinds.measured(saved.located)
    has_samples_by_rank = table["executor"].notna() & table["point"].notna()
    could_show_a_gap = (table["ranks"].fillna(0) > 1) & (table["time_s"] > _LEAST_GAP)
    table = rows_where(table, has_samples_by_rank & could_show_a_gap)
    if table.empty:
        return []
    samples = saved.samples.dropna(subset=["rank"]).sort_values(["rank", "sample"], kind="stable")
    samples_of = samples.groupby(["run", "point"]).indices
    totals = samples["time_s"].to_numpy(float)
    in_call = samples["in_call_s"].to_numpy(float)
    ranks = samples["rank"].to_numpy(int)
    axes = grouping.axes_of(table)
    names = naming.names(table, axes, "size_bytes")
    keys = grouping.names(table, axes, "size_bytes")
    symmetric = table["operation"].isin(_SYMMETRIC).tolist()
    delayed = (table["straggler_delay_s"].fillna(0) > 0).tolist()
    found = []
    points = zip(table["run"].fillna(""), table["point"], table["ranks"], strict=True)
    for position, (run, point, count) in enumerate(points):
        rows = samples_of.get((run, point))
        if rows is None or len(set(np.bincount(ranks[rows], minlength=count))) > 1:
            continue  # some rank's samples are missing
        found.append(
            RankTimes(
                name=names[position],
                key=keys[position],
                table=table,
                position=position,
                symmetric=symmetric[position],
                delayed=delayed[position],
                total=totals[rows].reshape(count, -1),
                in_call=in_call[rows].reshape(count, -1),
            )
        )
    return found
