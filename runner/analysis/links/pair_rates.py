"""Turn the rows of pairs of GPUs, or of pairs of nodes, into a rate and a latency for each pair."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import pandas as pd

from runner.analysis.table import pairs, row_kinds
from runner.model import groups
from runner.model.collectives import COLLECTIVES
from runner.model.columns import FAILED
from runner.model.errors import UsageError, brief
from runner.model.units import format_size

_SMALL_BYTES = 64 << 10  # a time shows the latency up to this size
_LARGE_BYTES, _LARGE_ON_THE_CPU = 16 << 20, 1 << 20  # and it shows the rate from these sizes on
_EVEN = [name for name, collective in COLLECTIVES.items() if not collective.uneven]


class Pair(NamedTuple):
    gb_s: float  # of the slower direction
    latency_us: float | None  # None if no small size was measured


def is_large(rows: pd.DataFrame) -> "pd.Series[bool]":
    on_cpu = rows["placement"] == "cpu"
    least = pd.Series(_LARGE_BYTES, rows.index).mask(on_cpu, _LARGE_ON_THE_CPU)
    return rows["requested_bytes"].fillna(0) >= least


def collectives(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["operation"].isin(_EVEN) & (rows["ranks"].fillna(0) > 1)]


def node_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the collectives over all ranks of two nodes, with the columns `a` and `b`."""
    has_whole_nodes = rows["group"].isna() | (rows["group"] == groups.NODE_PAIRS)
    return pairs.node_pairs(collectives(rows[has_whole_nodes]))


def refuse_failed(rows: pd.DataFrame, ends: str) -> None:
    """A pair that failed has no rate, and to leave it out would hide the fault."""
    for _, row in rows[rows["status"].isin(FAILED)].iterrows():
        cause = f" ({brief(row['reason'])})" if pd.notna(row["reason"]) else ""
        raise UsageError(
            f"the pair of {ends} {brief(row['a'])} and {brief(row['b'])} has the status "
            f"{row['status']}{cause}. Mend that, and measure again"
        )


def of_devices(points: pd.DataFrame) -> dict[tuple[int, int], Pair]:
    """Return the pairs of one node's ranks."""
    rows = pairs.device_pairs(points)
    rows = rows.assign(a=rows["a"].astype(int), b=rows["b"].astype(int))
    # Half of a total is the mean of two directions, and so would hide a slow one.
    rows = _unless_others_tell(rows, row_kinds.is_total(rows))
    directions = row_kinds.is_total(rows).map({False: 1, True: 2})
    return dict(_pairs(rows, rows["size_bytes"] / directions, "ranks"))


def of_nodes(rows: pd.DataFrame) -> dict[tuple[str, str], Pair]:
    """Return the pairs in rows of `node_pairs`. A rate counts all ranks of a node."""
    rows = _unless_others_tell(rows, _sends_in_turns(rows))
    rows = _unless_others_tell(rows, _uses_one_card(rows))
    for row in rows[_uses_one_card(rows) & is_large(rows)].itertuples():
        raise UsageError(
            f"{row.operation} between {brief(row.a)} and {brief(row.b)} crosses at one GPU, and so "
            "does not show the rate of a whole node. Measure the pairs with operation=all_to_all"
        )
    cases = zip(rows["operation"], rows["ranks"], strict=True)
    shares = [_share_that_crosses(operation, int(ranks)) for operation, ranks in cases]
    directions = _sends_in_turns(rows).map({False: 1, True: 2})
    return dict(_pairs(rows, rows["size_bytes"] * shares * directions, "nodes"))


def _unless_others_tell(rows: pd.DataFrame, is_poor: "pd.Series[bool]") -> pd.DataFrame:
    """Leave out the large rows that tell a rate poorly, if their pair has another large row."""
    ends = pd.Series(map(frozenset, zip(rows["a"], rows["b"], strict=True)), rows.index, object)
    has_a_better_row = ends.isin(ends[is_large(rows) & ~is_poor])
    return rows[~(is_poor & is_large(rows) & has_a_better_row)]


