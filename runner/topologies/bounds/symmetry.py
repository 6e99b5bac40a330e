"""What is alike in an exchange, as all GPUs of a torus are.

Arcs that are alike can share one price. That shrinks the linear program of `best_prices`, and
leaves its result as it is. A mistake here could lower a bound, but never make it false.
"""

from typing import NamedTuple

import numpy as np

from runner.topologies.bounds import paths
from runner.topologies.bounds.paths import Pairs
from runner.topologies.graph import Floats, Graph, Ints


class Kinds(NamedTuple):
    """Things that are alike have the same number. The numbers count from 0."""

    of_arcs: Ints
    of_trips: Ints  # a trip leads from a GPU (the row) to a vertex (the column)


def kinds_of(graph: Graph, pairs: Pairs) -> Kinds:
    """Split kinds until all members of a kind have the same surroundings (colour refinement).

    Each kind gets random weights, so that one weighted sum can stand for a whole surrounding.
    """
    rng = np.random.default_rng(0)

    def weights(kinds: Ints) -> Floats:
        # They are whole and small enough that no sum is rounded.
        return rng.integers(1, 2**20, kinds.max() + 1).astype(float)[kinds]

    is_needed = np.zeros((graph.gpus, graph.vertices), np.int64)
    is_needed[:, : graph.gpus] = pairs
    trips = _split(is_needed, by=paths.distances(graph, np.ones(graph.arcs)))
    arcs = _split(np.zeros(graph.arcs, np.int64), by=graph.rates)
    while True:
        count = arcs.max() + trips.max()
        # An arc's surrounding is the trips to its two ends, from each GPU.
        arcs = _split(arcs, by=(weights(trips).T @ weights(trips))[graph.tails, graph.heads])
        # A trip's surrounding is the arcs at its end, with the trips to their other ends.
        between = np.zeros((graph.vertices, graph.vertices))
        between[graph.tails, graph.heads] = weights(arcs)
        trips = _split(trips, by=weights(trips) @ between + weights(trips) @ between.T)
        if arcs.max() + trips.max() == count:
            return Kinds(arcs, trips)


def _split(kinds: Ints, by: Floats) -> Ints:
    """Return new kinds, which are equal where both the old kinds and the values are equal."""
    _, values = np.unique(by, return_inverse=True)
    _, new = np.unique(kinds.ravel() * by.size + values.ravel(), return_inverse=True)
    return new.reshape(kinds.shape)
