"""Where the blocks of a point lie in each rank's input and output. Lengths are in elements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from runner.model import traffic
from runner.model.collectives import Collective
from runner.operations.collectives.point import CollectivePoint
from runner.schedules.lowering import padded


class Piece(NamedTuple):
    """A part of a rank's output, which combines what `origins`' inputs hold from `source` on."""

    start: int
    length: int
    origins: Sequence[int]
    source: int


@dataclass(frozen=True)
class Layout:
    """Uneven blocks follow each other for a library. A schedule gives each the longest's room."""

    point: CollectivePoint
    collective: Collective
    itemsize: int
    block: int  # the longest

    @classmethod
    def of(cls, point: CollectivePoint) -> Self:
        collective, itemsize = point.collective, point.itemsize
        if point.counts:
            return cls(point, collective, itemsize, max(map(max, point.counts)) // itemsize)
        block = (point.size_bytes or 0) // collective.blocks(point.ranks) // itemsize
        return cls(point, collective, itemsize, block)

    def sent(self, rank: int) -> list[int]:
        """The length of each block of a rank's input."""
        if self.point.counts:
            return [nbytes // self.itemsize for nbytes in self.point.counts[rank]]
        return [self.block] * self.collective.takes(*self._position(rank))

    def received(self, rank: int) -> list[int]:
        """The same for its output."""
        if self.point.counts:
            return [row[rank] // self.itemsize for row in self.point.counts]
        return [self.block] * len(self.collective.gives(*self._position(rank)))

    def pieces(self, rank: int) -> Iterator[Piece]:
        counts = self.point.counts if self.point.by_library else None
        gives, start = self.collective.gives(*self._position(rank)), 0
        for (origins, part), length in zip(gives, self.received(rank), strict=True):
            before = sum(counts[origins[0]][:part]) // self.itemsize if counts else None
            yield Piece(start, length, origins, part * self.block if before is None else before)
            start += length if counts else self.block

    def for_a_library(self, rank: int) -> tuple[slice, slice, int]:
        """A rank's input and output in its arena, and the arena's length.

        Every rank has the same arena, as symmetric memory requires.
        """
        root = self.point.root or 0
        room = [sum(self.sent(root)), sum(self.received(root))]
        if self.point.counts:
            room = [traffic.busiest(self.point.counts) // self.itemsize] * 2
        starts = [0, padded(room[0], self.itemsize)]
        if self.point.in_place:
            offsets = self.collective.in_place_offsets(*self._position(rank))
            starts = [offset * self.block for offset in offsets]
        return (
            slice(starts[0], starts[0] + sum(self.sent(rank))),
            slice(starts[1], starts[1] + sum(self.received(rank))),
            max(room) if self.point.in_place else starts[1] + room[1],
        )

    def _position(self, rank: int) -> tuple[int, int, int]:
        return rank, self.point.ranks, self.point.root or 0
