"""From slots to element ranges, for one size. Every executor starts from this.

Each rank owns one allocation, its arena: input, output, scratch, then any staging. In place, the
smaller of input and output lies within the other.
"""

from dataclasses import dataclass
from typing import NamedTuple

from runner.model.collectives import ALIGNMENT
from runner.model.traffic import Counts
from runner.schedules.language import Slot
from runner.schedules.verifier import Verified

_LINE = 512  # bytes; buffers and large chunks start on whole cache lines and memory transactions


class Place(NamedTuple):
    rank: int
    start: int  # elements into the rank's arena


class Move(NamedTuple):
    """An operation on `length` elements. `final` marks the one that completes a reduction."""

    rank: int
    sources: tuple[Place, ...]
    destinations: tuple[Place, ...]
    length: int
    final: bool


@dataclass(frozen=True)
class Lowered:
    steps: list[list[Move]]  # one for each step of the schedule, even if it is empty at this size
    inputs: list[slice]
    outputs: list[slice]
    extents: list[int]
    itemsize: int


def padded(length: int, itemsize: int, alignment: int = _LINE) -> int:
    """`length` elements, rounded up to a multiple of `alignment` bytes."""
    unit = alignment // itemsize
    return -(-length // unit) * unit


def lower(
    schedule: Verified, block: int, itemsize: int, merge: bool = True, counts: Counts | None = None
) -> Lowered:
    """Lay `schedule` out for blocks of `block` elements. Without `merge`, a move is one chunk.

    With `counts`, a block has that room but moves only the bytes of its sender and receiver.
    """
    collective, ranks, root = schedule.collective, schedule.ranks, schedule.root
    stride = -(-block // schedule.chunks)
    if not collective.split:
        large = stride * itemsize >= 128 * _LINE
        stride = padded(stride, itemsize, _LINE if large else ALIGNMENT)
    scratch = _scratch_numbers(schedule)
    inputs, outputs, starts, extents = [], [], [], []
    for rank in range(ranks):
        taken = collective.takes(rank, ranks, root) * block
        first, output = 0, padded(taken, itemsize)
        if schedule.in_place:
            first, output = (at * block for at in collective.in_place_offsets(rank, ranks, root))
        blocks = len(collective.gives(rank, ranks, root))
        inputs.append(slice(first, first + taken))
        outputs.append(slice(output, output + blocks * block))
        # A short last output chunk may hold a full one on the way, so leave room for that.
        end = max(first + taken, output + blocks * schedule.chunks * stride)
        starts.append({"input": first, "output": output, "scratch": padded(end, itemsize)})
        extents.append(padded(end, itemsize) + padded(len(scratch[rank]) * stride, itemsize))

    def place(slot: Slot) -> Place:
        number = scratch[slot.rank][slot.chunk] if slot.buffer == "scratch" else slot.chunk
        return Place(slot.rank, starts[slot.rank][slot.buffer] + number * stride)

    everyone = (1 << ranks) - 1
    append = _append if merge else list.append
    steps = []
    for step in schedule.steps:
        moves: list[Move] = []
        for op, content in step:
            length = min(stride, block - content.chunk % schedule.chunks * stride)
            if counts:
                length = counts[content.origins.bit_length() - 1][content.chunk] // itemsize
            if length > 0:
                final = len(op.sources) > 1 and content.origins == everyone
                places = tuple(map(place, op.sources)), tuple(map(place, op.destinations))
                append(moves, Move(op.rank, *places, length, final))
        steps.append(moves)
    return Lowered(steps, inputs, outputs, extents, itemsize)


def _scratch_numbers(schedule: Verified) -> list[dict[int, int]]:
    """Each rank's scratch slots, numbered without gaps."""
    used: list[set[int]] = [set() for _ in range(schedule.ranks)]
    for step in schedule.steps:
        for op, _ in step:
            for slot in op.destinations:
                if slot.buffer == "scratch":
                    used[slot.rank].add(slot.chunk)
    return [{chunk: number for number, chunk in enumerate(sorted(chunks))} for chunks in used]


def _append(moves: list[Move], move: Move) -> None:
    """Extend the last move if this one carries straight on from it: one message, not two."""
    if moves and moves[-1].rank == move.rank and moves[-1].final == move.final:
        last = moves[-1]
        sides = zip(
            (last.sources, last.destinations), (move.sources, move.destinations), strict=True
        )
        if all(
            tuple(Place(rank, start + last.length) for rank, start in before) == after
            for before, after in sides
        ):
            moves[-1] = last._replace(length=last.length + move.length)
            return
    moves.append(move)
