"""The prices on the arcs that give an exchange its highest bound, from a linear program."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from runner.topologies.bounds.paths import Pairs
from runner.topologies.bounds.symmetry import kinds_of
from runner.topologies.graph import Floats, Graph

# Work is limited by counts, so that a bound does not depend on how fast the machine is.
_MOST_CONSTRAINTS = 32_000
_MOST_ITERATIONS = 100  # the solver usually needs about 20


def best_prices(graph: Graph, pairs: Pairs) -> Floats | None:
    """Return the prices at which the arcs earn least in a second, while the pairs pay a set sum.

    The unknowns are the cost of each kind of trip, and then the price of each kind of arc. Return
    None if the program is too large, or too hard for the solver.
    """
    arcs, trips = kinds_of(graph, pairs)
    prices = arcs + trips.max() + 1  # the number of each arc's unknown
    unknowns = prices.max() + 1
    if unknowns > _MOST_CONSTRAINTS:
        return None

    # The trip to an arc's head costs at most the trip to its tail plus the arc's price.
    _, senders = np.unique(trips.diagonal(), return_index=True)  # one GPU of each kind
    terms = trips[senders][:, graph.heads], trips[senders][:, graph.tails], prices
    distinct = np.unique(np.ravel_multi_index(terms, [unknowns] * 3))
    if len(distinct) > _MOST_CONSTRAINTS:
        return None
    each = sparse.eye_array(unknowns, format="csr")
    to_head, to_tail, price = (each[term] for term in np.unravel_index(distinct, [unknowns] * 3))

    paid = np.bincount(trips[:, : graph.gpus][pairs], minlength=unknowns)
    earned = np.bincount(prices, weights=graph.rates / graph.rates.min())
    most_costs = np.full(unknowns, np.inf)
    most_costs[trips.diagonal()] = 0  # a GPU reaches itself for free
    solution = linprog(
        c=earned,
        A_ub=to_head - to_tail - price,
        b_ub=np.zeros(len(distinct)),
        A_eq=[paid],
        b_eq=[paid.sum()],
        bounds=[(0, cost) for cost in most_costs],
        method="highs-ipm",
        options={"maxiter": _MOST_ITERATIONS},
    )
    if not solution.success:
        return None
    found: Floats = solution.x[prices].clip(min=0)
    return found
