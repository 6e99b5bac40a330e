"""What is to be delivered on a topology, which trees may do it, and what a tree costs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from runner.schedules.search import trees
from runner.schedules.search.deliveries import Delivery
from runner.schedules.search.trees import Tree
from runner.topologies.graph import Floats, Ints
from runner.topologies.routes import Routes


class Shape(Enum):
    # Every rank is reached in the fewest steps, and the links are balanced within each step. This
    # is the breadth-first broadcast of Zhao et al., "Efficient Direct-Connect Topologies".
    BREADTH_FIRST = auto()
    # Trees of any depth, through which the chunks follow each other. Only the totals are balanced.
    PIPELINED = auto()
    # The same, but a chunk is reduced on its way up to a root, and then comes back down.
    UP_AND_DOWN = auto()


@dataclass(frozen=True)
class Problem:
    """Loads and prices have an entry for each arc in each *stage*, stage after stage.

    A stage is a stretch of time in which the links are balanced: one step, or the whole pipeline.
    """

    routes: Routes
    deliveries: tuple[Delivery, ...]
    shape: Shape

    @property
    def ranks(self) -> int:
        return self.routes.graph.gpus

    @cached_property
    def stages(self) -> int:
        return int(self._distances.max()) if self.shape is Shape.BREADTH_FIRST else 1

    @cached_property
    def unit_s(self) -> float:
        """The seconds for each byte that a load of 1 stands for, since solvers want numbers near 1.

        It is a byte's time on the slowest link that a tree over all ranks cannot avoid.
        """
        slowest_links = (self.routes.shares / self.routes.graph.rates).max(axis=1).toarray()
        seconds = np.where(self._has_hop, slowest_links.reshape(self.ranks, -1), 0)
        return float(csgraph.minimum_spanning_tree(sparse.csr_array(seconds)).max())

    def loads(self, listed: Sequence[Tree]) -> sparse.csr_array:
        """Return a row for each tree, with how long it keeps each arc busy in each stage."""
        rows = []
        pairs = []
        for number, tree in enumerate(listed):
            stages = trees.levels(tree) if self.stages > 1 else [0] * len(tree)
            rows += [number * self.stages + stage for stage in stages]
            pairs += [sender * self.ranks + receiver for sender, receiver in tree]
        shape = len(listed) * self.stages, self.ranks**2
        hops = sparse.csr_array((np.ones(len(rows)), (rows, pairs)), shape=shape)
        return sparse.csr_array((hops @ self._loads_of_hops).reshape(len(listed), -1))

    def cheapest_trees(self, prices: Floats, cost_of_depth: float) -> Iterator[tuple[int, Tree]]:
        """Yield a tree or more for each delivery, with the delivery's number."""
        by_pair = self._loads_of_hops @ prices.reshape(self.stages, -1).T
        by_stage = np.where(self._has_hop, by_pair.T.reshape(-1, self.ranks, self.ranks), np.inf)
        if self.shape is Shape.UP_AND_DOWN:
            for root in range(self.ranks):
                down = trees.spanning(by_stage[0] + by_stage[0].T, root, 2 * cost_of_depth)
                yield 0, trees.backwards(down) + down
            return
        for source, own in groupby(enumerate(self.deliveries), lambda each: each[1].source):
            costs = self._costs_from(source, by_stage)
            hops = csgraph.csgraph_from_dense(costs + cost_of_depth, null_value=np.inf)
            _, predecessors = csgraph.dijkstra(hops, indices=source, return_predecessors=True)
            for number, delivery in own:
                if delivery.target is None:
                    yield number, trees.spanning(costs, source, cost_of_depth)
                else:
                    yield number, trees.path(predecessors, delivery.target)

    def _costs_from(self, source: int, by_stage: Floats) -> Floats:
        """Return each hop's cost in a tree from `source`. A forbidden hop's is infinite."""
        if self.shape is not Shape.BREADTH_FIRST:
            return np.asarray(by_stage[0])
        distance = self._distances[source]
        leads_outwards = distance[:, None] + 1 == distance
        stage_of_sender = np.minimum(distance, self.stages - 1)
        return np.where(leads_outwards, by_stage[stage_of_sender, np.arange(self.ranks)], np.inf)

    @cached_property
    def _loads_of_hops(self) -> sparse.csr_array:
        return sparse.csr_array(self.routes.shares / (self.routes.graph.rates * self.unit_s))

    @cached_property
    def _has_hop(self) -> NDArray[np.bool_]:
        """A tree names every rank that it passes, so none of its hops is relayed."""
        return ~self.routes.relayed.reshape(self.ranks, -1) & ~np.eye(self.ranks, dtype=bool)

    @cached_property
    def _distances(self) -> Ints:
        """The fewest steps from each rank to each other."""
        return np.asarray(csgraph.shortest_path(self._has_hop, unweighted=True), np.int64)
