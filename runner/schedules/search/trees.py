"""The cheapest tree that makes a delivery, when each hop from rank to rank has a cost."""

import numpy as np
from numpy.typing import NDArray

from runner.topologies.graph import Floats, Ints

Hop = tuple[int, int]  # the sender and the receiver
Tree = tuple[Hop, ...]  # a hop waits for all earlier hops that lead to its sender


def levels(tree: Tree) -> list[int]:
    """Return the earliest step of each hop, counted from 0."""
    arrived: dict[int, int] = {}
    found = []
    for sender, receiver in tree:
        found.append(arrived.get(sender, 0))
        arrived[receiver] = max(arrived.get(receiver, 0), found[-1] + 1)
    return found


def backwards(tree: Tree) -> Tree:
    return tuple((receiver, sender) for sender, receiver in reversed(tree))


def path(predecessors: Ints, target: int) -> Tree:
    """Return the hops to `target`, from a row of the predecessors that SciPy's Dijkstra gives."""
    hops = []
    while predecessors[target] >= 0:
        hops.append((int(predecessors[target]), target))
        target = hops[-1][0]
    return tuple(reversed(hops))


def spanning(costs: Floats, root: int, cost_of_depth: float) -> Tree:
    """Return a cheap and shallow tree from `root` to all ranks.

    `costs[sender, receiver]` is infinite where there is no hop, as from a rank to itself. Each
    level that a rank lies below the root costs `cost_of_depth`.
    """
    costs = costs.copy()
    costs[:, root] = 0
    parents = _cheapest_parents(costs, root)
    parents[root] = root
    ranks = np.arange(len(costs))
    while True:
        above = _ancestors(parents)
        depths = above.sum(axis=0)
        # What it would save to hang each rank, with all ranks below it, from each other rank.
        levels_saved = (depths - 1 - depths[:, None]) * (above.sum(axis=1) + 1)
        savings = levels_saved * cost_of_depth + costs[parents, ranks] - costs
        savings[above.T | (ranks == root)] = 0
        parent, rank = divmod(int(savings.argmax()), len(costs))
        if savings[parent, rank] <= 1e-6 * cost_of_depth:
            by_depth = np.argsort(depths, kind="stable")[1:].tolist()
            return tuple((int(parents[rank]), rank) for rank in by_depth)
        parents[rank] = parent


def _ancestors(parents: Ints) -> NDArray[np.bool_]:
    """Return a matrix that is true at [a, b] if a lies on the way from the root to b."""
    ranks = np.arange(len(parents))
    above = np.zeros((len(parents), len(parents)), bool)
    reached = ranks
    while not np.array_equal(parents[reached], reached):
        reached = parents[reached]
        above[reached, ranks] = True
    np.fill_diagonal(above, False)
    return above


def _cheapest_parents(costs: Floats, root: int) -> Ints:
    """Return each rank's parent in the cheapest tree, by the method of Chu, Liu and Edmonds.

    Every rank takes its cheapest parent. If that closes a circle, the circle becomes one vertex of
    a smaller problem, whose answer says where the circle is entered and thereby broken.
    """
    parents: Ints = costs.argmin(axis=0)
    circle = _a_circle(parents.tolist(), root)
    if not circle:
        return parents
    others = np.setdiff1d(np.arange(len(costs)), circle, assume_unique=True)
    inside = np.array(circle)
    entering = costs[others[:, None], inside] - costs[parents[inside], inside]
    leaving = costs[inside[:, None], others]
    merged = len(others)  # the circle's number in the smaller problem
    smaller = np.full((merged + 1, merged + 1), np.inf)
    smaller[:merged, :merged] = costs[others[:, None], others]
    smaller[:merged, merged] = entering.min(axis=1)
    smaller[merged, :merged] = leaving.min(axis=0)
    found = _cheapest_parents(smaller, int(np.searchsorted(others, root)))
    from_the_circle = found[:merged] == merged
    parents[others] = np.where(
        from_the_circle, inside[leaving.argmin(axis=0)], np.append(others, 0)[found[:merged]]
    )
    entrance = inside[entering[found[merged]].argmin()]
    parents[entrance] = others[found[merged]]
    return parents


def _a_circle(parents: list[int], root: int) -> list[int]:
    leads_to_the_root = {root}
    for rank in range(len(parents)):
        walked: list[int] = []
        while rank not in leads_to_the_root:
            if rank in walked:
                return walked[walked.index(rank) :]
            walked.append(rank)
            rank = parents[rank]
        leads_to_the_root.update(walked)
    return []
