"""Choose the protocol and the grid of the kernel that runs a whole schedule."""

from dataclasses import dataclass

from runner.model.errors import Unsupported
from runner.operations.collectives.execution import Work
from runner.schedules.lowering import Move

# LL saves each step a fence, and doubles the bytes on a link. That pays while a rank moves no more
# than this in an average step.
LL_STEP_BYTES = 64 << 10
# A table's row has this many operands of each kind. An instruction with more takes several rows.
OPERANDS = 8
# Programs that wait for each other must all be resident. This many threads always fit on a
# multiprocessor, which has 65,536 registers.
_THREADS_PER_CORE = 512
REGISTERS = 65536 // _THREADS_PER_CORE
_LOADS = 16  # with those registers, a thread can have this many 16-byte loads in flight
_CHANNELS = 16


@dataclass(frozen=True)
class Grid:
    """What all launches of a point agree on."""

    low_latency: bool
    warps: int
    unit_bytes: int
    units: int  # in a tile
    tiles: int  # in the longest chunk
    stripes: int
    channels: int  # at most


def grid_of(work: Work, cores: int, ranks_on_a_gpu: int, warp: int = 32) -> Grid:
    """Choose as many stripes as the tiles need and the GPU holds. Channels take the room left."""
    itemsize = work.dtype.itemsize
    steps = work.lowered.steps
    moves = [move for step in steps for move in step]
    moved = sum(move.length * _hops(move) for move in moves) * itemsize
    longest = max(move.length for move in moves) * itemsize
    few_bytes = moved <= LL_STEP_BYTES * len(steps) * work.point.ranks
    # A large move within one rank crosses no link, so its length needs a limit of its own.
    low_latency = few_bytes and longest <= 16 * LL_STEP_BYTES
    sources = min(max(2, *(len(move.sources) for move in moves)), OPERANDS)
    if low_latency:
        warps = 1
        unit_bytes = 8
        units_each = 1  # for each thread
    else:
        warps = 4
        unit_bytes = 16
        units_each = 1 if sources > 2 else 2
    threads = warps * warp
    programs = cores * _THREADS_PER_CORE // (threads * ranks_on_a_gpu)
    if not programs:
        raise Unsupported(
            f"the GPU cannot hold {ranks_on_a_gpu} ranks at once; use launch=per_step"
        )
    if not low_latency and longest > programs * threads * units_each * unit_bytes:
        # A program gets several tiles, so move as many bytes for each fence as registers allow.
        units_each = _LOADS >> (sources - 1).bit_length()
        if itemsize == 1:  # a running total of bytes takes four times their registers
            units_each //= 2
    units = threads * units_each
    tiles = -(-longest // (units * unit_bytes))
    stripes = min(tiles, programs)
    channels = min(programs // stripes, _CHANNELS)
    return Grid(
        low_latency=low_latency,
        warps=warps,
        unit_bytes=unit_bytes,
        units=units,
        tiles=tiles,
        stripes=stripes,
        channels=channels,
    )


def _hops(move: Move) -> int:
    return sum(place.rank != move.rank for place in (*move.sources, *move.destinations))
