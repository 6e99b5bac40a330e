"""How a library's time grows with the nodes: as a ring's does, or as a tree's."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.analysis.prediction.estimate import Curve, Values

_WITH_TREES = ("all_reduce",)  # NCCL and RCCL run the others on rings, or between all pairs
_OF_ONE_STEP = ("sendrecv",)
_BY_PEER = ("all_to_all", "gather", "scatter")  # a message for each rank on another node
_CHAINS = ("broadcast", "reduce")


@dataclass(frozen=True)
class Library:
    operation: str
    settings: str | None = None

    def __call__(self, curves: Sequence[Curve], hosts: int, sizes: Values) -> Values:
        """From runs on two or more nodes, which ascend."""
        last = curves[-1]
        if self.operation in _OF_ONE_STEP:
            return last(sizes)
        growth = hosts / last.hosts
        if self.operation in _CHAINS:  # the whole buffer passes every link, in a pipeline
            return last(sizes) + last(0) * (growth * last.ranks - last.ranks) / (last.ranks - 1)
        # A step takes as long as a measured one did with the same bytes.
        own = last.ranks / last.hosts if self.operation in _BY_PEER else 1
        ring = last(sizes / growth) * (growth * last.ranks - own) / (last.ranks - own)
        if self.operation not in _WITH_TREES or self._is_held_to("ring") or _is_a_ring(curves):
            return ring
        tree = _tree(curves, hosts, sizes)
        return tree if self._is_held_to("tree") else np.minimum(ring, tree)

    def _is_held_to(self, algorithm: str) -> bool:
        pattern = rf"(?i)(?<!\S)[NR]CCL_ALGO=(allreduce:)?{algorithm}(?!\S)"
        return bool(re.search(pattern, self.settings or ""))


def _is_a_ring(curves: Sequence[Curve]) -> bool:
    """Whether the smallest third of the sizes grows faster than a tree's depth does."""
    if len(curves) < 2:
        return False
    before, last = curves[-2:]
    small = last.sizes[: max(1, len(last.sizes) // 3)]
    return bool(np.median(last(small) / before(small)) > math.log(last.hosts, before.hosts))


def _tree(curves: Sequence[Curve], hosts: int, sizes: Values) -> Values:
    """Each doubling adds a level, which costs no size less than it cost a smaller one."""
    last = curves[-1].envelope()
    if len(curves) < 2:
        level = np.full(len(last.sizes), last.seconds[0] / math.log2(last.ranks))
    else:
        before = curves[-2].envelope()
        rises = (last.seconds - before(last.sizes)) / math.log2(last.hosts / before.hosts)
        level = np.maximum.accumulate(np.maximum(rises, 0))
    added = np.interp(sizes, last.sizes, level) * math.log2(hosts / last.hosts)
    return np.asarray(last(sizes) + added)
