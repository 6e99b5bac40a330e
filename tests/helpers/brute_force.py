"""The least times on small topologies, found by trying everything. No code is the product's.

A function named `best_…` returns the time of an algorithm that it has found, if latencies are left
out and the data can be cut finely. All times are in nanoseconds for each byte of a block.
"""

from itertools import combinations, pairwise, permutations, product

import numpy as np
from scipy.optimize import linprog


def arcs_of(topology):
    """Return the rate in GB/s of each (tail, head)."""
    return {arc: link.gb_s for link in topology.links for arc in permutations(link.between)}


def cuts(topology):
    """Yield the ranks inside each set of ends, and the rate out of the set."""
    ends = [*range(topology.gpus), *topology.switches]
    arcs = arcs_of(topology)
    for count in range(1, len(ends)):
        for inside in map(set, combinations(ends, count)):
            leaving = [arc for arc in arcs if arc[0] in inside and arc[1] not in inside]
            yield inside & set(range(topology.gpus)), sum(arcs[arc] for arc in leaving)


def best_exchange(topology, pairs):
    """Each pair splits its bytes over all of its paths."""
    return _best_mix(topology, [list(_paths(topology, [one], other)) for one, other in pairs])


def best_broadcasts(topology, roots):
    """Each root splits its bytes over all trees of the ranks."""
    return _best_mix(topology, [list(_trees(topology, root)) for root in roots])


def best_all_reduce(topology):
    """Each element is reduced up some tree, and then broadcast down the same tree."""
    ways = [tree + [arc[::-1] for arc in tree] for tree in _trees(topology, 0)]
    return _best_mix(topology, [ways])


def _paths(topology, so_far, goal, through_ranks=True):
    if so_far[-1] == goal:
        yield list(pairwise(so_far))
        return
    for end in topology.links_of(so_far[-1]):
        if end not in so_far and (through_ranks or end == goal or isinstance(end, str)):
            yield from _paths(topology, [*so_far, end], goal, through_ranks)


def _trees(topology, root):
    """Yield the arcs that each tree uses. A switch does not copy, so an arc can come up twice."""
    others = [rank for rank in range(topology.gpus) if rank != root]
    ways_in = [
        [
            path
            for parent in range(topology.gpus)
            if parent != rank
            for path in _paths(topology, [parent], rank, through_ranks=False)
        ]
        for rank in others
    ]
    for chosen in product(*ways_in):
        reached = [root]
        for rank in reached:
            reached += [path[-1][1] for path in chosen if path[0][0] == rank]
        if len(reached) == topology.gpus:
            yield [arc for path in chosen for arc in path]


def _best_mix(topology, jobs):
    """Each job is a list of ways to do it, and a way is a list of arcs. Mix each job's ways."""
    arcs = arcs_of(topology)
    ways = [(number, way) for number, job in enumerate(jobs) for way in job]
    busy = [[way.count(arc) / rate for _, way in ways] + [-1] for arc, rate in arcs.items()]
    whole = [[of == number for of, _ in ways] + [0] for number in range(len(jobs))]
    time = [0] * len(ways) + [1]
    return linprog(time, busy, np.zeros(len(arcs)), whole, np.ones(len(jobs))).fun
