"""Which GPUs and which arcs are alike in an exchange, as all GPUs of a torus are.

Arcs that are alike can share one price, and one sender can stand for all that are like it. That
shrinks the search for prices. A mistake here could lower a bound, but never make it false.
"""

from typing import NamedTuple

import numpy as np

from runner.topologies.bounds.paths import Pairs
from runner.topologies.graph import Floats, Graph, Ints

_ROUNDING = 1e-11  # numbers that differ by less than this part count as equal


class Symmetry(NamedTuple):
    senders: Ints  # one GPU of each kind
    counts: Ints  # how many GPUs each of them stands for
    arc_kinds: Ints  # numbered from 0


def symmetry_of(graph: Graph, pairs: Pairs) -> Symmetry:
    """Tell GPUs and arcs apart by numbers that depend on the whole graph, but not on its numbering.

    Think of the links as resistors, and feed a current into one vertex. The voltages are the same
    around vertices that are alike, and almost never otherwise.
    """
    gpus = graph.gpus
    rates, rate_numbers = np.unique(graph.rates, return_inverse=True)
    conductances = np.zeros((graph.vertices, graph.vertices))
    # Only whether two rates are equal matters. Values between 1 and 2 keep the rounding small.
    conductances[graph.tails, graph.heads] = np.sqrt(1 + 3 * rate_numbers / len(rates))
    conductances[:gpus, :gpus] += pairs / pairs.sum()
    to_ground = np.where(np.arange(graph.vertices) < gpus, 1, 2) / gpus
    voltages = np.linalg.inv(np.diag(conductances.sum(axis=1) + to_ground) - conductances)

    of_vertices = np.linalg.norm(voltages, axis=1)
    of_ends = of_vertices[graph.tails] + of_vertices[graph.heads]
    of_arcs = of_ends + voltages[graph.tails, graph.heads]
    _, senders, counts = np.unique(
        _kinds(of_vertices[:gpus]), return_index=True, return_counts=True
    )
    return Symmetry(senders, counts, _kinds(of_arcs))


def _kinds(numbers: Floats) -> Ints:
    """Return a kind for each number. Numbers that are equal but for rounding have the same kind."""
    ordered = np.sort(numbers)
    starts_a_kind = np.diff(ordered) > _ROUNDING * ordered[1:]
    return np.searchsorted(ordered[1:][starts_a_kind], numbers, side="right")
