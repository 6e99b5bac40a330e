"""Find GPUs that cannot copy to each other directly, or do so more slowly than through the host."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain

import pandas as pd

from runner.analysis.findings.finding import Finding, Level
from runner.analysis.health.causes import SlowPath, is_a_board
from runner.analysis.table import grouping, nodes
from runner.analysis.table.pooling import PooledResults
from runner.analysis.table.selection import rows_where
from runner.model.columns import NO_PEER_ACCESS
from runner.model.machine import Machine, Path
from runner.model.units import counted, format_number
from runner.results.saved import FOLDER, NODES, to_rows

_SLOW = 0.6  # of the rate through the host. Healthy peers on PCIe can be a little slower than it
_LEAST_BYTES = 16 << 20

Pair = tuple[int, int]


def detect(results: PooledResults) -> Iterator[Finding]:
    yield from _without_peer_access(results.rows)
    rows = results.points
    rows = rows[
        (rows["placement"] == "dedicated")
        & (rows["size_bytes"].fillna(0) >= _LEAST_BYTES)
        & (rows["variant"].fillna("alone").isin(["alone", "alone_read"]))
        & (rows["hosts"].fillna(1) == 1)
        & rows["block_bytes"].isna()
        & rows["overlap"].isna()
    ]
    if not (rows["transfer"] == "peer").any():
        return
    # Cutting out each node's rows is far quicker with few columns.
    rows = rows[[FOLDER, NODES, "run", "operation", "transfer", "src", "dst", "algbw_gb_s"]]
    for positions in grouping.groups(rows, [FOLDER, NODES, "run"]):
        of_a_node = rows.iloc[positions]
        names = nodes.split(of_a_node[NODES].iloc[0])
        described = results.machines.get(of_a_node[FOLDER].iloc[0], {})
        yield from _of_node(of_a_node, names, described.get(names[0]) if names else None)


@dataclass(frozen=True, kw_only=True, eq=False)
class NoPeerAccess(SlowPath):
    """A tool said that some GPUs cannot reach each other, so their copies went through the host."""

    pairs: tuple[Pair, ...]
    has_links: bool  # the GPUs are known to have NVLink or xGMI

    code = "no_peer_access"
    in_short = "Some GPUs have no peer access."

    @property
    def level(self) -> Level:
        return Level.FAULT if self.has_links else Level.WARNING

    @property
    def text(self) -> str:
        first, second = self.pairs[0]
        which = f"GPUs {first} and {second}"
        if len(self.pairs) > 1:
            which = f"{len(self.pairs)} pairs, such as {which},"
        return f"{self.place}{which} have no peer access, so their copies go through host memory."

    @property
    def advice(self) -> str:
        if self.has_links:
            return "Check `nvidia-smi nvlink --status`, and that Fabric Manager runs."
        return (
            "`nvidia-smi topo -p2p r` gives the reason. It is usual for GeForce cards, and between "
            "the sockets of some hosts."
        )


def _without_peer_access(rows: pd.DataFrame) -> Iterator[NoPeerAccess]:
    rows = rows_where(rows, rows["reason"].fillna("").str.startswith(NO_PEER_ACCESS))
    for positions in grouping.groups(rows, [FOLDER, NODES, "hardware"]):
        of_a_node = to_rows(rows.iloc[positions])
        ends = [(str(row["src"]), str(row["dst"])) for row in of_a_node]
        one_way = [(int(src), int(dst)) for src, dst in ends if (src + dst).isdecimal()]
        pairs = {(min(pair), max(pair)) for pair in one_way}
        if pairs:
            yield NoPeerAccess(
                nodes=nodes.split(of_a_node[0][NODES]),
                ranks=tuple(sorted(set(chain(*pairs)))),
                pairs=tuple(sorted(pairs)),
                has_links=is_a_board(of_a_node[0]["hardware"] or ""),
            )


@dataclass(frozen=True, kw_only=True, eq=False)
class PeerSlowerThanHost(SlowPath):
    """Peer copies are slower than copies through the host, which points to ACS or the IOMMU."""

    measured: float
    expected: float  # the rate through the host
    worst: Pair
    slow_pairs: int
    pairs: int
    machine: Machine | None

    code = "peer_slower_than_host"
    level = Level.WARNING
    in_short = "Peer copies are slower than copies through the host."

    @property
    def text(self) -> str:
        src, dst = self.worst
        return (
            f"{self.place}Peer copies are slower than copies through the host, in "
            f"{self.slow_pairs} of {counted(self.pairs, 'direction')}. From GPU {src} to GPU {dst} "
            f"they reach {format_number(self.measured)} against {format_number(self.expected)} "
            "GB/s. That points to ACS or the IOMMU."
        )

    @property
    def advice(self) -> str:
        advice = (
            "Look for `SrcValid+` or `ReqRedir+` in `sudo lspci -vvv | grep ACSCtl`, and turn ACS "
            "off. Turn the IOMMU off, or boot with iommu=pt."
        )
        if machine := self.machine:
            return f"ACS is {machine.acs_text}. The IOMMU is {machine.iommu_text}. {advice}"
        return f"{advice} It is no fault where `nvidia-smi topo -m` shows SYS or NODE for the pair."


def _of_node(
    rows: pd.DataFrame, names: tuple[str, ...], machine: Machine | None
) -> Iterator[PeerSlowerThanHost]:
    peer = _between_gpus(rows, "peer")
    staged = _between_gpus(rows, "staged")
    # A copy through the host can run both of its halves at once, so the slower half is its rate.
    down = _best(rows[rows["operation"] == "device_to_host"], "src")
    up = _best(rows[rows["operation"] == "host_to_device"], "dst")
    through_host = {
        (src, dst): staged.get((src, dst)) or min(down.get((src,), 0), up.get((dst,), 0))
        for src, dst in peer
    }
    judged = [pair for pair in peer if through_host[pair]]
    slow = [pair for pair in judged if peer[pair] < _SLOW * through_host[pair]]
    if machine and all(gpu < len(machine.gpus) for gpu in chain(*slow)):
        slow = [pair for pair in slow if machine.path(*pair) <= Path.PCIE]
    elif _are_between_groups(slow, judged):
        return
    if slow:
        worst = min(slow, key=lambda pair: peer[pair] / through_host[pair])
        yield PeerSlowerThanHost(
            nodes=names,
            ranks=tuple(sorted(set(chain(*slow)))),
            measured=peer[worst],
            expected=through_host[worst],
            unit="GB/s",
            worst=worst,
            slow_pairs=len(slow),
            pairs=len(judged),
            machine=machine,
        )


def _between_gpus(rows: pd.DataFrame, transfer: str) -> dict[Pair, float]:
    rows = rows[(rows["operation"] == "device_to_device") & (rows["transfer"] == transfer)]
    rates = _best(rows, "src", "dst")
    return {(src, dst): rate for (src, dst), rate in rates.items() if src != dst}


def _best(rows: pd.DataFrame, *ends: str) -> dict[tuple[int, ...], float]:
    """Return the best rate for each value of the columns `ends`, where those are single GPUs."""
    best: dict[tuple[int, ...], float] = {}
    for rate, *cells in rows[["algbw_gb_s", *ends]].dropna().itertuples(index=False):
        if all(cell.isdecimal() for cell in cells):
            gpus = tuple(map(int, cells))
            best[gpus] = max(best.get(gpus, 0), rate)
    return best


def _are_between_groups(slow: Collection[Pair], judged: Collection[Pair]) -> bool:
    """Whether the slow pairs look like those between sockets, for a log that has no topology.

    The fast pairs then join the GPUs into groups of two or more, and no slow pair is in a group.
    """
    slow_links = {frozenset(pair) for pair in slow}
    groups = {gpu: {gpu} for gpu in chain(*judged)}
    for src, dst in judged:
        if frozenset((src, dst)) not in slow_links:
            both = groups[src] | groups[dst]
            groups.update(dict.fromkeys(both, both))
    return all(len(groups[src]) > 1 and dst not in groups[src] for src, dst in slow)
