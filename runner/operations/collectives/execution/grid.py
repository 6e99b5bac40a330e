"""Choose the protocol and the grid of the kernel that runs a whole schedule."""

from dataclasses import dataclass

from runner.model.errors import Unsupported
from runner.operations.collectives.execution import Work
from runner.schedules.lowering import Move

# LL saves each step a fence, and doubles the bytes on a link. That pays while a rank moves no more
# than this in an average step.
LL_STEP_BYTES = 64 << 10
OPERANDS = 8  # of each kind in a table's row; an instruction with more takes several rows
# Programs that wait for each other must all be resident. This many threads always fit on a
# multiprocessor, which has 65,536 registers.
_THREADS_PER_CORE = 512
REGISTERS = 65536 // _THREADS_PER_CORE
_LOADS = 16  # of 16 bytes, that a thread can have in flight with those registers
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
    """As many stripes as there are tiles or room, and channels in whatever room is left."""
    itemsize, steps = work.dtype.itemsize, work.lowered.steps
    moves = [move for step in steps for move in step]
    moved = sum(move.length * _hops(move) for move in moves) * itemsize
    longest = max(move.length for move in moves) * itemsize
    few_bytes = moved <= LL_STEP_BYTES * len(steps) * work.point.ranks
    low_latency = few_bytes and longest <= 16 * LL_STEP_BYTES  # large moves may all be local
    sources = min(max(2, *(len(move.sources) for move in moves)), OPERANDS)
    warps, unit_bytes, units_each = (1, 8, 1) if low_latency else (4, 16, 1 if sources > 2 else 2)
    threads = warps * warp
    programs = cores * _THREADS_PER_CORE // (threads * ranks_on_a_gpu)
    if not programs:
        raise Unsupported(
            f"the GPU cannot hold {ranks_on_a_gpu} ranks at once; use launch=per_step"
        )
    if not low_latency and longest > programs * threads * units_each * unit_bytes:
        units_each = _LOADS >> (sources - 1).bit_length()  # more bytes for each fence
        units_each >>= itemsize == 1  # a running total of bytes takes four times their registers
    units = threads * units_each
    tiles = -(-longest // (units * unit_bytes))
    stripes = min(tiles, programs)
    channels = min(programs // stripes, _CHANNELS)
    return Grid(low_latency, warps, unit_bytes, units, tiles, stripes, channels)


def _hops(move: Move) -> int:
    return sum(place.rank != move.rank for place in (*move.sources, *move.destinations))
