"""Shortest paths from every GPU. They may lead through switches and other GPUs alike."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from runner.topologies.graph import Floats, Graph

Pairs = NDArray[np.bool_]  # for each sender and receiver, whether they communicate


def distances(graph: Graph, lengths: Floats) -> Floats:
    """Return the distance from each GPU to each vertex, given the length of each arc."""
    found: Floats = csgraph.dijkstra(_matrix(graph, lengths), indices=np.arange(graph.gpus))
    return found


def loads(graph: Graph, lengths: Floats, pairs: Pairs) -> Floats:
    """Return how many pairs use each arc, if each pair takes one shortest path."""
    _, before = csgraph.dijkstra(
        _matrix(graph, lengths), indices=np.arange(graph.gpus), return_predecessors=True
    )
    # A sender's paths form a tree. All trees lie in one array, and a last entry is above them all.
    senders, vertices = np.nonzero(before >= 0)
    parents = before[senders, vertices]
    entries = senders * graph.vertices + vertices
    top = before.size
    above = np.full(top + 1, top)
    above[entries] = senders * graph.vertices + parents

    # Count the receivers at or below each entry. Each pass hands the counts up twice as far.
    below = np.zeros(top + 1)
    below[:top].reshape(before.shape)[:, : graph.gpus] = pairs
    while (above < top).any():
        below += np.bincount(above, weights=below)
        above = above[above]

    arc_between = np.zeros((graph.vertices, graph.vertices), np.int64)
    arc_between[graph.tails, graph.heads] = np.arange(graph.arcs)
    last_arcs = arc_between[parents, vertices]
    return np.bincount(last_arcs, weights=below[entries], minlength=graph.arcs).astype(float)


def _matrix(graph: Graph, lengths: Floats) -> sparse.csr_array:
    shape = (graph.vertices, graph.vertices)
    return sparse.csr_array((lengths, (graph.tails, graph.heads)), shape=shape)
