"""Turn the weights of trees into whole numbers of chunks."""

import numpy as np

from runner.schedules.search.packing import Packing
from runner.schedules.search.problem import Problem
from runner.topologies.graph import Floats, Ints

# Strain is a sum of loads to this power. The busiest arcs then decide nearly alone, but relieving
# one of several equally busy arcs still counts as progress.
_POWER = 64


def chunks_of_trees(problem: Problem, packing: Packing, chunks: int) -> Ints:
    """Return how many chunks take each tree, when a delivery is cut into `chunks`."""
    ideal = packing.weights * chunks
    counts = np.floor(ideal).astype(np.int64)
    owners = np.array(packing.deliveries)
    by_delivery = [np.flatnonzero(owners == number) for number in range(len(problem.deliveries))]
    for own in by_delivery:
        by_remainder = own[np.argsort(counts[own] - ideal[own], kind="stable")]
        counts[by_remainder[: chunks - counts[own].sum()]] += 1

    loads = problem.loads(packing.trees).toarray()
    total = counts @ loads
    choices = [own for own in by_delivery if len(own) > 1]
    has_improved = True
    while has_improved:
        has_improved = False
        for own in choices:
            for tree in own[counts[own] > 0]:
                # Move one chunk from this tree to the one with which the strain is least.
                strains = _strains(total - loads[tree] + loads[own], problem.stages)
                if strains.min() < _strains(total, problem.stages)[0] * (1 - 1e-9):
                    better = own[strains.argmin()]
                    counts[tree] -= 1
                    counts[better] += 1
                    total += loads[better] - loads[tree]
                    has_improved = True
    return counts


def _strains(totals: Floats, stages: int) -> Floats:
    """Return, for each row of loads, a little more than the time that its stages take."""
    by_stage = np.atleast_2d(totals).reshape(-1, stages, totals.shape[-1] // stages)
    busiest = np.maximum(by_stage.max(axis=2), 1e-9)
    crowding = ((by_stage / busiest[:, :, None]) ** _POWER).sum(axis=2) ** (1 / _POWER)
    return np.asarray((busiest * crowding).sum(axis=1))
