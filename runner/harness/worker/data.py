"""Inputs that vary by rank and position and reduce exactly, and checks that need little memory.

A buffer repeats a random period of prime length. Data that is misplaced by whole chunks or tiles
therefore differs from what belongs there, yet the expected result fits in a few kilobytes.
"""

import ctypes
from collections.abc import Sequence
from functools import lru_cache

import torch

from runner.model import coverage
from runner.model.dtypes import FLOAT8

PERIOD = 8191
POISON_BYTE = 255
_CPU_TILE_BYTES = 1 << 19
_GPU_TILES = 8
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = torch.float8_e4m3fn if name == "float8_e4m3" else getattr(torch, name)
    return dtype


def is_float8(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize == 1


class Pattern:
    """The period of every rank's input, with the witnesses that `coverage` counts on."""

    def __init__(self, ranks: int, dtype: torch.dtype, reduce_op: str | None) -> None:
        self.dtype = dtype
        self.reduce_op = reduce_op
        # An integer mean would truncate a rank away, so its inputs are multiples of the ranks.
        self._scale = ranks if reduce_op == "avg" and not dtype.is_floating_point else 1
        name = str(dtype).removeprefix("torch.").removesuffix("fn")
        # A float8 has too few whole numbers to tell ranks apart. Where it is only moved and not
        # reduced, the pattern is made of bytes.
        self._as_bytes = is_float8(dtype) and reduce_op is None
        self._table = _table(ranks, "uint8" if self._as_bytes else name, reduce_op).to(torch.int16)

    def period(self, origins: Sequence[int], start: int = 0) -> torch.Tensor:
        """Return a buffer's period from element `start` on, once `origins`' inputs are reduced."""
        rows = self._table[list(origins)]
        if len(origins) == 1:
            total = rows[0].to(torch.int64) * self._scale
        elif self.reduce_op == "avg":
            total = rows.sum(0).double() * self._scale / len(origins)
        else:
            assert self.reduce_op
            method = {"min": "amin", "max": "amax"}.get(self.reduce_op, self.reduce_op)
            total = getattr(rows, method)(0)
        total = total.roll(-(start % PERIOD))
        return total.to(torch.uint8).view(self.dtype) if self._as_bytes else total.to(self.dtype)


def _table(ranks: int, dtype: str, reduce_op: str | None) -> torch.Tensor:
    """Return the periods as a table with a row for each rank."""
    generator = torch.Generator().manual_seed(ranks)
    rank = torch.arange(ranks, dtype=torch.int32)[:, None]
    position = torch.arange(PERIOD, dtype=torch.int32)
    top = coverage.largest_value(dtype)

    def draw(values: int, rows: int = ranks) -> torch.Tensor:
        return torch.randint(values, (rows, PERIOD), generator=generator, dtype=torch.int32)

    if reduce_op is None:  # two neighbouring elements spell out the rank
        return (draw(top, 1) + rank + position % 2 * (rank // top)) % top + 1
    count = coverage.witnesses(ranks, dtype, reduce_op)
    turn = (rank - position * count) % ranks
    is_witness = turn < count
    if reduce_op in ("min", "max"):  # the witness is alone in its half of the values
        in_upper_half = is_witness if reduce_op == "max" else ~is_witness
        return 1 + draw(top // 2) + torch.where(in_upper_half, top // 2, 0)
    if reduce_op == "prod":
        magnitude = torch.where(is_witness, 2 + 2 * turn + draw(2), 1)
        sign = 2 * draw(2) - 1
        return magnitude * sign
    if reduce_op == "avg" and dtype in FLOAT8:
        # Powers of two round alike, whether a library divides before or after it adds.
        return torch.where(is_witness, 1 << draw(4), 0)
    band = coverage.band(count, ranks, dtype, reduce_op)
    return torch.where(is_witness, 1 + turn * band + draw(band), 0)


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
    if is_float8(buffer.dtype):
        buffer.view(torch.uint8).fill_(255)  # this is NaN in both float8 types
    elif buffer.dtype.is_floating_point:
        buffer.fill_(float("nan"))
    else:
        buffer.fill_(POISON_BYTE if buffer.dtype == torch.uint8 else -101)


def count_wrong(
    buffer: torch.Tensor, period: torch.Tensor, tolerance: float = 0, through_host: bool = False
) -> int:
    """Count the elements that miss the repeated `period` by more than the relative `tolerance`."""
    if is_float8(buffer.dtype):
        buffer, period = buffer.view(torch.uint8), period.view(torch.uint8)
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
