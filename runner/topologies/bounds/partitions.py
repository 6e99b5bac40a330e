"""The bound of an all-reduce, from a partition of the GPUs.

Divide the GPUs into k parts. Each element must cross from one part to another 2(k - 1) times:
k - 1 times until some part knows the sum, and once more for each other part. Draw a cut around each
part. Every crossing then leaves one of the cuts, so

    time >= 2(k - 1) * size / (the sum of the rates out of the k cuts).

Every partition gives a bound, and the search for the best one cannot make the bound false.
"""

import numpy as np

from runner.topologies.bounds.cuts import PRECISION, Inside, best_cut, broadcast, rate_out_of
from runner.topologies.graph import Graph


def all_reduce(graph: Graph) -> float:
    """Return the seconds for each byte."""
    each_alone = [np.arange(graph.vertices) == gpu for gpu in range(graph.gpus)]
    # A good start saves rounds. The best partition in two is the narrowest cut, as in a broadcast.
    rate = min(_rate(graph, each_alone), 1 / broadcast(graph, root=0))
    while True:
        # A partition beats this rate exactly if, with twice the rate as the reward for each part,
        # it costs less than all GPUs in one part.
        found = _rate(graph, _cheapest_partition(graph, reward=2 * rate))
        if found >= rate * (1 - PRECISION):
            return 1 / min(rate, found)
        rate = found


def _rate(graph: Graph, parts: list[Inside]) -> float:
    """Return the most bytes a second that an all-reduce can have, by these parts."""
    crossings = 2 * (len(parts) - 1)
    return sum(rate_out_of(graph, part) for part in parts) / crossings if crossings else np.inf


def _cheapest_partition(graph: Graph, reward: float) -> list[Inside]:
    """Return the parts that cost least, where each costs the rate out of it less the reward.

    This is the greedy algorithm for a Dilworth truncation. The GPUs join one by one, and each
    notes how much it has added to the cost. A new GPU forms a part with some earlier ones, and so
    saves what they have added. The best choice of them is a cut, with the later GPUs outside.
    """
    gpus = graph.gpus
    added = np.zeros(graph.vertices)
    parts: list[Inside] = []
    for gpu in range(gpus):
        rewards = added.copy()
        rewards[gpu] = np.inf
        rewards[gpu + 1 : gpus] = -np.inf
        new = best_cut(graph, rewards, tolerance=PRECISION * reward / gpus)
        added[gpu] = rate_out_of(graph, new) - reward - added[new].sum()
        apart = []
        for part in parts:
            if (part & new)[:gpus].any():
                new = new | part
            else:
                apart.append(part)
        parts = [*apart, new]
    return parts
