"""Spread each delivery over trees, so that the busiest link has as little to carry as possible.

This is tree packing, which reaches the bound of a broadcast (Edmonds, 1973) and of an all-gather
(Zhao et al., "ForestColl"). It is solved by column generation. A linear program weighs the trees
that are known, and its dual puts a price on each link that is in the way. The cheapest trees at
those prices then join the known ones for the next round.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from runner.model.errors import Unsupported
from runner.schedules.search import trees
from runner.schedules.search.problem import Problem
from runner.schedules.search.trees import Tree
from runner.topologies.graph import Floats

# Shallow trees fill a pipeline sooner. One more level in all trees counts as this part of the time.
_DEPTH = 0.03
# Whole chunks cannot fill a link exactly, so a link that need not be full is better left with room.
# Filling all links beyond `_COMFORTABLE` counts as `_CROWDING` of the time.
_COMFORTABLE = 0.8
_CROWDING = 0.05
_INERTIA = 0.7  # the part of a price that stays from round to round, since prices otherwise swing
_LEAST_NEW_TREES = 16  # in a round
_MOST_ROUNDS = 80
_MOST_WORK = 3e8  # the known trees' hops times the arcs, summed over the rounds: about 25 s
_PATIENCE = 6  # the search ends after this many rounds that together gain less than `_LEAST_GAIN`
_LEAST_GAIN = 0.002
_UNUSED = 1e-9


class Packing(NamedTuple):
    """Each has an entry for each tree."""

    trees: Sequence[Tree]
    deliveries: Sequence[int]
    weights: Floats  # those of a delivery add up to 1


class _Solution(NamedTuple):
    weights: Floats
    time: float  # in the units of a load
    objective: float  # the time, with what depth and crowding count for
    prices: Floats


@lru_cache(maxsize=8)
def pack(problem: Problem) -> Packing:
    arcs = problem.routes.graph.arcs
    prices = np.full(problem.stages * arcs, 1 / arcs)
    cost_of_depth = 1e-9  # until a first round has shown how long the collective takes
    last_used: dict[tuple[int, Tree], int] = {}  # the round, by delivery and tree
    objectives = []
    work = 0
    for number in range(_MOST_ROUNDS):
        last_used |= dict.fromkeys(_new_trees(problem, prices, cost_of_depth), number)
        deliveries, known = zip(*last_used, strict=True)
        solution = _weigh(problem, known, deliveries, cost_of_depth)
        used = np.flatnonzero(solution.weights > _UNUSED).tolist()
        last_used |= {(deliveries[each], known[each]): number for each in used}
        last_used = {tree: last for tree, last in last_used.items() if last > number - _PATIENCE}
        prices = _INERTIA * prices + (1 - _INERTIA) * solution.prices
        hops = float(solution.weights @ [len(tree) for tree in known])
        cost_of_depth = _DEPTH * solution.time / hops
        objectives.append(solution.objective)
        work += sum(map(len, known)) * arcs
        if work > _MOST_WORK or _has_settled(objectives):
            break
    return Packing(
        trees=[known[each] for each in used],
        deliveries=[deliveries[each] for each in used],
        weights=solution.weights[used],
    )


def _has_settled(objectives: Sequence[float]) -> bool:
    later = objectives[1:]  # the first round has no cost of depth
    return len(later) > _PATIENCE and later[-1 - _PATIENCE] < later[-1] * (1 + _LEAST_GAIN)


def _new_trees(problem: Problem, prices: Floats, cost_of_depth: float) -> list[tuple[int, Tree]]:
    """Return cheap trees. A broadcast has only one cheapest, so its links get dearer in turn."""
    found: list[tuple[int, Tree]] = []
    while len(found) < _LEAST_NEW_TREES:
        cheapest = list(problem.cheapest_trees(prices, cost_of_depth))
        found += cheapest
        loads = problem.loads([tree for _, tree in cheapest]).sum(axis=0)
        # The price of the busiest link rises by a quarter. A free link rises from a small price.
        prices = prices + 0.25 * (loads / loads.max()) * (prices + 0.1 * prices.mean())
    return found


def _weigh(
    problem: Problem, known: Sequence[Tree], deliveries: Sequence[int], cost_of_depth: float
) -> _Solution:
    """Solve for three kinds of variables: a tree's weight, a stage's time, and an arc's excess.

    The excess is what an arc carries in a stage beyond its comfortable part of the stage's time.
    """
    stages = problem.stages
    arcs = problem.routes.graph.arcs
    stage_times = sparse.kron(sparse.eye_array(stages), np.ones((arcs, 1)))
    excesses = sparse.eye_array(stages * arcs)
    of_a_delivery = sparse.csr_array(
        (np.ones(len(known)), (deliveries, range(len(known)))),
        shape=(len(problem.deliveries), len(known) + stages + stages * arcs),
    )
    depths = np.array([sum(trees.levels(tree)) for tree in known])
    cost_of_excess = _CROWDING / (1 - _COMFORTABLE) / arcs
    result = optimize.linprog(
        np.concatenate([depths * cost_of_depth, [1] * stages, [cost_of_excess] * (stages * arcs)]),
        A_ub=sparse.block_array(
            [
                [problem.loads(known).T, -_COMFORTABLE * stage_times, -excesses],
                [None, -(1 - _COMFORTABLE) * stage_times, excesses],
            ]
        ),
        b_ub=np.zeros(2 * stages * arcs),
        A_eq=of_a_delivery,
        b_eq=np.ones(len(problem.deliveries)),
        method="highs-ipm",  # four times as fast as the simplex method on 64 GPUs
    )
    if not result.success:
        raise Unsupported(f"the search's solver fails on these links' rates: {result.message}")
    weights, times, _ = np.split(result.x, [len(known), len(known) + stages])
    prices = np.maximum(-result.ineqlin.marginals[: stages * arcs], 0)
    return _Solution(weights, time=times.sum(), objective=result.fun, prices=prices)
