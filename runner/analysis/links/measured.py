"""Make a topology of the pairs in a result folder."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from itertools import combinations

import pandas as pd

from runner.analysis.history.result import History
from runner.analysis.links import between_nodes, holding, pair_rates, within_a_node
from runner.analysis.links.between_nodes import Node
from runner.analysis.links.layouts import NOMINAL_LATENCY_US, Pairs
from runner.analysis.table import nodes, pairs, pooling, row_kinds
from runner.model import limits
from runner.model.errors import InputWarning, UsageError, brief
from runner.model.machine import Gpu, Machine
from runner.model.rank_map import CAVEATS
from runner.model.topology import End, Link, Topology
from runner.model.units import counted
from runner.model.wording import joined, listed
from runner.results.saved import NODES, Saved
from runner.topologies.described import Explained, in_order

_UP, _DOWN = (Context(prec=4, rounding=way) for way in (ROUND_CEILING, ROUND_FLOOR))


def topology_of(saved: Saved, name: str) -> Explained:
    """Return the topology, and sentences on what was measured and what is assumed."""
    present = History(saved.only_measured("topology=")).present
    rows = pairs.after_retests(present.rows)
    rows = rows[rows["trace"].isna()].fillna({NODES: ""})
    rows = _on_gpus_if_any(rows)
    pair_rates.refuse_failed(pairs.device_pairs(rows), "ranks")
    pair_rates.refuse_failed(pair_rates.node_pairs(rows), "nodes")
    survey = {host: each for found in present.machines.values() for host, each in found.items()}
    reader = _Reader(pooling.over_repeats(row_kinds.measured(rows)), survey)
    of_nodes = pair_rates.node_pairs(reader.points)
    found = reader.one_node(name) if of_nodes.empty else reader.cluster(of_nodes)
    reader.notes += [
        f"Rates are raised by up to {factor - 1:.0%}, since a collective on {ranks} was that fast."
        for ranks, factor in reader.raised.items()
    ]
    rounded = (
        Link(
            ends, _rounded(gb_s, _UP, limits.LINK_GB_S), _rounded(us, _DOWN, limits.LINK_LATENCY_US)
        )
        for ends, gb_s, us in found.links
    )
    return Explained(in_order(name, found.gpus, rounded), tuple(dict.fromkeys(reader.notes)))


def _on_gpus_if_any(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out CPU ranks where pairs also ran on GPUs. Their rate could hide a slow link."""
    on_gpus = rows[rows["placement"] != "cpu"]
    has_pairs = len(pairs.device_pairs(on_gpus)) or len(pair_rates.node_pairs(on_gpus))
    return on_gpus if has_pairs else rows


def _rounded(value: float, context: Context, valid: tuple[float, float]) -> float:
    """Return four digits, rounded the way that keeps the bound true."""
    rounded = float(context.create_decimal(f"{value:.7g}"))
    return min(max(rounded, valid[0]), valid[1])


