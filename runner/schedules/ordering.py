"""Who must wait for whom, when ranks reach into each other's buffers and run at their own pace.

A rank counts ticks: 1 on entering the call, then one for each step. Entering counts as writing all
of a rank's own slots, and so does leaving. A rank's memory is therefore touched only while it is
inside the call, and calls can follow each other with no barrier between them.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from runner.schedules.language import Op, Slot
from runner.schedules.lowering import Move, Place
from runner.schedules.verifier import Verified

Waits = dict[int, int]  # maps another rank to the tick that it must have reached
ENTERED = 1


def tick_after(step: int) -> int:
    return step + 2


@lru_cache(maxsize=1)
def waits(schedule: Verified) -> list[list[Waits]]:
    """Return what each rank must wait for before each step, indexed by `[step][rank]`.

    An extra last step holds what each rank must wait for before it leaves the call.
    """
    return of_steps(schedule.operations, schedule.ranks)


@lru_cache(maxsize=1)
def partners(schedule: Verified) -> set[tuple[int, int]]:
    """Return the pairs of ranks of which one touches the other's memory or waits for the other.

    A rank that touches a slot waits for the slot's owner or its last writer, and the owner waits
    for every visitor before it leaves. So the waits name all such pairs.
    """
    return {
        (min(rank, other), max(rank, other))
        for row in waits(schedule)
        for rank, awaited in enumerate(row)
        for other in awaited
    }


def of_steps(steps: Sequence[Sequence[Op | Move]], ranks: int) -> list[list[Waits]]:
    """Return the same as `waits`, for steps of operations or of moves.

    The moves must not have been merged, so that each place stands for one slot.
    """
    written: dict[Slot | Place, tuple[int, int]] = {}  # the rank and tick of a slot's last write
    readers: dict[Slot | Place, Waits] = defaultdict(dict)  # who has read a slot since then
    visitors: list[Waits] = [{} for _ in range(ranks)]  # who has touched each rank's memory
    known: list[Waits] = [{} for _ in range(ranks)]  # what each rank has already waited for

    def not_yet_awaited(rank: int, needs: list[tuple[int, int]]) -> Waits:
        fresh = {}
        for other, tick in needs:
            if other != rank and tick > known[rank].get(other, 0):
                fresh[other] = known[rank][other] = tick
        return fresh

    table = []
    for number, step in enumerate(steps):
        tick = tick_after(number)
        row: list[Waits] = [{} for _ in range(ranks)]
        for op in step:
            touched: list[Slot | Place] = [*op.sources, *op.destinations]
            needs = [written.get(slot, (slot.rank, ENTERED)) for slot in touched]
            for slot in op.destinations:
                needs += readers.pop(slot, {}).items()
                written[slot] = op.rank, tick
            for slot in op.sources:
                readers[slot][op.rank] = tick
            for slot in touched:
                visitors[slot.rank][op.rank] = tick
            row[op.rank] |= not_yet_awaited(op.rank, needs)
        table.append(row)
    leaving = [not_yet_awaited(rank, list(visitors[rank].items())) for rank in range(ranks)]
    return [*table, leaving]
