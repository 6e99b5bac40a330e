"""A schedule's predicted times on a topology, as rows. They rest on no measurement."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runner.model.bound import share_of_the_bound
from runner.model.collectives import COLLECTIVES
from runner.model.columns import PREDICTED, SCHEMA_VERSION, Row, rates
from runner.model.dtypes import ITEMSIZE
from runner.model.errors import Unsupported
from runner.model.topology import Topology
from runner.schedules.cost import Cost, Traffic
from runner.schedules.strategy import Strategy, describe
from runner.schedules.verifier import Verified
from runner.topologies.bounds import bound_s
from runner.topologies.graph import graph_of

RELAYED = "other ranks relay some messages, whose ends no link or switch joins"
_ITEMSIZE = ITEMSIZE["float32"]  # sizes round as those of a run with the default dtype do


@dataclass(frozen=True, kw_only=True)
class OnTopology:
    """One strategy's collective on a topology, with a value for each of its arguments."""

    topology: Topology
    strategy: Strategy
    operation: str
    arguments: Mapping[str, Any]
    root: int = 0

    @property
    def columns(self) -> Row:
        return {
            "operation": self.operation,
            "strategy": self.strategy.source.name,
            "strategy_params": describe(self.arguments) or None,
            "topology": self.topology.name,
            "ranks": self.topology.gpus,
            "root": self.root if COLLECTIVES[self.operation].rooted else None,
        }

    def rounded(self, size: int) -> int:
        """Return the size that a run would move. Raise `Unsupported` if that is nothing."""
        collective, ranks = COLLECTIVES[self.operation], self.topology.gpus
        block = collective.block_length(size, ranks, _ITEMSIZE) * _ITEMSIZE
        if block:
            return block * collective.blocks(ranks)
        if collective.split:
            raise Unsupported(f"the size is less than 16 bytes for each of {ranks} ranks")
        raise Unsupported(f"the size is less than one element of {_ITEMSIZE} bytes")

    def schedule(self, size_bytes: int | None) -> Verified:
        """Raise `Unsupported` if the strategy declines."""
        topology = self.topology
        return self.strategy.verified(
            self.operation, topology.nodes, self.root, self.arguments, size_bytes, topology
        )

    def rows(self, sizes: Sequence[int]) -> Iterator[Row]:
        """Yield a row for each size. It is `unsupported` if the strategy declines."""
        takes_size = self.strategy.takes_size(self.operation, self.arguments)
        common = self.columns | {"schema_version": SCHEMA_VERSION, "source": PREDICTED}
        traffic = None
        for requested in sizes:
            row = common | {"requested_bytes": requested}
            try:
                size = self.rounded(requested)
                if traffic is None or takes_size:
                    traffic = Traffic.of(self.schedule(size), self.topology)
            except Unsupported as declined:
                reason = str(declined) or "the strategy declines these ranks"
                yield row | {"status": "unsupported", "reason": reason}
            else:
                yield row | self.cells(size, traffic.cost(size))

    def cells(self, size_bytes: int, cost: Cost) -> Row:
        """Return what a row says of the cost at one size."""
        bus_factor = COLLECTIVES[self.operation].bus_factor(self.topology.gpus)
        cells = {
            "source": PREDICTED,
            "status": "ok",
            "reason": RELAYED if cost.is_relayed else None,
            "size_bytes": size_bytes,
            "time_s": cost.seconds,
            **rates(cost.seconds, size_bytes, bus_factor),
            "bound_s": bound_s(self.topology, self.operation, size_bytes, self.root),
            "steps": cost.steps,
            "hops": cost.hops,
            "busiest_link": arc_name(self.topology, cost.busiest_arc),
            "busiest_link_bytes": round(float(cost.arc_bytes[cost.busiest_arc])),
        }
        return cells | {"bound_share": share_of_the_bound(cells)}


def arc_name(topology: Topology, arc: int) -> str:
    """Name one direction of a link, as in `0 → nvswitch0`."""
    graph = graph_of(topology)
    return f"{graph.ends[graph.tails[arc]]} → {graph.ends[graph.heads[arc]]}"
