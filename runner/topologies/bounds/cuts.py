"""Bounds from one cut, for gathers and broadcasts.

A *cut* divides the GPUs and switches into an inside and an outside. Whatever only the inside has
and the outside needs must cross the links between them. So every cut gives a bound, and the search
for the best cut cannot make the bound false.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from runner.topologies.graph import Floats, Graph

Inside = NDArray[np.bool_]  # for each vertex

PRECISION = 1e-6  # a cut that is better by less than this part may be missed
_UNITS = 2**28  # SciPy's flows are 32-bit integers, and it adds a link's two directions


def broadcast(graph: Graph, root: int) -> float:
    """Return the seconds for each byte. All bytes cross the narrowest cut that has GPUs outside."""
    rate = rate_out_of(graph, np.arange(graph.vertices) == root)
    for receiver in range(graph.gpus):
        if receiver != root:
            rewards = np.zeros(graph.vertices)
            rewards[root] = np.inf
            rewards[receiver] = -np.inf
            inside = best_cut(graph, rewards, tolerance=PRECISION * rate)
            rate = min(rate, rate_out_of(graph, inside))
    return 1 / rate


def gather(graph: Graph, receivers: Iterable[int]) -> float:
    """Return the seconds for each byte of a slice, when each receiver needs every GPU's slice.

    The best cut has a receiver outside, and the least rate for each GPU inside. A cut beats the
    best rate so far exactly if it costs less than a reward of that rate for each of its GPUs.
    """
    rate = np.inf  # for each GPU inside
    for receiver in receivers:
        inside = np.arange(graph.vertices) != receiver
        rate = min(rate, _rate_for_each_gpu(graph, inside))
        while True:
            rewards = np.zeros(graph.vertices)
            rewards[: graph.gpus] = rate
            rewards[receiver] = -np.inf
            inside = best_cut(graph, rewards, tolerance=PRECISION * rate)
            if _rate_for_each_gpu(graph, inside) >= rate:
                break
            rate = _rate_for_each_gpu(graph, inside)
    return 1 / rate


def _rate_for_each_gpu(graph: Graph, inside: Inside) -> float:
    gpus = int(inside[: graph.gpus].sum())
    return rate_out_of(graph, inside) / gpus if gpus else np.inf


def rate_out_of(graph: Graph, inside: Inside) -> float:
    return float(graph.rates[inside[graph.tails] & ~inside[graph.heads]].sum())


def best_cut(graph: Graph, rewards: Floats, tolerance: float) -> Inside:
    """Return the cut for which the rate out of it, less the rewards inside it, is least.

    A reward of infinity forces a vertex inside, and minus infinity forces it outside. The cut is
    where a maximum flow gets stuck, which enters at the positive rewards and leaves at the negative
    ones. SciPy finds flows in whole units, so what rounding leaves over is sent in finer units.
    """
    source, sink = graph.vertices, graph.vertices + 1
    gaining, losing = np.flatnonzero(rewards > 0), np.flatnonzero(rewards < 0)
    tails = np.concatenate([graph.tails, np.full_like(gaining, source), losing])
    heads = np.concatenate([graph.heads, gaining, np.full_like(losing, sink)])
    room = np.concatenate([graph.rates, rewards[gaining], -rewards[losing]])
    inside = np.append(rewards == np.inf, [True, False])
    while (unsent := room[inside[tails] & ~inside[heads]].sum()) > tolerance:
        unit = unsent / _UNITS
        # An arc with twice what is unsent never fills up, so it needs no more room than that.
        whole_units = (room.clip(0, 2 * unsent) / unit).astype(np.int32)
        capacities = sparse.csr_array((whole_units, (tails, heads)), shape=(sink + 1, sink + 1))
        flows = csgraph.maximum_flow(capacities, source, sink).flow
        room -= flows[tails, heads] * unit
        unfilled = capacities > flows
        inside[:] = False
        inside[csgraph.breadth_first_order(unfilled, source, return_predecessors=False)] = True
    return inside[:source]