@dataclass
class _Reader:
    points: pd.DataFrame  # the measured rows, pooled over their repeats
    survey: Mapping[str, Machine]  # by node, in the order of their ranks
    notes: list[str] = field(default_factory=list)
    raised: dict[str, float] = field(default_factory=dict)  # the largest factor, by `8 ranks`

    def one_node(self, name: str) -> Topology:
        copies = pairs.device_pairs(self.points)
        hosts = list(copies[NODES].unique())
        if not hosts:
            raise UsageError(
                "it has no measured pairs. Measure pairs of GPUs with +experiment=p2p, or pairs of "
                "nodes with +experiment=cluster"
            )
        if len(hosts) > 1:
            raise UsageError(
                f"it has pairs of GPUs on {listed([brief(host) for host in hosts])}, and no pairs "
                "of nodes. Measure those too with +experiment=cluster"
            )
        for placement in sorted(set(copies["placement"]) & CAVEATS.keys()):
            caveat = f"{name} ran with placement {placement}, which {CAVEATS[placement]}."
            warnings.warn(caveat, InputWarning, stacklevel=1)
            self.notes.append(caveat)
        highest = max(map(int, {*copies["a"], *copies["b"]}))
        ranks = max(int(copies["ranks"].fillna(0).max()), highest + 1)
        _refuse_too_many(ranks)
        return self._node(hosts[0], ranks)

    def cluster(self, rows: pd.DataFrame) -> Topology:
        hosts = self._hosts_in_order({*rows["a"], *rows["b"]})
        each = self._ranks_on_a_node(rows)
        gpus = len(hosts) * each
        _refuse_too_many(gpus)
        self.notes.append(
            f"The nodes have {counted(each, 'rank')} each, in this order: "
            f"{', '.join(map(brief, hosts))}."
        )
        on_cpu = bool((rows["placement"] == "cpu").all())
        by_host = {
            host: Node(
                range(number * each, (number + 1) * each), on_cpu or self._has_one_card(host)
            )
            for number, host in enumerate(hosts)
        }
        measured = pair_rates.of_nodes(rows)
        _refuse_separate_sets(hosts, list(measured))
        found = {(by_host[a].end, by_host[b].end): pair for (a, b), pair in measured.items()}
        self._note_lacking_latencies(found, "nodes")
        if lacking := len(hosts) * (len(hosts) - 1) // 2 - len(found):
            self.notes.append(f"The run left out {counted(lacking, 'pair')} of nodes.")
        within = []
        if each > 1:
            for host, node in by_host.items():
                within += _moved(self._node(host, each), node)
        collectives = self._collectives(hosts, gpus)
        network, sentence = between_nodes.links_of(
            list(by_host.values()), found, within, collectives, on_cpu
        )
        self.notes.append(sentence)
        # A node's own links are held to its own collectives already.
        return self._held_to(collectives, Topology("", gpus, (*within, *network)), set(within))

    def _node(self, host: str, ranks: int) -> Topology:
        """Return the links of one node. Its ranks count from 0."""
        points = self.points[self.points[NODES] == host]
        wanted = list(combinations(range(ranks), 2))
        measured = pair_rates.of_devices(points)
        collectives = self._collectives(nodes.split(host), ranks)
        if lacking := [ends for ends in wanted if ends not in measured]:
            # On the CPU, a cluster's copies may run on fewer ranks than its collectives.
            copies = pairs.device_pairs(points)
            is_by_design = (copies["group"].notna() & (copies["ranks"] < ranks)).all()
            if not is_by_design:
                raise _lacking_pairs(lacking, host)
            return self._switch_from_collectives(collectives, ranks, _lacking_pairs(lacking, host))
        found: Pairs = {ends: measured[ends] for ends in wanted}
        self._note_lacking_latencies(found, "ranks")
        gpus = self._gpus(host, ranks, points)
        links, sentence = within_a_node.links_of(found, pair_rates.totals(points), gpus)
        self.notes.append(sentence)
        return self._held_to(collectives, Topology("", ranks, tuple(links)))

    def _switch_from_collectives(
        self, rows: pd.DataFrame, ranks: int, error: UsageError
    ) -> Topology:
        ports = (Link((rank, "switch"), 1, 0) for rank in range(ranks))
        switch = Topology("", ranks, tuple(ports))
        rate = holding.excess_rate(switch, rows)
        if not rate:
            raise error
        self.notes.append(
            "A node without pairs of ranks is taken for one switch, at the rate of its fastest "
            "collective."
        )
        links = (
            link._replace(gb_s=rate, latency_us=NOMINAL_LATENCY_US / 2) for link in switch.links
        )
        return self._held_to(rows, Topology("", ranks, tuple(links)))

    def _held_to(
        self, rows: pd.DataFrame, topology: Topology, spared: Collection[Link] = ()
    ) -> Topology:
        held = holding.held_to(rows, topology, spared)
        changes = list(zip(held.links, topology.links, strict=True))
        ranks = counted(topology.gpus, "rank")
        faster = max(new.gb_s / old.gb_s for new, old in changes)
        if faster > max(self.raised.get(ranks, 0), 1.005):
            self.raised[ranks] = faster
        if any(new.latency_us < old.latency_us for new, old in changes):
            self.notes.append(f"Latencies are cut, since a collective on {ranks} took less time.")
        return held

    def _collectives(self, hosts: Sequence[str], ranks: int) -> pd.DataFrame:
        """Return the collectives that ran on all ranks of these nodes."""
        rows = pair_rates.collectives(self.points)
        rows = rows[rows["ranks"] == ranks]
        return rows.loc[[set(nodes.split(cell)) == set(hosts) for cell in rows[NODES]]]

    def _gpus(self, host: str, ranks: int, points: pd.DataFrame) -> dict[End, Gpu]:
        """Return each rank's GPU, if the survey shows how the GPUs are linked."""
        machine = self.survey.get(host)
        is_dedicated = (pairs.device_pairs(points)["placement"] == "dedicated").all()
        if not (machine and is_dedicated) or machine.rocm or len(machine.gpus) < ranks:
            return {}
        gpus = machine.gpus[:ranks]
        return dict(enumerate(gpus)) if all(g.nvlink_gb_s or g.pcie_gb_s for g in gpus) else {}

    def _has_one_card(self, host: str) -> bool:
        return host in self.survey and len(self.survey[host].fastest_cards()) <= 1

    def _hosts_in_order(self, hosts: set[str]) -> list[str]:
        """Return the nodes in the order of the job's ranks, or for an import by their names."""
        if hosts <= self.survey.keys():
            if unpaired := [brief(host) for host in self.survey if host not in hosts]:
                raise UsageError(f"no pair was measured with {joined(unpaired)}. Give more rounds")
            return list(self.survey)
        return sorted(hosts, key=nodes.natural)

    def _ranks_on_a_node(self, rows: pd.DataFrame) -> int:
        of_a_node = pair_rates.collectives(self.points[self.points["group"] == "node"])
        counts = {*(rows["ranks"] / 2), *of_a_node["ranks"]}
        if len(counts) > 1 or min(counts) % 1:
            raise UsageError(
                "its nodes ran with different numbers of ranks. Measure with as many on each"
            )
        return int(min(counts))

    def _note_lacking_latencies(self, found: Pairs, ends: str) -> None:
        if any(pair.latency_us is None for pair in found.values()):
            self.notes.append(
                f"The latency between {ends} is a nominal {NOMINAL_LATENCY_US:g} µs. To measure "
                "it, add a size such as 1KiB."
            )


