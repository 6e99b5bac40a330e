"""The bound of an exchange between pairs, such as an all-to-all, from prices on the arcs.

Let each arc charge a price for every byte that it carries. Whatever the routes are, each pair pays
at least the price of its cheapest path. An arc earns at most its price times its rate in a second.
The arcs earn what the pairs pay, so

    time >= (what the pairs pay on their cheapest paths) / (the sum of price * rate).

Any prices give a bound, and the search for good ones cannot make the bound false. The best prices
are high on the bottlenecks and zero elsewhere. Their bound equals the time of the best routes.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from runner.topologies.bounds import paths
from runner.topologies.bounds.paths import Pairs
from runner.topologies.bounds.symmetry import Symmetry, symmetry_of
from runner.topologies.graph import Floats, Graph

# Work is limited by counts, so that a bound is the same on every machine.
_MOST_CONSTRAINTS = 40_000  # of the linear program
_MOST_ROUNDS = 400
_MOST_VISITS = 2_000_000_000  # of arcs, by the searches for paths in all rounds
_VISITS_FOR_A_VERTEX = 40  # a vertex takes a search as long as this many arcs
_CLOSE_ENOUGH = 1e-3  # the rounds end when some routes come this close to the bound


class Range(NamedTuple):
    """The least time lies between these two, which are seconds for each byte of a pair."""

    bound: float
    reached: float  # by routes that were found


def exchange(graph: Graph, pairs: Pairs) -> float:
    """Return the seconds for each byte of a pair."""
    symmetry = symmetry_of(graph, pairs)
    if is_solved_exactly(graph, symmetry):
        return bound_at(graph, pairs, best_prices(graph, pairs, symmetry))
    return adjust_prices(graph, pairs).bound


def is_solved_exactly(graph: Graph, symmetry: Symmetry) -> bool:
    return len(symmetry.senders) * graph.arcs <= _MOST_CONSTRAINTS


def bound_at(graph: Graph, pairs: Pairs, prices: Floats) -> float:
    paid = paths.distances(graph, prices)[pairs].sum()
    return float(paid / (prices @ graph.rates))


def best_prices(graph: Graph, pairs: Pairs, symmetry: Symmetry) -> Floats:
    """Return the prices at which the pairs pay most, while the arcs' earnings are held fixed.

    The linear program has a price for each kind of arc, and for each sender a cost of reaching each
    vertex. Along an arc, that cost rises by at most the arc's price.
    """
    senders, kinds = symmetry.senders, symmetry.arc_kinds
    each_vertex = sparse.eye_array(graph.vertices, format="csr")
    rise = each_vertex[graph.heads] - each_vertex[graph.tails]
    price = sparse.eye_array(kinds.max() + 1, format="csr")[kinds]
    rise_less_price = sparse.hstack(
        [sparse.block_diag([rise] * len(senders)), sparse.vstack([-price] * len(senders))]
    )

    # A pair pays the cost at its receiver less the cost at its sender.
    paid = np.zeros((len(senders), graph.vertices))
    paid[:, : graph.gpus] = pairs[senders]
    paid[np.arange(len(senders)), senders] = -pairs[senders].sum(axis=1)
    paid *= symmetry.counts[:, np.newaxis]
    earned = np.bincount(kinds, weights=graph.rates / graph.rates.min())

    solution = linprog(
        c=-np.append(paid, np.zeros_like(earned)),
        A_ub=rise_less_price,
        b_ub=np.zeros(rise_less_price.shape[0]),
        A_eq=[np.append(np.zeros_like(paid), earned)],
        b_eq=[earned.sum()],
        method="highs-ipm",
    )
    prices: Floats = solution.x[paid.size :].clip(min=0)
    return prices[kinds]


def adjust_prices(graph: Graph, pairs: Pairs) -> Range:
    """Approach the best prices in rounds, where the linear program would take too long.

    In each round, all pairs take their cheapest paths. An arc then gets dearer if it has lately
    been busy for longer than the bound, and cheaper if not. The changes shrink from round to round.
    """
    visits = graph.gpus * (graph.arcs + _VISITS_FOR_A_VERTEX * graph.vertices)
    rounds = np.clip(_MOST_VISITS // visits, 1, _MOST_ROUNDS)
    is_mutual = np.array_equal(pairs, pairs.T)
    bound, reached = 0.0, np.inf
    shares = np.full(graph.arcs, 1 / graph.arcs)  # each arc's price * rate, as a part of the sum
    lately = np.ones(graph.arcs)  # each arc's busy time as a part of the bound
    mixed = np.zeros(graph.arcs)  # each arc's busy time on a mix of all rounds' routes
    for number, change in enumerate(np.geomspace(0.5, 0.01, rounds)):
        busy = paths.loads(graph, shares / graph.rates, pairs) / graph.rates
        if is_mutual:  # half of a pair's bytes can retrace the path of the opposite pair
            busy = busy.reshape(-1, 2).mean(axis=1).repeat(2)
        bound = max(bound, float(shares @ busy))
        mixed += (busy - mixed) * 4 / (number + 4)  # later rounds count more
        reached = min(reached, float(mixed.max()))
        if reached <= bound * (1 + _CLOSE_ENOUGH):
            break
        lately = 0.8 * lately + 0.2 * busy / bound
        shares *= np.exp(change * np.minimum(lately - 1, 3))
        shares = np.maximum(shares, 1e-6 / graph.arcs)  # so that a price can recover in time
        shares /= shares.sum()
    return Range(bound, reached)
