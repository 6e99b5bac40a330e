"""Which links a message between two ranks takes.

A schedule names only a message's two ends, so the route is the network's choice. The message goes
over the fewest links, and only through switches. Only where no such route exists do other ranks
relay it. Where routes of equal length part, they share the message in proportion to their rates.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from runner.model.topology import Topology
from runner.topologies.graph import Floats, Graph, Ints, graph_of

# A route with less than this part of the fastest one's rate is not used. Two GPUs on an NVSwitch
# do not also talk through their network cards.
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
        found = _ways_to(receiver, graph, entering, through_ranks=False)
        if cut_off := [sender for sender in range(gpus) if sender not in found]:
            found = _ways_to(receiver, graph, entering, through_ranks=True) | found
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


def _ways_to(
    receiver: int, graph: Graph, entering: dict[int, list[int]], through_ranks: bool
) -> dict[int, _Way]:
    """Search backwards from the receiver, one link further in each round."""
    ways = {receiver: _Way({}, hops=0, latency=0, rate=inf)}
    frontier = [receiver]
    while frontier:
        first_arcs = defaultdict(list)  # by the vertex that they leave
        for vertex in frontier:
            for arc in entering[vertex]:
                if (tail := int(graph.tails[arc])) not in ways:
                    first_arcs[tail].append((arc, ways[vertex]))
        ways |= {tail: _joined(choices, graph) for tail, choices in first_arcs.items()}
        frontier = [tail for tail in first_arcs if through_ranks or tail >= graph.gpus]
    return ways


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
