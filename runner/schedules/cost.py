"""How long a schedule takes on a topology, and what it puts on each link.

Steps run one after another. A step lasts as long as its busiest link needs for its bytes, plus the
latency of its longest route. Work within a rank takes no time.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from runner.model.topology import Topology
from runner.schedules.lowering import chunk_bytes
from runner.schedules.verifier import Verified
from runner.topologies.graph import Floats, Ints
from runner.topologies.routes import Routes, routes_of


@dataclass(frozen=True, eq=False)
class Cost:
    seconds: float
    steps: int  # in which something crosses a link
    hops: int  # the links on each step's longest route, summed over the steps
    arc_bytes: Floats  # in all steps together, for each arc of the topology's `Graph`
    busiest_arc: int  # the one that is busy for the longest time
    is_relayed: bool  # some message passes through a rank that the schedule does not name


class Messages(NamedTuple):
    """Every crossing of a chunk from one rank to another. Each array has an entry for each."""

    steps: Ints
    pairs: Ints  # as in `Routes`
    chunks: Ints  # the chunk's number within its block
    # An operation that fetches and also sends must wait for its operands before it can send. For
    # its sends, this is the pair of the fetch with the longest route. It is otherwise pair 0, from
    # rank 0 to itself, which costs nothing.
    earlier_pairs: Ints


@dataclass(frozen=True, eq=False)
class Traffic:
    """A schedule's messages on a topology. They are the same at every size."""

    routes: Routes
    messages: Messages
    chunks: int  # in each block
    blocks: int

    @staticmethod
    def of(schedule: Verified, topology: Topology) -> "Traffic":
        routes = routes_of(topology)
        latencies = routes.latencies.tolist()
        ranks = schedule.ranks
        found = []
        for number, step in enumerate(schedule.steps):
            for op, content in step:
                chunk = content.chunk % schedule.chunks
                fetches = [s.rank * ranks + op.rank for s in op.sources if s.rank != op.rank]
                sends = [op.rank * ranks + d.rank for d in op.destinations if d.rank != op.rank]
                longest_fetch = max(fetches, key=latencies.__getitem__, default=0)
                found += [(number, pair, chunk, 0) for pair in fetches]
                found += [(number, pair, chunk, longest_fetch) for pair in sends]
        columns = np.array(found, np.int64).reshape(-1, len(Messages._fields)).T
        blocks = schedule.collective.blocks(ranks)
        return Traffic(routes, Messages(*columns), schedule.chunks, blocks)

    def cost(self, size_bytes: int) -> Cost:
        """Return the cost at a size as rows have it. It must leave a byte for each block."""
        routes = self.routes
        rates = routes.graph.rates
        lengths = np.array(chunk_bytes(size_bytes // self.blocks, self.chunks), float)
        is_sent = lengths[self.messages.chunks] > 0
        numbers, pairs, chunks, earlier = (column[is_sent] for column in self.messages)
        used, steps = np.unique(numbers, return_inverse=True)
        by_pair = sparse.csr_array(
            (lengths[chunks], (steps, pairs)), shape=(len(used), routes.shares.shape[0])
        )
        by_arc = by_pair @ routes.shares
        busiest = (by_arc / rates).max(axis=1).sum() if len(used) else 0
        waits = np.zeros(len(used))
        np.maximum.at(waits, steps, routes.latencies[earlier] + routes.latencies[pairs])
        hops = np.zeros(len(used), np.int64)
        np.maximum.at(hops, steps, routes.hops[earlier] + routes.hops[pairs])
        arc_bytes = by_arc.sum(axis=0)
        return Cost(
            # Rounded, so that the order of the sums does not decide between equally fast schedules.
            seconds=float(f"{waits.sum() + busiest:.13g}"),
            steps=len(used),
            hops=int(hops.sum()),
            arc_bytes=arc_bytes,
            busiest_arc=int(np.argmax(arc_bytes / rates)),
            is_relayed=bool(routes.relayed[pairs].any()),
        )
