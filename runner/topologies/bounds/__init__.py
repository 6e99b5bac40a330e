"""The least time that any algorithm needs for a collective on a topology.

Bytes need time to get through the links, and time to travel the longest way. An algorithm can
spend both at once, so the bound is the larger of the two times and not their sum.
docs/reference/bounds.md has the assumptions and the arguments.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from runner.model.collectives import COLLECTIVES
from runner.model.topology import Topology
from runner.topologies.bounds import cuts, partitions, paths, prices
from runner.topologies.bounds.paths import Pairs
from runner.topologies.graph import Graph, graph_of


class _Limits(NamedTuple):
    latency_s: float
    s_per_byte: float  # of a block


# The seconds for each byte of a block, from the graph, the pairs that communicate, and the root.
# A link has one rate for both directions, so a collective takes as long as its reverse.
_S_PER_BYTE: dict[str, Callable[[Graph, Pairs, int], float]] = {
    "all_reduce": lambda graph, pairs, root: partitions.all_reduce(graph),
    "all_gather": lambda graph, pairs, root: cuts.gather(graph, receivers=range(graph.gpus)),
    "reduce_scatter": lambda graph, pairs, root: cuts.gather(graph, receivers=range(graph.gpus)),
    "broadcast": lambda graph, pairs, root: cuts.broadcast(graph, root),
    "reduce": lambda graph, pairs, root: cuts.broadcast(graph, root),
    "gather": lambda graph, pairs, root: cuts.gather(graph, receivers=[root]),
    "scatter": lambda graph, pairs, root: cuts.gather(graph, receivers=[root]),
    "all_to_all": lambda graph, pairs, root: prices.exchange(graph, pairs),
    "sendrecv": lambda graph, pairs, root: prices.exchange(graph, pairs),
}


def bound_s(topology: Topology, collective: str, size_bytes: int, root: int = 0) -> float | None:
    """Return the bound at a size as rows have it.

    Return None for a collective that has no bound, and where no byte has to cross a link.
    """
    if collective not in _S_PER_BYTE or topology.gpus == 1:
        return None
    block_bytes = size_bytes // COLLECTIVES[collective].blocks(topology.gpus)
    if block_bytes == 0:
        return None
    limits = _limits(topology, collective, root if COLLECTIVES[collective].rooted else 0)
    return max(limits.latency_s, block_bytes * limits.s_per_byte)


@lru_cache(maxsize=256)
def _limits(topology: Topology, collective: str, root: int) -> _Limits:
    graph = graph_of(topology)
    pairs = communicating_pairs(collective, graph.gpus, root)
    latencies = paths.distances(graph, graph.latencies)[:, : graph.gpus]
    return _Limits(
        latency_s=float(latencies[pairs].max()),
        s_per_byte=_S_PER_BYTE[collective](graph, pairs, root),
    )


def communicating_pairs(collective: str, gpus: int, root: int = 0) -> Pairs:
    """Return for each sender and receiver whether the sender's input affects the output."""
    pairs = np.zeros((gpus, gpus), bool)
    for receiver in range(gpus):
        blocks = COLLECTIVES[collective].gives(receiver, gpus, root)
        pairs[[sender for senders, _ in blocks for sender in senders], receiver] = True
    np.fill_diagonal(pairs, False)
    return pairs
