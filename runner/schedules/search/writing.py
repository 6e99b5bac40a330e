"""Write a timetable in the language of schedules."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from runner.model.collectives import Collective
from runner.schedules.language import Op, Schedule, Slot, given, pull, scratch
from runner.schedules.search.deliveries import Delivery
from runner.schedules.search.timetable import Timetable
from runner.schedules.verifier import Content, wanted_outputs


def schedule_of(
    timetable: Timetable,
    deliveries: Sequence[Delivery],
    collective: Collective,
    ranks: int,
    root: int,
) -> Schedule:
    """A receiver pulls each chunk. It adds its own part to a reduction that still lacks that."""
    chunks = timetable.chunks
    wanted = wanted_outputs(collective, ranks, root, chunks)
    outputs = {(slot.rank, content): slot for slot, content in wanted.items()}
    everyone = (1 << ranks) - 1
    # Where a rank has put each chunk that it has received, and whose inputs are in it.
    held: dict[tuple[int, Content], tuple[Slot, int]] = {}

    def holding(rank: int, chunk: Content) -> tuple[Slot, int]:
        return held.get((rank, chunk)) or (given(rank, chunk.chunk), 1 << rank)

    steps: list[list[Op]] = [[] for _ in range(timetable.steps.max() + 1)]
    for (step, receiver, number, within), senders in _arrivals(timetable).items():
        delivery = deliveries[number]
        origins = everyone if collective.reduces else 1 << delivery.source
        chunk = Content(delivery.block * chunks + within, origins)
        operands = [holding(sender, chunk) for sender in senders]
        if _origins_in(operands) != origins:
            operands.append(holding(receiver, chunk))
        place = outputs.get((receiver, chunk)) or scratch(receiver, number * chunks + within)
        held[receiver, chunk] = place, _origins_in(operands)
        steps[step].append(pull(place, *(slot for slot, _ in operands)))
    steps[0] += [
        pull(slot, given(slot.rank, content.chunk))
        for slot, content in wanted.items()
        if content.origins == 1 << slot.rank
    ]
    return Schedule(steps, chunks)


def _origins_in(operands: Sequence[tuple[Slot, int]]) -> int:
    return reduce(or_, (origins for _, origins in operands))


def _arrivals(timetable: Timetable) -> dict[tuple[int, int, int, int], list[int]]:
    """Return the senders of each (step, receiver, delivery, chunk), sorted by those four.

    Neighbouring chunks then follow each other, and an executor moves them as one message.
    """
    t = timetable
    entries = np.stack([t.steps, t.receivers, t.deliveries, t.numbers, t.senders], axis=1)
    senders = defaultdict(list)
    for step, receiver, delivery, number, sender in sorted(entries.tolist()):
        senders[step, receiver, delivery, number].append(sender)
    return senders
