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

from runner.topologies.bounds import paths
from runner.topologies.bounds.best_prices import best_prices
from runner.topologies.bounds.cuts import rate_out_of
from runner.topologies.bounds.paths import Pairs
from runner.topologies.graph import Floats, Graph, Ints

# Work is limited by counts, so that a bound does not depend on how fast the machine is.
_MOST_ROUNDS = 400
_MOST_VISITS = 2_000_000_000  # of arcs, by the searches for paths in all rounds
_VISITS_FOR_A_VERTEX = 40  # a vertex takes a search as long as this many arcs
_CUT_CENTRES = 64  # about how many GPUs the cuts are drawn around
_CLOSE_ENOUGH = 1e-3  # the rounds end when some routes come this close to the bound


class Range(NamedTuple):
    """The least time lies between these two, which are seconds for each byte of a pair."""

    bound: float
    reached: float  # by routes that were found


def exchange(graph: Graph, pairs: Pairs) -> float:
    """Return the seconds for each byte of a pair."""
    prices = best_prices(graph, pairs)
    if prices is None:
        return adjust_prices(graph, pairs).bound
    return bound_at(graph, pairs, prices)


def bound_at(graph: Graph, pairs: Pairs, prices: Floats) -> float:
    paid = paths.distances(graph, prices)[:, : graph.gpus][pairs].sum()
    return float(paid / (prices @ graph.rates))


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
    return Range(max(bound, _bound_of_a_cut(graph, pairs, shares / graph.rates)), reached)


def _bound_of_a_cut(graph: Graph, pairs: Pairs, prices: Floats) -> float:
    """Return the best bound from a cut around whatever some GPU reaches for less than some cost.

    The best prices often charge only for one cut, and the rounds leave such a cut blurred.
    """
    senders, receivers = np.nonzero(pairs)
    bound = 0.0
    for costs in paths.distances(graph, prices)[:: max(1, graph.gpus // _CUT_CENTRES)]:
        places = np.argsort(np.argsort(costs, kind="stable"))  # of each vertex, cheapest first
        crossing = _leaving(places[senders], places[receivers], np.ones(len(senders)))
        rates = _leaving(places[graph.tails], places[graph.heads], graph.rates)
        # Rounding in these sums may affect which cut is chosen, but not the chosen cut's bound.
        last = np.argmax(crossing / rates[: len(crossing)].clip(min=graph.rates.min()))
        bound = max(bound, crossing[last] / rate_out_of(graph, places <= last))
    return float(bound)


def _leaving(starts: Ints, ends: Ints, amounts: Floats) -> Floats:
    """Return for each place the sum of the amounts that start up to there, and end beyond it."""
    forward = amounts * (starts < ends)
    places = max(starts.max(), ends.max()) + 1
    changes = np.bincount(starts, forward, places) - np.bincount(ends, forward, places)
    return np.cumsum(changes[:-1], dtype=float)
