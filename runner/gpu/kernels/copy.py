"""A copy made by the GPU's own loads and stores, from and to any memory it can address."""

from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl


@triton.jit
def _block(source, destination, start, count, BLOCK: tl.constexpr):
    """Copy one block in 16-byte accesses, and then the last few bytes if they lie in this block.

    A mask over single bytes would take so many registers that fewer programs fit on the GPU.
    """
    at, whole = start + tl.arange(0, BLOCK), count // 16 * 16
    tl.store(destination + at, tl.load(source + at, at < whole), at < whole)
    if start + BLOCK > count:
        rest = whole + tl.arange(0, 16)
        tl.store(destination + rest, tl.load(source + rest, rest < count), rest < count)


@triton.jit(do_not_specialize=["count"])
def _one_block_each(source, destination, count: tl.int64, BLOCK: tl.constexpr):
    _block(source, destination, tl.program_id(0).to(tl.int64) * BLOCK, count, BLOCK)


@triton.jit(do_not_specialize=["count"])
def _looping(source, destination, count: tl.int64, BLOCK: tl.constexpr):
    stride = tl.num_programs(0).to(tl.int64) * BLOCK
    start = tl.program_id(0).to(tl.int64) * BLOCK
    while start + BLOCK <= count:
        at = start + tl.arange(0, BLOCK)
        tl.store(destination + at, tl.load(source + at))
        start += stride
    if start < count:
        _block(source, destination, start, count, BLOCK)


def launcher(
    source: torch.Tensor, destination: torch.Tensor, programs: int | None, few: bool = False
) -> Callable[[], object]:
    """Return a callable that copies bytes on the current stream.

    Over a link, give a number of `programs`. A few programs that loop with many bytes in flight
    saturate the link, and leave room for a kernel that copies the other way. Within a GPU, give
    None, since a program for each block is fastest there. Set `few` if `programs` is a limit, so
    that each program has as many bytes in flight as a multiprocessor can.
    """
    if not programs:
        kernel, block, warps = _one_block_each, 2048, 4
    elif few:
        kernel, block, warps = _looping, 65536, 16
    else:
        kernel, block, warps = _looping, 16384, 8
    blocks = triton.cdiv(source.numel(), block)
    grid = (min(blocks, programs or blocks),)
    return partial(kernel[grid], source, destination, source.numel(), BLOCK=block, num_warps=warps)
