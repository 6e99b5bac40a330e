"""A whole step of a schedule in one launch, driven by a table of pointers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import triton
import triton.language as tl

from runner.gpu.kernels import words

_HEAD = tl.constexpr(4)  # a table row is length, sources, destinations, divisor, then pointers
_UNROLLED = tl.constexpr(16)  # beyond this, compiling an unrolled loop takes seconds to minutes
_BLOCK_BYTES = 2048  # one 16-byte access for each thread
_WARPS = 4


@dataclass(frozen=True)
class Reduction:
    """Reduce `length` elements at each source address into every destination address."""

    sources: Sequence[int]
    destinations: Sequence[int]
    length: int
    divisor: int = 1


@triton.jit
def _take(total, row, k, at, inside, DTYPE: tl.constexpr, OP: tl.constexpr, RAGGED: tl.constexpr):
    """Return `total` combined with source `k`, or unchanged if the row has no such source."""
    if RAGGED:
        inside = inside & (tl.zeros(at.shape, tl.int64) + k < tl.load(row + 1))
    value = tl.load(words.pointer(tl.load(row + _HEAD + k), DTYPE) + at, inside).to(total.dtype)
    value = words.combine(total, value, OP)
    if RAGGED:
        value = tl.where(inside, value, total)
    return value


@triton.jit
def _give(total, row, k, at, inside, SOURCES: tl.constexpr, RAGGED: tl.constexpr):
    if RAGGED:
        inside = inside & (tl.zeros(at.shape, tl.int64) + k < tl.load(row + 2))
    tl.store(words.pointer(tl.load(row + _HEAD + SOURCES + k), total.dtype) + at, total, inside)


@triton.jit
def _block(
    row,
    at,
    inside,
    DTYPE: tl.constexpr,
    WIDE: tl.constexpr,
    OP: tl.constexpr,
    SOURCES: tl.constexpr,
    DESTINATIONS: tl.constexpr,
    RAGGED: tl.constexpr,
):
    total = tl.load(words.pointer(tl.load(row + _HEAD), DTYPE) + at, inside)
    if SOURCES > 1:
        wide = total.to(WIDE)
        if SOURCES <= _UNROLLED:
            for k in tl.static_range(1, SOURCES):
                wide = _take(wide, row, k, at, inside, DTYPE, OP, RAGGED)
        else:
            for k in range(1, SOURCES):
                wide = _take(wide, row, k, at, inside, DTYPE, OP, RAGGED)
        if OP == "avg":
            wide = words.divide(wide, tl.load(row + 3))
        total = wide.to(DTYPE)
    if DESTINATIONS <= _UNROLLED:
        for j in tl.static_range(DESTINATIONS):
            _give(total, row, j, at, inside, SOURCES, RAGGED)
    else:
        for j in range(DESTINATIONS):
            _give(total, row, j, at, inside, SOURCES, RAGGED)


@triton.jit(do_not_specialize=["rows", "run"])
def _step(
    table,
    rows,
    run,
    DTYPE: tl.constexpr,
    WIDE: tl.constexpr,
    OP: tl.constexpr,
    SOURCES: tl.constexpr,
    DESTINATIONS: tl.constexpr,
    RAGGED: tl.constexpr,
    BLOCK: tl.constexpr,
):
    # Rows take turns, each for `run` neighbouring programs.
    turn = tl.program_id(0) // run
    row = table + (turn % rows) * (_HEAD + SOURCES + DESTINATIONS)
    start = (turn // rows * run + tl.program_id(0) % run).to(tl.int64) * BLOCK
    at = start + tl.arange(0, BLOCK)
    length = tl.load(row)
    if start + BLOCK <= length:  # a mask that varies within the block would stop vectorisation
        whole = tl.full((BLOCK,), 1, tl.int1)
        _block(row, at, whole, DTYPE, WIDE, OP, SOURCES, DESTINATIONS, RAGGED)
    else:
        _block(row, at, at < length, DTYPE, WIDE, OP, SOURCES, DESTINATIONS, RAGGED)


def launcher(
    rows: Sequence[Reduction],
    dtype: torch.dtype,
    reduce_op: str,
    device: torch.device,
    interleave: bool,
) -> Callable[[], object]:
    """Return a callable that runs `rows` on the current stream.

    Addresses must be 16-byte aligned. With `interleave`, the kernel works on all rows at once,
    which keeps all of a step's links busy.
    """
    sources = max(len(row.sources) for row in rows)
    destinations = max(len(row.destinations) for row in rows)
    cells = [
        [
            row.length,
            len(row.sources),
            len(row.destinations),
            row.divisor,
            *_padded(row.sources, sources),
            *_padded(row.destinations, destinations),
        ]
        for row in rows
    ]
    block = _BLOCK_BYTES // dtype.itemsize
    blocks = triton.cdiv(max(row.length for row in rows), block)
    grid = (len(rows) * blocks,)
    return partial(
        _step[grid],
        torch.tensor(cells, dtype=torch.int64, device=device),
        len(rows),
        1 if interleave else blocks,
        **words.types(dtype),
        OP=reduce_op if sources > 1 else "sum",
        SOURCES=sources,
        DESTINATIONS=destinations,
        RAGGED=any(cell[1:3] != [sources, destinations] for cell in cells),
        BLOCK=block,
        num_warps=_WARPS,
    )


def _padded(addresses: Sequence[int], width: int) -> list[int]:
    return [*addresses, *[addresses[0]] * (width - len(addresses))]
