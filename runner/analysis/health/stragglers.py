"""Per-rank times: who arrives late, and who is slow once there."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.analysis.table import grouping
from runner.model import groups
from runner.model.columns import Row
from runner.results.saved import Saved

# No rank can leave these before all have entered, so all do the same work and the same waiting.
_SYMMETRIC = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all")
_LEAST_GAP = 1e-3  # seconds; schedulers alone cause smaller ones
_CONSISTENT = 0.9  # of the samples
_SAMPLES_TO_TRUST = 5

Times = npt.NDArray[np.float64]  # [rank, sample]


@dataclass(frozen=True)
class RankTimes:
    name: str
    table: pd.DataFrame
    position: int
    symmetric: bool
    delayed: bool  # by the run's `straggler` keys
    total: Times  # from the common start
    in_call: Times

    @property
    def row(self) -> pd.DataFrame:
        return self.table.iloc[self.position : self.position + 1]

    def late(self) -> tuple[int, float] | None:
        """The rank that the others wait for, and for how long.

        It shows from the inside, as the one rank that does not wait in the call, or directly.
        """
        if found := _standing_out(self.total - self.in_call, 0):
            return found
        if self.symmetric and self.total.shape[1] >= _SAMPLES_TO_TRUST:
            return _standing_out(-self.in_call, np.median(self.in_call.max(axis=0)) / 2)
        return None

    def slow(self) -> tuple[int, float] | None:
        """The rank that ends long after all others, and by how much."""
        if self.symmetric and self.total.shape[1] >= _SAMPLES_TO_TRUST:
            return _standing_out(self.in_call, np.median(self.in_call.max(axis=0)) / 4)
        return None


def name(row: Row, rank: int) -> str:
    """A group's ranks count from 0, so its name or their node's goes in front."""
    nodes = (row["host_names"] or "").split()
    if row["group"] in groups.OF_NODES and nodes and not row["ranks"] % len(nodes):
        node, own = divmod(rank, row["ranks"] // len(nodes))
        return f"{nodes[node]} rank {own}"
    return f"{row['group']} {row['group_index']} " * bool(row["group"]) + f"rank {rank}"


def _standing_out(values: Times, least: float) -> tuple[int, float] | None:
    """The rank whose value exceeds every other's by `least` in nearly all samples."""
    if np.ptp(values, axis=0).max() <= _LEAST_GAP:
        return None
    rank = int(np.median(values, axis=1).argmax())
    gaps = values[rank] - np.delete(values, rank, axis=0).max(axis=0)
    return (
        (rank, float(np.median(gaps)))
        if (gaps > max(least, _LEAST_GAP)).mean() >= _CONSISTENT
        else None
    )


def per_rank(saved: Saved) -> list[RankTimes]:
    """The points with a process per rank that took long enough for a gap to show."""
    table = grouping.measured(saved.table)
    wanted = table["executor"].notna() & table["point"].notna()
    table = table[wanted & (table["ranks"].fillna(0) > 1) & (table["time_s"] > _LEAST_GAP)]
    if table.empty:
        return []
    samples = saved.samples.dropna(subset=["rank"]).sort_values(["rank", "sample"], kind="stable")
    found = samples.groupby(["run", "point"]).indices
    times, inside, ranks = (
        samples[name].to_numpy(float) for name in ("time_s", "in_call_s", "rank")
    )
    names = grouping.names(table, grouping.of(table), "size_bytes")
    symmetric = table["operation"].isin(_SYMMETRIC).tolist()
    delayed = (table["straggler_delay_s"].fillna(0) > 0).tolist()
    result = []
    keys = zip(table["run"].fillna(""), table["point"], strict=True)
    for position, (key, count) in enumerate(zip(keys, table["ranks"], strict=True)):
        rows = found.get(key)
        if (
            rows is not None
            and len(set(np.bincount(ranks[rows].astype(int), minlength=count))) == 1
        ):
            total, in_call = times[rows].reshape(count, -1), inside[rows].reshape(count, -1)
            kind = symmetric[position], delayed[position]
            result.append(RankTimes(names[position], table, position, *kind, total, in_call))
    return result
