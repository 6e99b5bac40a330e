"""Prove that a schedule computes its collective, before any data is touched.

A slot's content is a multiset of (origin rank, chunk). No collective wants two different chunks
combined, or one origin twice, so either is refused where it happens; what remains fits in a chunk
number and a bit mask of origins.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from runner.model import limits
from runner.model.collectives import Collective
from runner.schedules.language import Op, Schedule, Slot, given, result


class ScheduleError(Exception):
    """A schedule that would give a wrong result, or one that depends on timing."""


class Content(NamedTuple):
    chunk: int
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
    chunks: int
    steps: list[list[tuple[Op, Content]]]
    in_place: bool = False  # an input slot that is also an output then has the output's name

    @property
    def operations(self) -> list[list[Op]]:
        """Each step's operations, without the contents that they write."""
        return [[op for op, _ in step] for step in self.steps]


def verify(
    schedule: Schedule, collective: Collective, ranks: int, root: int = 0, in_place: bool = False
) -> Verified:
    chunks = schedule.chunks
    if not 1 <= chunks <= limits.CHUNKS or (collective.split and chunks != 1):
        raise ScheduleError(f"{collective.name} cannot be cut into {chunks} chunks")
    held = {
        given(rank, chunk): Content(chunk, 1 << rank)
        for rank in range(ranks)
        for chunk in range(collective.takes(rank, ranks, root) * chunks)
    }
    if in_place:
        alias = aliases(collective, ranks, root, chunks)
        held = {alias.get(slot, slot): content for slot, content in held.items()}
    wanted = _wanted(collective, ranks, root, chunks)
    steps = []
    for number, step in enumerate(schedule.steps):
        try:
            _refuse_bad_access(step, ranks, wanted)
            written = [(op, _reduced(op, held)) for op in step]
        except ScheduleError as error:
            raise ScheduleError(f"step {number}: {error}") from None
        held.update((slot, content) for op, content in written for slot in op.destinations)
        if written:
            steps.append(written)
    for slot, content in wanted.items():
        if held.get(slot) != content:
            raise ScheduleError(f"{slot} ends with {held.get(slot, 'nothing')}, not {content}")
    return Verified(collective, ranks, root, chunks, steps, in_place)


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


def _wanted(collective: Collective, ranks: int, root: int, chunks: int) -> dict[Slot, Content]:
    """Return what each output slot must hold in the end."""
    wanted = {}
    for rank in range(ranks):
        for place, (origins, block) in enumerate(collective.gives(rank, ranks, root)):
            mask = sum(1 << origin for origin in origins)
            for chunk in range(chunks):
                wanted[result(rank, place * chunks + chunk)] = Content(block * chunks + chunk, mask)
    return wanted


def _refuse_bad_access(step: Sequence[Op], ranks: int, outputs: dict[Slot, Content]) -> None:
    writers: dict[Slot, int] = {}
    for index, op in enumerate(step):
        if not (op.sources and op.destinations and 0 <= op.rank < ranks):
            raise ScheduleError(f"operation {index} lacks a source, a destination or a valid rank")
        for slot in op.destinations:
            is_scratch = slot.buffer == "scratch" and 0 <= slot.rank < ranks
            if not (is_scratch or slot in outputs):
                raise ScheduleError(f"{slot} is read-only or does not exist")
            if slot in writers:
                raise ScheduleError(f"{slot} is written twice")
            writers[slot] = index
    for index, op in enumerate(step):
        for slot in op.sources:
            if writers.get(slot, index) != index:
                raise ScheduleError(f"{slot} is read while another operation writes it")


def _reduced(op: Op, held: dict[Slot, Content]) -> Content:
    """Return the content that `op` writes."""
    origins = 0
    for slot in op.sources:
        if slot not in held:
            raise ScheduleError(f"{slot} is read before it holds anything")
        content = held[slot]
        if content.chunk != held[op.sources[0]].chunk:
            raise ScheduleError(f"{slot} holds {content}, which is mixed with another chunk")
        if twice := origins & content.origins:
            raise ScheduleError(f"{Content(content.chunk, twice)} is counted twice")
        origins |= content.origins
    return Content(content.chunk, origins)
