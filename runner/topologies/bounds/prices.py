"""The bound of an exchange between pairs, from prices on the links."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from runner.topologies.graph import Floats, Graph, Ints

Pairs = NDArray[np.bool_]  # by sender and receiver


class Exchange(NamedTuple):
    bound: float


def exchange(graph: Graph, pairs: Pairs) -> Exchange:
    bounds = []
    for prices in (np.ones(graph.arcs), 1 / graph.rates, 1.0 * (graph.rates == graph.rates.min())):
        costs, _ = shortest_paths(graph, prices)
        bounds.append(costs[:, : graph.gpus][pairs].sum() / (prices @ graph.rates))
    return Exchange(float(max(bounds)))


def shortest_paths(graph: Graph, lengths: Floats) -> tuple[Floats, Ints]:
    """Return the distance from each GPU to each vertex, and the vertex before it on the way."""
    shape = (graph.vertices, graph.vertices)
    matrix = sparse.csr_array((lengths, (graph.tails, graph.heads)), shape=shape)
    distances, before = csgraph.dijkstra(
        matrix, indices=np.arange(graph.gpus), return_predecessors=True
    )
    return distances, before
