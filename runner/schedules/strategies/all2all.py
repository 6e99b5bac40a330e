"""Rank i gathers and reduces chunk i, then sends it to all."""

from runner.schedules.language import Op, Schedule, Slot, given, pull, push, result, scratch
from runner.schedules.strategies import fused

# These collectives need only one of the two phases, and that leaves nothing to fuse.
all_gather = fused.all_gather
reduce_scatter = fused.reduce_scatter
gather = fused.gather
scatter = fused.scatter
all_to_all = fused.all_to_all


def all_reduce(n: int) -> Schedule:
    collect = [_gather(result(i, i), i, n) for i in range(n)]
    return Schedule([collect, [_share(i, n) for i in range(n)]], chunks=n)


def broadcast(n: int, root: int) -> Schedule:
    deal = [pull(result(i, i), given(root, i)) for i in range(n)]
    return Schedule([deal, [_share(i, n) for i in range(n)]], chunks=n)


def reduce(n: int, root: int) -> Schedule:
    collect = [_gather(result(i, i) if i == root else scratch(i), i, n) for i in range(n)]
    deliver = [push(scratch(i), result(root, i)) for i in range(n) if i != root]
    return Schedule([collect, deliver], chunks=n)


def _gather(total: Slot, chunk: int, n: int) -> Op:
    return pull(total, *(given(r, chunk) for r in range(n)))


def _share(i: int, n: int) -> Op:
    return push(result(i, i), *(result(r, i) for r in range(n) if r != i))