def _uses_one_card(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the collectives in which only one of a node's several GPUs sends or receives."""
    has_several_gpus = (rows["placement"] != "cpu") & (rows["ranks"] > 2)
    return has_several_gpus & rows["operation"].isin(["sendrecv", "gather", "scatter"])


def _sends_in_turns(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark Gloo's own all-to-all on two ranks, which sends one way and then the other.

    On links of a known rate it takes twice as long as a send and a receive of the same bytes.
    """
    by_gloo = (rows["backend"] == "gloo") & (rows["strategy"] == "library")
    return by_gloo & (rows["operation"] == "all_to_all") & (rows["ranks"] == 2)


def totals(points: pd.DataFrame) -> dict[int, float]:
    """Return the highest rate at which each rank sent to all others at once, or received."""
    rows = points[(points["operation"] == "device_to_device") & is_large(points)]
    hub = rows["dst"].where(rows["src"] == "all", rows["src"].where(rows["dst"] == "all"))
    best = rows["algbw_gb_s"].groupby(pd.to_numeric(hub, errors="coerce")).max().dropna()
    return dict(zip(map(int, best.index), best.tolist(), strict=True))


@cache
def _share_that_crosses(operation: str, ranks: int) -> float:
    """Return how much of a collective's size must go from one half of its ranks to the other."""
    collective = COLLECTIVES[operation]
    halves = set(range(ranks // 2)), set(range(ranks // 2, ranks))
    counts = []
    for senders, receivers in (halves, halves[::-1]):
        needed = {
            (frozenset(senders.intersection(origins)), block)
            for receiver in receivers
            for origins, block in collective.gives(receiver, ranks, 0)
        }
        counts.append(sum(1 for origins, _ in needed if origins))
    return max(counts) / collective.blocks(ranks)


def _pairs(rows: pd.DataFrame, crossing: "pd.Series[Any]", ends: str) -> Iterator[tuple[Any, Pair]]:
    """Each direction gets the best rate of any size and any way to copy. The slower one counts."""
    rows = rows.assign(crossing=crossing.astype(float), is_large=is_large(rows))
    # A bound needs the least latency, and the median of a small size may be mostly noise.
    rows = rows.assign(least_s=rows["time_min_s"].fillna(rows["time_s"]))
    rows = rows[rows["crossing"] > 0]
    by_pair: dict[Any, list[Any]] = {}
    columns = ["a", "b", "crossing", "time_s", "least_s", "size_bytes", "is_large"]
    for row in rows[columns].itertuples():
        by_pair.setdefault(tuple(sorted([row.a, row.b])), []).append(row)
    for (one, other), measured in by_pair.items():
        large = [row for row in measured if row.is_large]
        if not large:
            raise UsageError(
                f"{ends} {brief(one)} and {brief(other)} were measured only at small sizes. A rate "
                f"needs {format_size(_LARGE_BYTES)}, or {format_size(_LARGE_ON_THE_CPU)} on the CPU"
            )
        smallest = min(measured, key=lambda row: (row.size_bytes, row.least_s))
        if smallest.size_bytes > _SMALL_BYTES:
            yield (one, other), Pair(_slower_direction(large, latency_s=0) / 1e9, None)
            continue
        on_the_link = smallest.crossing / _slower_direction(large, latency_s=0)
        latency_s = max(smallest.least_s - on_the_link, 0)
        yield (one, other), Pair(_slower_direction(large, latency_s) / 1e9, latency_s * 1e6)


def _slower_direction(rows: list[Any], latency_s: float) -> float:
    """Return bytes a second. A time that is mostly latency would give a wild rate without it."""
    best: dict[object, float] = {}  # by the sender
    for row in rows:
        rate = row.crossing / max(row.time_s - latency_s, row.time_s / 2)
        best[row.a] = max(best.get(row.a, 0), rate)
    return min(best.values())