def _moved(topology: Topology, node: Node) -> list[Link]:
    """Return a node's links with the job's ranks, and with the node's name before each switch's."""

    def moved(end: End) -> End:
        return node.ranks[end] if isinstance(end, int) else f"{node.end}.{end}"

    return [Link((moved(a), moved(b)), gb_s, us) for (a, b), gb_s, us in topology.links]


def _lacking_pairs(lacking: Sequence[tuple[int, int]], host: str) -> UsageError:
    where = f" of {brief(host)}" if host else ""
    more = f", and {counted(len(lacking) - 1, 'more pair')}" if lacking[1:] else ""
    return UsageError(
        f"it lacks the pair of ranks {lacking[0][0]} and {lacking[0][1]}{where}{more}. Measure all "
        "pairs with +experiment=p2p, or on several nodes with +experiment=cluster. A collective on "
        "the node alone can stand in for all of its pairs"
    )


def _refuse_too_many(gpus: int) -> None:
    if gpus > limits.TOPOLOGY_GPUS:
        raise UsageError(f"its {gpus:,} ranks are more than the limit of {limits.TOPOLOGY_GPUS}")


def _refuse_separate_sets(hosts: Sequence[str], measured: Sequence[tuple[str, str]]) -> None:
    number = {host: index for index, host in enumerate(hosts)}
    links = tuple(Link((number[a], number[b]), 1, 0) for a, b in measured)
    first, *others = Topology("", len(hosts), links).groups()
    if others:
        raise UsageError(
            f"no measured pairs lead from {brief(hosts[first[0]])} to "
            f"{brief(hosts[others[0][0]])}. Give more rounds"
        )
