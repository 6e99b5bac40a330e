"""A copy of scattered blocks by the GPU's own loads and stores."""

from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl

# A program loads this much before it stores any. A load from the host takes over a microsecond, so
# a multiprocessor's rate is the bytes that it has in flight over that time.
_TILE_BYTES = 64 << 10
_WARPS = 16
_LEAST_ROW_BYTES = 256
_MOST_ROW_BYTES = 4096


@triton.jit(do_not_specialize=["rows", "rows_a_block", "vectors"])
def _scatter(
    source,
    destination,
    reads,
    writes,
    rows,
    rows_a_block,
    vectors,
    ROWS: tl.constexpr,
    WORDS: tl.constexpr,
):
    """Each block is cut into rows of `WORDS`, and a tile has `ROWS` of them, from any blocks.

    A block's length comes in `vectors` of four words, so that the compiler knows its alignment.
    """
    words = vectors.to(tl.int64) * 4
    first = tl.program_id(0) * ROWS
    while first < rows:
        row = first + tl.arange(0, ROWS)[:, None]
        block = row // rows_a_block
        at = (row % rows_a_block).to(tl.int64) * WORDS + tl.arange(0, WORDS)[None, :]
        inside = (row < rows) & (at < words)
        read = tl.load(reads + block, row < rows) * words
        write = tl.load(writes + block, row < rows) * words
        tl.store(destination + write + at, tl.load(source + read + at, inside), inside)
        first += tl.num_programs(0) * ROWS


def launcher(
    source: torch.Tensor,
    destination: torch.Tensor,
    reads: torch.Tensor,
    writes: torch.Tensor,
    block_bytes: int,
    programs: int,
) -> Callable[[], object]:
    """Return a callable that copies block `reads[i]` to block `writes[i]`, on the current stream.

    `block_bytes` must be a multiple of 16.
    """
    row_bytes = min(max(triton.next_power_of_2(block_bytes), _LEAST_ROW_BYTES), _MOST_ROW_BYTES)
    rows_a_block = triton.cdiv(block_bytes, row_bytes)
    rows = len(reads) * rows_a_block
    rows_a_tile = _TILE_BYTES // row_bytes
    grid = (min(programs, triton.cdiv(rows, rows_a_tile)),)
    return partial(
        _scatter[grid],
        source.view(torch.int32),
        destination.view(torch.int32),
        reads,
        writes,
        rows,
        rows_a_block,
        block_bytes // 16,
        ROWS=rows_a_tile,
        WORDS=row_bytes // 4,
        num_warps=_WARPS,
    )
