"""Join collectives over subsets of ranks into one schedule.

Each rank holds a list of slots, at first its input. A phase cuts that list evenly over the input
slots of its own schedule, and leaves a list of new scratch slots. The lists that the last phases
leave become the output.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import count, zip_longest
from math import lcm
from typing import NamedTuple

from runner.model import limits
from runner.model.collectives import Collective
from runner.schedules.language import Op, Schedule, Slot, given, pull, result, scratch
from runner.schedules.verifier import ScheduleError, Verified


class Part(NamedTuple):
    """A phase on one group: a schedule whose rank i is `ranks[i]`."""

    schedule: Verified
    ranks: Sequence[int]

    def inputs(self, member: int) -> int:
        """Return the number of input slots that the group's rank `member` has."""
        schedule = self.schedule
        return schedule.collective.takes(member, schedule.ranks, 0) * schedule.chunks

    def outputs(self, member: int) -> int:
        schedule = self.schedule
        return len(schedule.collective.gives(member, schedule.ranks, 0)) * schedule.chunks


def join(
    phases: Sequence[Sequence[Part]], collective: Collective, ranks: int, root: int
) -> Schedule:
    blocks = [collective.takes(rank, ranks, root) for rank in range(ranks)]
    chunks = _chunks(phases, blocks)
    held = [[given(rank, chunk) for chunk in range(blocks[rank] * chunks)] for rank in range(ranks)]
    fresh = [count() for _ in range(ranks)]  # gives each rank's next unused scratch slot
    steps: list[list[Op]] = []
    for phase in phases:
        side_by_side = [_expand(part, held, fresh) for part in phase]
        for step_of_each in zip_longest(*side_by_side, fillvalue=()):
            steps.append([op for ops in step_of_each for op in ops])
    outputs = {
        slot: result(rank, place)
        for rank in range(ranks)
        if collective.gives(rank, ranks, root)
        for place, slot in enumerate(held[rank])
    }
    # A rank that sat out every phase still holds its input, and must copy that to its output.
    untouched = [pull(output, slot) for slot, output in outputs.items() if slot.buffer == "input"]
    renamed = {slot: output for slot, output in outputs.items() if slot.buffer != "input"}

    def rename(slots: Sequence[Slot]) -> list[Slot]:
        return [renamed.get(slot, slot) for slot in slots]

    steps = [
        [Op(op.rank, rename(op.sources), rename(op.destinations)) for op in step] for step in steps
    ]
    return Schedule([*steps, untouched], chunks)


def _chunks(phases: Sequence[Sequence[Part]], blocks: Sequence[int]) -> int:
    """Return the fewest chunks in a block with which each phase's slots hold whole chunks."""
    held = list(map(Fraction, blocks))  # how many blocks each rank holds
    chunks = 1
    for number, phase in enumerate(phases):
        for part in phase:
            shares = {
                held[rank] / part.inputs(member)
                for member, rank in enumerate(part.ranks)
                if part.inputs(member)
            }
            if len(shares) > 1 or min(shares) == 0:
                raise ScheduleError(
                    f"phase {number}: ranks {list(part.ranks)} do not hold equal amounts of data"
                )
            (share,) = shares
            chunks = lcm(chunks, share.denominator)
            for member, rank in enumerate(part.ranks):
                held[rank] = share * part.outputs(member)
    if chunks > limits.CHUNKS:
        raise ScheduleError(f"the phases need {chunks} chunks; the limit is {limits.CHUNKS}")
    return chunks


def _expand(part: Part, held: list[list[Slot]], fresh: "Sequence[count[int]]") -> list[list[Op]]:
    """Return the part's steps on the slots in `held`, and put the part's results into `held`."""
    width = len(held[part.ranks[0]]) // part.inputs(0)  # chunks in one of the part's slots
    known: dict[Slot, list[Slot]] = {}

    def slots(slot: Slot) -> list[Slot]:
        if slot not in known:
            rank = part.ranks[slot.rank]
            if slot.buffer == "input":
                first = slot.chunk * width
                known[slot] = held[rank][first : first + width]
            else:
                known[slot] = [scratch(rank, next(fresh[rank])) for _ in range(width)]
        return known[slot]

    # Number the results first and in order, so that the next phase finds its input in one piece.
    results = [
        [slot for place in range(part.outputs(member)) for slot in slots(result(member, place))]
        for member in range(len(part.ranks))
    ]
    steps = [
        [
            Op(
                part.ranks[op.rank],
                [slots(s)[k] for s in op.sources],
                [slots(d)[k] for d in op.destinations],
            )
            for op, _ in step
            for k in range(width)
        ]
        for step in part.schedule.steps
    ]
    for rank, slots_left in zip(part.ranks, results, strict=True):
        held[rank] = slots_left
    return steps
