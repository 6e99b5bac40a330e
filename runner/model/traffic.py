"""What each rank sends to each other rank in an uneven all-to-all, from a skew or a matrix."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from runner.model.collectives import ALIGNMENT

Counts = Sequence[Sequence[int]]  # bytes, by sender and then by receiver
DEFAULT_SKEW = 1.0


@dataclass(frozen=True)
class Matrix:
    stem: str
    rows: tuple[tuple[float, ...], ...]

    @cached_property
    def name(self) -> str:
        """The `matrix` column. Its digest keeps the rows of an edited file apart from old ones."""
        return f"{self.stem}-{hashlib.sha256(repr(self.rows).encode()).hexdigest()[:6]}"

    @cached_property
    def mean(self) -> int:
        """The bytes that the average rank sends."""
        return max(1, round(sum(map(sum, self.rows)) / len(self.rows)))

    def scaled(self, size: int) -> Counts:
        """Return the counts, scaled so that the average rank sends `size` bytes."""
        scale = 1 if size == self.mean else size * len(self.rows) / sum(map(sum, self.rows))
        return [[_aligned(cell * scale) for cell in row] for row in self.rows]


def skewed(skew: float, ranks: int, size: int) -> Counts:
    """Return counts by Zipf's law, as for popular experts: rank j's share is 1 / (j + 1)**skew."""
    shares = [(rank + 1) ** -skew for rank in range(ranks)]
    total = sum(shares)
    return [[_aligned(size * share / total) for share in shares]] * ranks


def mean(counts: Counts) -> int:
    """Return the bytes that the average rank sends."""
    return sum(map(sum, counts)) // len(counts)


def busiest(counts: Counts) -> int:
    """Return the most that a rank sends or receives. Bus bandwidth counts it, as in nccl-tests."""
    return max(*map(sum, counts), *map(sum, zip(*counts, strict=True)))


def _aligned(nbytes: float) -> int:
    return int(nbytes) // ALIGNMENT * ALIGNMENT
