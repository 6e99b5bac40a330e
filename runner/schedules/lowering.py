"""Turn a schedule's slots into ranges of elements, for one size. Every executor starts from this.

Each rank owns one allocation, called its arena. The arena holds the input, the output, the scratch
slots, and then any staging. In place, the smaller of input and output lies within the other.
"""

from dataclasses import dataclass
from typing import NamedTuple

from runner.model.collectives import ALIGNMENT
from runner.model.traffic import Counts
from runner.schedules.language import Slot
from runner.schedules.verifier import Content, Verified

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


def chunk_bytes(block_bytes: int, chunks: int) -> list[int]:
    """Return the length of each chunk of a block. A short block leaves none for its last chunks."""
    stride = _stride(block_bytes, chunks, itemsize=1)
    return [max(0, min(stride, block_bytes - number * stride)) for number in range(chunks)]


def _stride(block: int, chunks: int, itemsize: int) -> int:
    stride = -(-block // chunks)
    large = stride * itemsize >= 128 * _LINE
    return padded(stride, itemsize, _LINE if large else ALIGNMENT)


def lower(
    schedule: Verified, block: int, itemsize: int, merge: bool = True, counts: Counts | None = None
) -> Lowered:
    """Lay `schedule` out for blocks of `block` elements. Without `merge`, a move is one chunk.

    With `counts`, each block still has room for `block` elements, but moves only the bytes that
    `counts` gives for its sender and receiver. No move goes beyond an input's or an output's end.
    """
    collective = schedule.collective
    ranks = schedule.ranks
    root = schedule.root
    cuts = _Cuts(schedule, block, itemsize, counts)
    scratch = _scratch_numbers(schedule, cuts)
    stride = cuts.stride(block)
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
        scratch_start = padded(max(inputs[rank].stop, outputs[rank].stop), itemsize)
        starts.append({"input": input_start, "output": output_start, "scratch": scratch_start})
        extents.append(scratch_start + padded(len(scratch[rank]) * stride, itemsize))

    def place(slot: Slot, span: _Span) -> Place:
        start = starts[slot.rank]
        if cuts.lies_in_scratch(slot, span):
            return Place(slot.rank, start["scratch"] + scratch[slot.rank][slot] * stride)
        return Place(
            slot.rank, start[slot.buffer] + slot.chunk // schedule.chunks * block + span.start
        )

    everyone = (1 << ranks) - 1
    steps = []
    for step in schedule.steps:
        moves: list[Move] = []
        for op, content in step:
            span = cuts.span(content)
            if span.length <= 0:
                continue
            move = Move(
                rank=op.rank,
                sources=tuple(place(slot, span) for slot in op.sources),
                destinations=tuple(place(slot, span) for slot in op.destinations),
                length=span.length,
                final=len(op.sources) > 1 and content.origins == everyone,
            )
            if merge and moves and _continues(moves[-1], move):  # one message instead of two
                moves[-1] = moves[-1]._replace(length=moves[-1].length + span.length)
            else:
                moves.append(move)
        steps.append(moves)
    return Lowered(steps=steps, inputs=inputs, outputs=outputs, extents=extents, itemsize=itemsize)


class _Span(NamedTuple):
    """The elements of a chunk within its block. A short block leaves none for its last chunks."""

    start: int
    length: int


class _Cuts:
    """Where the blocks are cut into chunks, at one size."""

    def __init__(
        self, schedule: Verified, block: int, itemsize: int, counts: Counts | None
    ) -> None:
        self._schedule = schedule
        self._block = block
        self._itemsize = itemsize
        self._counts = counts
        self._even = [self._span(block, number) for number in range(schedule.chunks)]

    def stride(self, block: int) -> int:
        """Return the elements from one chunk to the next, in a block of `block` elements."""
        chunks = self._schedule.chunks
        if self._schedule.collective.split and chunks == 1:
            return block  # without padding, neighbouring slices can travel as one message
        return _stride(block, chunks, self._itemsize)

    def span(self, content: Content) -> _Span:
        receiver, number = divmod(content.chunk, self._schedule.chunks)
        if not self._counts:
            return self._even[number]
        sender = content.origins.bit_length() - 1
        return self._span(self._counts[sender][receiver] // self._itemsize, number)

    def _span(self, block: int, number: int) -> _Span:
        stride = self.stride(block)
        return _Span(number * stride, min(stride, block - number * stride))

    def lies_in_scratch(self, slot: Slot, span: _Span) -> bool:
        """Return whether `slot` lies in the scratch memory while it holds a chunk of `span`.

        An output slot does while another chunk passes through it, since that may not fit.
        """
        if slot.buffer == "output":
            return span != self.span(self._schedule.outputs[slot])
        return slot.buffer == "scratch"


def _scratch_numbers(schedule: Verified, cuts: _Cuts) -> list[dict[Slot, int]]:
    """Number the slots that lie in each rank's scratch memory, without gaps."""
    used: list[set[Slot]] = [set() for _ in range(schedule.ranks)]
    for step in schedule.steps:
        for op, content in step:
            for slot in op.destinations:
                if cuts.lies_in_scratch(slot, cuts.span(content)):
                    used[slot.rank].add(slot)
    return [{slot: number for number, slot in enumerate(sorted(slots))} for slots in used]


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
