"""Inputs that vary by rank and position and reduce exactly, and checks that need little memory.

A buffer repeats a random period of prime length. Data that is misplaced by whole chunks or tiles
therefore differs from what belongs there, yet the expected result fits in a few kilobytes.
"""

import ctypes
from collections.abc import Sequence
from functools import lru_cache

import torch

PERIOD = 8191
_EXACT = {torch.bfloat16: 256, torch.float16: 2048, torch.uint8: 254}  # whole numbers up to this
_CPU_TILE_BYTES = 1 << 19
_GPU_TILES = 8
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


class Pattern:
    def __init__(self, ranks: int, dtype: torch.dtype, reduce_op: str | None) -> None:
        self.dtype, self.reduce_op = dtype, reduce_op
        generator = torch.Generator().manual_seed(ranks)
        exact = _EXACT.get(dtype, 1 << 24)

        def draw(low: int, high: int) -> torch.Tensor:
            shape = (ranks, PERIOD)
            return torch.randint(low, high + 1, shape, generator=generator, dtype=torch.int16)

        turn = (torch.arange(ranks)[:, None] + torch.arange(PERIOD)) % ranks
        if reduce_op == "prod":  # at each position only three ranks have a factor other than 1
            self._table = torch.where(turn < 3, draw(2, 5), 1) * (2 * draw(0, 1) - 1)
        elif reduce_op not in ("sum", "avg"):
            self._table = draw(1, min(exact, 30_000))
        elif exact >= 2 * ranks:
            self._table = draw(1, min(exact // ranks, 30_000))
        else:  # too many ranks for the dtype: at each position only some add anything
            self._table = torch.where(turn < exact // 2, draw(1, 2), 0)

    def period(self, origins: Sequence[int], start: int = 0) -> torch.Tensor:
        """What a buffer holds from element `start` on, once `origins`' inputs are reduced."""
        rows = self._table[list(origins)].to(torch.int64)
        if len(origins) == 1:
            total = rows[0]
        elif self.reduce_op == "avg":
            mean = rows.sum(0).double() / len(origins)
            total = mean if self.dtype.is_floating_point else mean.trunc()
        else:
            name = {"min": "amin", "max": "amax"}.get(self.reduce_op or "", self.reduce_op)
            total = getattr(rows, name or "")(0)
        return total.roll(-(start % PERIOD)).to(self.dtype)


@lru_cache(maxsize=2)
def pattern(ranks: int, dtype: torch.dtype, reduce_op: str | None = None) -> Pattern:
    return Pattern(ranks, dtype, reduce_op)


def fill(buffer: torch.Tensor, period: torch.Tensor) -> torch.Tensor:
    period = period.to(buffer.device)
    whole = len(buffer) // PERIOD * PERIOD
    buffer[:whole].view(-1, PERIOD).copy_(period)
    buffer[whole:].copy_(period[: len(buffer) - whole])
    return buffer


def poison(buffer: torch.Tensor) -> None:
    """Fill with a value that no pattern or reduction of one contains."""
    if buffer.dtype.is_floating_point:
        buffer.fill_(float("nan"))
    else:
        buffer.fill_(255 if buffer.dtype == torch.uint8 else -101)


def count_wrong(
    buffer: torch.Tensor, period: torch.Tensor, tolerance: float = 0, through_host: bool = False
) -> int:
    """Elements that differ from `period`, repeated, by more than the relative `tolerance`."""
    if buffer.is_cuda and not through_host:
        rows = max(64, min(len(buffer) // _GPU_TILES, 1 << 26) // PERIOD)
        period = period.to(buffer.device)
        whole = len(buffer) // PERIOD * PERIOD
        tiles = buffer[:whole].view(-1, PERIOD).split(rows)
        wrong = sum(_differing(tile, period, tolerance) for tile in tiles)
        return wrong + _differing(buffer[whole:], period[: len(buffer) - whole], tolerance)
    expected = period.repeat(max(1, _CPU_TILE_BYTES // period.nbytes))
    wrong = 0
    for piece in buffer.split(32 * len(expected)):
        for tile in piece.cpu().split(len(expected)):
            if _memcmp(tile.data_ptr(), expected.data_ptr(), tile.nbytes):
                wrong += _differing(tile, expected[: len(tile)], tolerance)
    return wrong


def _differing(actual: torch.Tensor, expected: torch.Tensor, tolerance: float) -> int:
    if tolerance:
        close = (actual - expected).abs_() <= expected.abs() * tolerance
    else:
        close = actual == expected
    return 0 if close.all() else close.numel() - int(close.sum())
