"""Rank the ways of doing the same work, at each size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.table import grouping, naming, row_kinds, series_names
from runner.analysis.table.scatter import TIE, noise_range
from runner.model import families
from runner.model.axes import METHOD
from runner.model.figure.names import Names
from runner.model.wording import joined

_MOST_TIED = 3  # that a sentence names; the tables mark them all

# In these families, more axes than those of METHOD say how the work is done.
_ALSO_METHOD = {
    families.COLLECTIVES: ("variant",),
    families.OPERATIONS: ("variant",),
    families.FILES: ("variant",),
    families.MEMCPY: ("variant", "ranks", "placement", "hardware"),
    families.OFFLOAD: ("variant", "placement", "hardware"),
}
# A limit on a collective's multiprocessors is a term of the contest, and no way to win it.
_NOT_METHOD = {families.COLLECTIVES: ("sms",)}
_RANKED = (families.COLLECTIVES, families.COPIES, families.OPERATIONS, families.MEMCPY)


@dataclass(frozen=True, kw_only=True)
class Ranking:
    family: str
    operation: str
    workload: str  # the name of the work, such as `all_reduce, 8 ranks`
    size: int
    winners: tuple[str, ...]  # several are a tie within noise
    fastest: str  # the one of them with the least time
    margin: float | None  # how many times slower the best of the rest is
    contenders: frozenset[str]
    rows: list[int]  # the winners' index labels
    all_rows: list[int]  # every contender's

    @property
    def is_tie(self) -> bool:
        return len(self.winners) > 1


def method_axes(table: pd.DataFrame, family: str) -> list[str]:
    """Return the table's axes that say how this family's work was done."""
    of_the_method = {*METHOD, *_ALSO_METHOD.get(family, ())} - {*_NOT_METHOD.get(family, ())}
    return [axis for axis in grouping.axes_of(table) if axis in of_the_method]


def workload_and_method_axes(table: pd.DataFrame, family: str) -> tuple[list[str], list[str]]:
    """Return the axes that say which work was done, and those that tell its ways apart."""
    method = method_axes(table, family)
    workload = grouping.comparable(table, but=method)
    return workload, grouping.distinguishing(table, method, given=workload)


def rankings_of(points: pd.DataFrame, names: Names | None = None) -> list[Ranking]:
    """Rank pooled rows, so that the repeats of a point have one winner. `names` renames ways."""
    return [
        ranking
        for family, rows in row_kinds.by_family(points).items()
        if family in _RANKED
        for ranking in _rankings(rows, family, names or Names())
    ]


def _rankings(table: pd.DataFrame, family: str, names: Names) -> list[Ranking]:
    table = table[~row_kinds.has_idle_settings(table)]
    table = table[~row_kinds.is_over_sockets(table) & (table["requested_bytes"].fillna(0) > 0)]
    table = table.assign(place=grouping.codes(table, ["operation"]))
    table = table.sort_values(["place", "requested_bytes", "time_s"], kind="stable")
    workload_axes, way_axes = workload_and_method_axes(table, family)
    if way_axes in ([], ["in_place"]):
        return []
    ways = series_names.of_rows(table, way_axes, names)
    workloads = naming.names(table, workload_axes)
    operations = table["operation"].to_numpy(object)
    sizes = table["requested_bytes"].to_numpy(np.int64)
    times = table["time_s"].to_numpy()
    low, high = noise_range(table)
    found = []
    for rows in grouping.groups(table, [*workload_axes, "requested_bytes"]):
        if len(rows) < 2:
            continue
        best = rows[0]
        tied = _is_tied(times[rows], low[rows], times[best], high[best])
        losers = rows[~tied]
        found.append(
            Ranking(
                family=family,
                operation=operations[best],
                workload=names.renamed(workloads[best]),
                size=int(sizes[best]),
                winners=tuple(sorted(ways[rows[tied]])),
                fastest=ways[best],
                margin=float(times[losers[0]] / times[best]) if len(losers) else None,
                contenders=frozenset(ways[rows]),
                rows=list(table.index[rows[tied]]),
                all_rows=list(table.index[rows]),
            )
        )
    return found


def way_text(way: str) -> str:
    """Return the label `ring, local` as `ring (local)`, which a sentence can list."""
    name, _, settings = way.partition(", ")
    return f"{name} ({settings})" if settings else name


def tie_text(ways: Sequence[str]) -> str:
    """Name the ways that tie for first place if they are few, and otherwise count them."""
    if len(ways) <= _MOST_TIED:
        return f"{joined([way_text(way) for way in ways], _MOST_TIED)} tie"
    return f"{len(ways)} ways tie"


def places_by_row(rankings: list[Ranking]) -> dict[int, str]:
    """Return `fastest` or `tie` for the index label of each winning row."""
    return {row: "tie" if each.is_tie else "fastest" for each in rankings for row in each.rows}


def marks(rows: pd.DataFrame, size: str) -> "pd.Series[str]":
    """Mark one workload's rows at each size: `best`, and `tie` for those within its noise."""
    rows = rows[rows.duplicated(size, keep=False)].sort_values("time_s", kind="stable")
    low, high = noise_range(rows)
    best = rows.assign(high=high).groupby(size)[["time_s", "high"]].transform("first")
    tied = _is_tied(rows["time_s"], low, best["time_s"], best["high"])
    found = pd.Series("tie", rows.index).where(rows.duplicated(size), "best")
    return found[np.asarray(tied, bool)]


def _is_tied(time: Any, low: Any, best_time: Any, best_high: Any) -> Any:
    """`low` and `best_high` are ends of the two rows' `noise_range`."""
    return (time <= TIE * best_time) | (low <= best_high)
