"""Rewrite an all-reduce so that every rank ends with the same bits.

A sum of floats depends on its order. Most schedules sum each chunk once and copy the result. Some,
such as `naive`, let several ranks make the same sum, and those ranks must all keep one order.
"""

from runner.schedules.language import Op, Schedule, Slot, push, result, scratch
from runner.schedules.pushing import first_free_scratch
from runner.schedules.verifier import Verified, verify


def repeats_a_sum(schedule: Verified) -> bool:
    """Tell whether two operations reduce the same inputs."""
    sums = [content for step in schedule.steps for op, content in step if len(op.sources) > 1]
    return len(set(sums)) < len(sums)


def rewritten(schedule: Verified) -> Verified:
    """Return a schedule that gives all ranks the same bits, if operations keep their order.

    Each operation gets its sources in the order of their origins. If ranks still group a chunk's
    sum differently, one of them sends its result to the others in a further step.
    """
    if schedule.collective.name != "all_reduce" or not repeats_a_sum(schedule):
        return schedule
    ranks = schedule.ranks
    steps = _with_sorted_sources(schedule)
    sharing = []
    for chunk in disputed_chunks(steps, ranks, schedule.chunks):
        owner = chunk % ranks
        others = [result(rank, chunk) for rank in range(ranks) if rank != owner]
        sharing.append(push(result(owner, chunk), *others))
    return verify(Schedule([*steps, sharing], schedule.chunks), schedule.collective, ranks)


def disputed_chunks(steps: list[list[Op]], ranks: int, chunks: int) -> list[int]:
    """Return the chunks whose results are not the same expression on every rank."""
    numbers: dict[tuple[Slot | int, ...], int] = {}  # of each distinct reduction
    held: dict[Slot, Slot | int] = {}  # an input slot, or a reduction's number
    for step in steps:
        for op in step:
            operands = tuple(held.get(slot, slot) for slot in op.sources)
            value = numbers.setdefault(operands, len(numbers)) if operands[1:] else operands[0]
            held.update(dict.fromkeys(op.destinations, value))
    return [
        chunk
        for chunk in range(chunks)
        if len({held[result(rank, chunk)] for rank in range(ranks)}) > 1
    ]


def _with_sorted_sources(schedule: Verified) -> list[list[Op]]:
    origins: dict[Slot, int] = {}  # of each slot that has been written
    first_free = first_free_scratch(schedule)
    steps = []
    for step in schedule.steps:
        spares = [first_free] * schedule.ranks
        ops = []
        for (rank, sources, destinations), _ in step:
            sources = sorted(sources, key=lambda slot: origins.get(slot, 1 << slot.rank))
            if set(destinations) & set(sources[1:]):
                # The CPU keeps a running total in the first destination, and would add it first.
                destinations = [scratch(rank, spares[rank]), *destinations]
                spares[rank] += 1
            ops.append(Op(rank, sources, destinations))
        origins.update((slot, held.origins) for op, held in step for slot in op.destinations)
        steps.append(ops)
    return steps
