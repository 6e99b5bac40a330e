"""Which links a message between two ranks takes.

A schedule names only a message's two ends, so the route is the network's choice. The message goes
through switches, and only where no such route exists do other ranks relay it. It takes the fewest
links, but passes over routes that are far slower than the fastest. Where routes of equal length
part, they share the message in proportion to their rates.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, inf, log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from runner.model.topology import Topology
from runner.topologies.graph import Floats, Graph, Ints, graph_of

# A route with less than this part of the fastest one's rate is not used. Two GPUs on an NVSwitch
# do not also talk through their network cards, or over a short but slow link.
_TOO_SLOW = 0.25


@dataclass(frozen=True, eq=False)
class Routes:
    """Each array has an entry for every pair, which is `sender * gpus + receiver`."""

    graph: Graph
    shares: sparse.csr_array  # the part of a pair's bytes that each arc carries
    hops: Ints  # how many links lie on the way
    latencies: Floats  # seconds
    relayed: NDArray[np.bool_]  # the route leads through other ranks


class _Way(NamedTuple):
    """The route from some vertex to one receiver."""

    shares: dict[int, float]  # by arc
    hops: int
    latency: float
    rate: float  # of its fastest single path


@lru_cache(maxsize=8)
def routes_of(topology: Topology) -> Routes:
    graph = graph_of(topology)
    gpus = graph.gpus
    entering = defaultdict(list)
    for arc, head in enumerate(graph.heads.tolist()):
        entering[head].append(arc)
    ways: dict[int, _Way] = {}
    relayed = np.zeros(gpus * gpus, bool)
    for receiver in range(gpus):
        found = _Search(graph, entering, receiver, through_ranks=False).ways()
        if cut_off := [sender for sender in range(gpus) if sender not in found]:
            found = _Search(graph, entering, receiver, through_ranks=True).ways() | found
            relayed[np.array(cut_off) * gpus + receiver] = True
        ways |= {sender * gpus + receiver: found[sender] for sender in range(gpus)}
    by_pair = [ways[pair] for pair in range(gpus * gpus)]
    starts = np.cumsum([0, *(len(way.shares) for way in by_pair)])
    arcs = np.fromiter((arc for way in by_pair for arc in way.shares), np.int64)
    parts = np.fromiter((part for way in by_pair for part in way.shares.values()), float)
    return Routes(
        graph=graph,
        shares=sparse.csr_array((parts, arcs, starts), shape=(gpus * gpus, graph.arcs)),
        hops=np.array([way.hops for way in by_pair]),
        latencies=np.array([way.latency for way in by_pair]),
        relayed=relayed,
    )


@dataclass(frozen=True)
class _Search:
    """Finds the ways to one receiver, by going backwards from it."""

    graph: Graph
    entering: dict[int, list[int]]  # the arcs, by the vertex that they enter
    receiver: int
    through_ranks: bool

    def ways(self) -> dict[int, _Way]:
        """Return the way from each vertex that has one."""
        ways = self._shortest(least_rate=0)
        too_slow = defaultdict(list)  # the senders, by the least rate that their way must have
        for sender, best_rate in self._best_rates().items():
            if sender < self.graph.gpus and ways[sender].rate < _TOO_SLOW * best_rate:
                # Rounding up to a power of two lets senders of similar rates share a search.
                too_slow[2.0 ** ceil(log2(_TOO_SLOW * best_rate))].append(sender)
        for least_rate, senders in too_slow.items():
            faster = self._shortest(least_rate)
            ways |= {sender: faster[sender] for sender in senders}
        return ways

    def _shortest(self, least_rate: float) -> dict[int, _Way]:
        """Go one link further in each round, over the links of at least this rate."""
        graph = self.graph
        ways = {self.receiver: _Way({}, hops=0, latency=0, rate=inf)}
        frontier = [self.receiver]
        while frontier:
            first_arcs = defaultdict(list)  # by the vertex that they leave
            for vertex in frontier:
                for arc in self.entering[vertex]:
                    tail = int(graph.tails[arc])
                    if tail not in ways and graph.rates[arc] >= least_rate:
                        first_arcs[tail].append((arc, ways[vertex]))
            ways |= {tail: _joined(choices, graph) for tail, choices in first_arcs.items()}
            frontier = list(filter(self._forwards, first_arcs))
        return ways

    def _best_rates(self) -> dict[int, float]:
        """Return the rate of each vertex's fastest path, by Dijkstra's method."""
        best: dict[int, float] = {}
        queue = [(-inf, self.receiver)]  # rates are negated, since the heap gives its least first
        while queue:
            negated, vertex = heapq.heappop(queue)
            if vertex in best:
                continue
            best[vertex] = -negated
            for arc in self.entering[vertex] if self._forwards(vertex) else ():
                rate = min(best[vertex], float(self.graph.rates[arc]))
                heapq.heappush(queue, (-rate, int(self.graph.tails[arc])))
        return best

    def _forwards(self, vertex: int) -> bool:
        return self.through_ranks or vertex >= self.graph.gpus or vertex == self.receiver


def _joined(choices: list[tuple[int, _Way]], graph: Graph) -> _Way:
    """Return the way from a vertex. Each choice is an arc that leaves it, and the way on."""
    rates = [min(float(graph.rates[arc]), rest.rate) for arc, rest in choices]
    least = _TOO_SLOW * max(rates)
    used = [(*choice, rate) for choice, rate in zip(choices, rates, strict=True) if rate >= least]
    total = sum(rate for _, _, rate in used)
    shares: dict[int, float] = defaultdict(float)
    for arc, rest, rate in used:
        shares[arc] = rate / total
        for later, part in rest.shares.items():
            shares[later] += part * rate / total
    return _Way(
        shares,
        hops=choices[0][1].hops + 1,
        latency=max(float(graph.latencies[arc]) + rest.latency for arc, rest, _ in used),
        rate=max(rates),
    )
