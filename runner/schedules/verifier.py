"""Prove that a schedule computes its collective, before any data is touched.

A slot's content is a multiset of (origin rank, chunk). No collective wants two different chunks
combined, or one origin twice, so either is refused where it happens; what remains fits in a chunk
number and a bit mask of origins.

Messages count steps from 1, as drawings do.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from runner.model import limits
from runner.model.collectives import Collective
from runner.model.units import counted
from runner.schedules.language import Op, Schedule, Slot, given, result


class ScheduleError(Exception):
    """A schedule that would give a wrong result, or one that depends on timing."""


class EmptySlot(ScheduleError):
    """A schedule reads a slot that nothing has written."""


class Content(NamedTuple):
    chunk: int  # its number in the origins' inputs
    origins: int  # bit r is set if rank r's input is part of the content

    def __str__(self) -> str:
        ranks = [rank for rank in range(self.origins.bit_length()) if self.origins >> rank & 1]
        return f"chunk {self.chunk} of ranks {ranks}"


@dataclass(frozen=True, eq=False)
class Verified:
    """The only thing that executors accept. `steps` pairs each operation with what it writes."""

    collective: Collective
    ranks: int
    root: int
    chunks: int  # in each block
    steps: list[list[tuple[Op, Content]]]
    in_place: bool = False  # an input slot that is also an output then has the output's name

    @property
    def operations(self) -> list[list[Op]]:
        """Each step's operations, without the contents that they write."""
        return [[op for op, _ in step] for step in self.steps]

    @cached_property
    def outputs(self) -> dict[Slot, Content]:
        """What each output slot holds in the end."""
        return wanted_outputs(self.collective, self.ranks, self.root, self.chunks)


def verify(
    schedule: Schedule, collective: Collective, ranks: int, root: int = 0, in_place: bool = False
) -> Verified:
    chunks = schedule.chunks
    require_chunks(chunks)
    held = given_inputs(collective, ranks, root, chunks)
    if in_place:
        alias = aliases(collective, ranks, root, chunks)
        held = {alias.get(slot, slot): content for slot, content in held.items()}
    wanted = wanted_outputs(collective, ranks, root, chunks)
    steps = follow(schedule.steps, held, ranks, wanted)
    for slot, content in wanted.items():
        if held.get(slot) != content:
            raise ScheduleError(f"{slot} ends with {held.get(slot, 'nothing')}, not {content}")
    return Verified(collective, ranks, root, chunks, steps, in_place)


def require_chunks(chunks: int) -> None:
    if not 1 <= chunks <= limits.CHUNKS:
        raise ScheduleError(f"it has {chunks} chunks, and must have from 1 to {limits.CHUNKS}")


def follow(
    steps: Iterable[Sequence[Op]],
    held: dict[Slot, Content],
    ranks: int,
    outputs: Collection[Slot],
    first_number: int = 1,
) -> list[list[tuple[Op, Content]]]:
    """Apply the steps to `held`. Return those that are not empty, with what they write."""
    followed = []
    for number, step in enumerate(steps, first_number):
        try:
            _refuse_bad_access(step, ranks, outputs)
            written = [(op, _reduced(op, held)) for op in step]
        except ScheduleError as error:
            raise type(error)(f"step {number}: {error}") from None
        held.update((slot, content) for op, content in written for slot in op.destinations)
        if written:
            followed.append(written)
    return followed


def aliases(collective: Collective, ranks: int, root: int, chunks: int) -> dict[Slot, Slot]:
    """Map each input slot to the output slot with which it shares its memory in place, if any."""
    found = {}
    for rank in range(ranks):
        position = rank, ranks, root
        shared = min(collective.takes(*position), len(collective.gives(*position)))
        in_output, in_input = collective.in_place_offsets(*position)
        for chunk in range(shared * chunks):
            found[given(rank, in_input * chunks + chunk)] = result(rank, in_output * chunks + chunk)
    return found


def given_inputs(collective: Collective, ranks: int, root: int, chunks: int) -> dict[Slot, Content]:
    """Return what each input slot holds."""
    _refuse_too_many_slots(collective, ranks, chunks)
    return {
        given(rank, chunk): Content(chunk, 1 << rank)
        for rank in range(ranks)
        for chunk in range(collective.takes(rank, ranks, root) * chunks)
    }


def wanted_outputs(
    collective: Collective, ranks: int, root: int, chunks: int
) -> dict[Slot, Content]:
    """Return what each output slot must hold in the end."""
    wanted = {}
    for rank in range(ranks):
        for place, (origins, block) in enumerate(collective.gives(rank, ranks, root)):
            mask = sum(1 << origin for origin in origins)
            for chunk in range(chunks):
                wanted[result(rank, place * chunks + chunk)] = Content(block * chunks + chunk, mask)
    return wanted


def _refuse_too_many_slots(collective: Collective, ranks: int, chunks: int) -> None:
    buffers = 1 if collective.rooted and collective.split else ranks  # that have every block
    if buffers * collective.blocks(ranks) * chunks > limits.SCHEDULE_OPERATIONS:
        raise ScheduleError(
            f"with {chunks} chunks in each slice, it has over {limits.SCHEDULE_OPERATIONS:,} slots"
        )


def _refuse_bad_access(step: Sequence[Op], ranks: int, outputs: Collection[Slot]) -> None:
    writers: dict[Slot, int] = {}
    for number, op in enumerate(step, 1):
        if not (op.sources and op.destinations):
            raise ScheduleError(f"operation {number} lacks a source or a destination")
        if not 0 <= op.rank < ranks:
            raise ScheduleError(f"operation {number} is for rank {op.rank}, which does not exist")
        for slot in op.destinations:
            if slot.buffer == "input":
                raise ScheduleError(f"{slot} is read-only")
            is_scratch = slot.buffer == "scratch" and 0 <= slot.rank < ranks
            if not (is_scratch or slot in outputs):
                raise _nonexistent(slot, outputs)
            if slot in writers:
                raise ScheduleError(f"{slot} is written twice")
            writers[slot] = number
    for number, op in enumerate(step, 1):
        for slot in op.sources:
            if writers.get(slot, number) != number:
                raise ScheduleError(f"{slot} is read while another operation writes it")


def _nonexistent(slot: Slot, existing: Iterable[Slot]) -> ScheduleError:
    count = sum((each.rank, each.buffer) == (slot.rank, slot.buffer) for each in existing)
    if not count:
        return ScheduleError(f"{slot} does not exist")
    return ScheduleError(f"{slot} does not exist: that buffer has {counted(count, 'chunk')}")


def _reduced(op: Op, held: dict[Slot, Content]) -> Content:
    """Return the content that `op` writes."""
    for slot in op.sources:
        if slot not in held:
            if slot.buffer == "input":
                raise _nonexistent(slot, held)
            raise EmptySlot(f"{slot} is read before it holds anything")
    if len(op.sources) == 1:
        return held[op.sources[0]]
    return combined([(slot, held[slot]) for slot in op.sources])


def combined(operands: Sequence[tuple[object, Content]]) -> Content:
    """Return the reduction of some contents. Each comes with its holder, which messages name."""
    first_holder, first = operands[0]
    origins = 0
    for holder, content in operands:
        if content.chunk != first.chunk:
            raise ScheduleError(
                f"different chunks are mixed: {first_holder} holds {first}, "
                f"and {holder} holds {content}"
            )
        if twice := origins & content.origins:
            raise ScheduleError(
                f"{Content(content.chunk, twice)} is counted twice when {holder} is added"
            )
        origins |= content.origins
    return Content(first.chunk, origins)
