"""Rewrite a schedule for links on which reading is slow, with the same hops all made by writing."""

from collections import Counter

from runner.schedules.language import Op, Schedule, push, scratch
from runner.schedules.verifier import Verified, verify


def first_free_scratch(schedule: Verified) -> int:
    """Return the number from which on no rank uses its scratch slots."""
    used = [slot for step in schedule.operations for op in step for slot in op.destinations]
    return 1 + max((slot.chunk for slot in used if slot.buffer == "scratch"), default=-1)


def without_remote_reads(schedule: Verified) -> Verified:
    """Put a step before each step, in which the owners push what the operations would fetch."""
    first_free = first_free_scratch(schedule)
    steps = []
    for number, step in enumerate(schedule.operations):
        pushes = []
        rest = []
        landed: Counter[int] = Counter()
        for rank, sources, destinations in step:
            own = [slot for slot in destinations if slot.rank == rank]
            if len(sources) == 1 and sources[0].rank != rank and own:
                # A plain copy needs no scratch slot: it can land in its destination.
                pushes.append(push(sources[0], own[0]))
                if others := [slot for slot in destinations if slot != own[0]]:
                    rest.append(push(own[0], *others))
                continue
            operands = []
            for source in sources:
                if source.rank != rank:
                    # Even and odd steps use different slots, so that a peer can fill one slot
                    # while the other is still being read.
                    landing = scratch(rank, first_free + 2 * landed[rank] + number % 2)
                    landed[rank] += 1
                    pushes.append(push(source, landing))
                    source = landing
                operands.append(source)
            rest.append(Op(rank, operands, destinations))
        steps += [pushes, rest]
    rewritten = Schedule(steps, schedule.chunks)
    return verify(rewritten, schedule.collective, schedule.ranks, schedule.root, schedule.in_place)
