"""Turn a schedule's slots into ranges of elements, for one size. Every executor starts from this.

Each rank owns one allocation, called its arena. The arena holds the input, the output, the scratch
slots, and then any staging. In place, the smaller of input and output lies within the other.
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
    """An operation on `length` elements. `final` marks the move that completes a reduction."""

    rank: int
    sources: tuple[Place, ...]
    destinations: tuple[Place, ...]
    length: int
    final: bool


@dataclass(frozen=True)
class Lowered:
    steps: list[list[Move]]  # one for each step of the schedule, even if it is empty at this size
    inputs: list[slice]  # where each rank's input lies in its arena
    outputs: list[slice]
    extents: list[int]  # the length of each rank's arena
    itemsize: int


def padded(length: int, itemsize: int, alignment: int = _LINE) -> int:
    """Return `length` elements, rounded up to a multiple of `alignment` bytes."""
    unit = alignment // itemsize
    return -(-length // unit) * unit


def lower(
    schedule: Verified, block: int, itemsize: int, merge: bool = True, counts: Counts | None = None
) -> Lowered:
    """Lay `schedule` out for blocks of `block` elements. Without `merge`, a move is one chunk.

    With `counts`, each block still has room for `block` elements, but moves only the bytes that
    `counts` gives for its sender and receiver.
    """
    collective = schedule.collective
    ranks = schedule.ranks
    root = schedule.root
    stride = -(-block // schedule.chunks)  # the elements from one chunk to the next
    if not collective.split:
        large = stride * itemsize >= 128 * _LINE
        stride = padded(stride, itemsize, _LINE if large else ALIGNMENT)
    scratch = _scratch_numbers(schedule)
    inputs = []
    outputs = []
    starts = []
    extents = []
    for rank in range(ranks):
        taken = collective.takes(rank, ranks, root) * block
        if schedule.in_place:
            offsets = collective.in_place_offsets(rank, ranks, root)
            input_start, output_start = (offset * block for offset in offsets)
        else:
            input_start = 0
            output_start = padded(taken, itemsize)
        blocks = len(collective.gives(rank, ranks, root))
        inputs.append(slice(input_start, input_start + taken))
        outputs.append(slice(output_start, output_start + blocks * block))
        # The last output chunk may be short and yet hold a full chunk on the way, so leave room.
        end = max(input_start + taken, output_start + blocks * schedule.chunks * stride)
        scratch_start = padded(end, itemsize)
        starts.append({"input": input_start, "output": output_start, "scratch": scratch_start})
        extents.append(scratch_start + padded(len(scratch[rank]) * stride, itemsize))

    def place(slot: Slot) -> Place:
        number = scratch[slot.rank][slot.chunk] if slot.buffer == "scratch" else slot.chunk
        return Place(slot.rank, starts[slot.rank][slot.buffer] + number * stride)

    everyone = (1 << ranks) - 1
    steps = []
    for step in schedule.steps:
        moves: list[Move] = []
        for op, content in step:
            length = min(stride, block - content.chunk % schedule.chunks * stride)
            if counts:
                sender = content.origins.bit_length() - 1
                length = counts[sender][content.chunk] // itemsize
            if length <= 0:
                continue
            move = Move(
                rank=op.rank,
                sources=tuple(map(place, op.sources)),
                destinations=tuple(map(place, op.destinations)),
                length=length,
                final=len(op.sources) > 1 and content.origins == everyone,
            )
            if merge and moves and _continues(moves[-1], move):  # one message instead of two
                moves[-1] = moves[-1]._replace(length=moves[-1].length + length)
            else:
                moves.append(move)
        steps.append(moves)
    return Lowered(steps=steps, inputs=inputs, outputs=outputs, extents=extents, itemsize=itemsize)


def _scratch_numbers(schedule: Verified) -> list[dict[int, int]]:
    """Number each rank's scratch slots without gaps."""
    used: list[set[int]] = [set() for _ in range(schedule.ranks)]
    for step in schedule.steps:
        for op, _ in step:
            for slot in op.destinations:
                if slot.buffer == "scratch":
                    used[slot.rank].add(slot.chunk)
    return [{chunk: number for number, chunk in enumerate(sorted(chunks))} for chunks in used]


def _continues(last: Move, move: Move) -> bool:
    """Tell whether `move` does the same as `last`, on the elements that follow directly."""
    if last.rank != move.rank or last.final != move.final:
        return False

    def following(places: tuple[Place, ...]) -> tuple[Place, ...]:
        return tuple(Place(rank, start + last.length) for rank, start in places)

    return (
        following(last.sources) == move.sources
        and following(last.destinations) == move.destinations
    )
