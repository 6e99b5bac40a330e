"""Choose the protocol and the grid of the kernel that runs a whole schedule.

A rank has a program for each stripe of each channel. The rules were tuned on an H100 and an H200.
"""

from collections import Counter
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
LL_UNIT_BYTES, SIMPLE_UNIT_BYTES = 8, 16
_SIMPLE_WARPS = 4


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
    room: int  # the programs of a rank that may be resident at once
    claims: bool = False  # programs should claim tiles in turn, if the schedule lets them

    @property
    def columns(self) -> dict[str, str]:
        return {"protocol": "LL" if self.low_latency else "Simple"}


@dataclass(frozen=True)
class _Share:
    """What a rank may take of its GPU."""

    cores: int
    ranks: int  # on the GPU
    warp: int  # threads
    sms: int | None

    def programs(self, warps: int) -> int:
        """A program runs on one multiprocessor, so `sms` programs never take more than `sms`."""
        per_core = _THREADS_PER_CORE // (warps * self.warp)
        fitting = self.cores * per_core // self.ranks
        return min(fitting, self.sms or fitting)

    def preferred(self, warps: int) -> int:
        """Without a limit, half the room is left for the next call's programs to start in."""
        return self.programs(warps) if self.sms else max(1, self.programs(warps) // 2)


@dataclass(frozen=True)
class _Shape:
    """What the choice depends on in a lowered schedule."""

    steps: int
    longest: int  # the bytes of the longest move
    moved: int  # the bytes that go between ranks
    sources: int  # the most in a row of the table
    destinations: int
    side_by_side: int  # the moves that the busiest rank has in an average step
    pushes: bool
    rereads: bool


def grid_of(work: Work, cores: int, ranks_on_a_gpu: int, warp: int = 32) -> Grid:
    share = _Share(cores=cores, ranks=ranks_on_a_gpu, warp=warp, sms=work.point.sms)
    if not share.programs(_SIMPLE_WARPS):
        raise Unsupported(
            f"the GPU cannot hold {ranks_on_a_gpu} ranks at once; use launch=per_step"
        )
    shape = _shape_of(work)
    if _suits_low_latency(shape, share, work.point.ranks):
        return _low_latency(shape, share)
    return _simple(shape, share, work.dtype.itemsize)


def _shape_of(work: Work) -> _Shape:
    assert work.point.schedule
    itemsize = work.dtype.itemsize
    steps = work.lowered.steps
    moves = [move for step in steps for move in step]
    busiest = [max(Counter(move.rank for move in step).values()) for step in steps if step]
    return _Shape(
        steps=len(steps),
        longest=max(move.length for move in moves) * itemsize,
        moved=sum(move.length * _hops(move) for move in moves) * itemsize,
        sources=min(max(len(move.sources) for move in moves), OPERANDS),
        destinations=min(max(len(move.destinations) for move in moves), OPERANDS),
        side_by_side=round(sum(busiest) / len(busiest)),
        pushes=work.point.schedule.pushes,
        rereads=work.point.schedule.rereads,
    )


def _suits_low_latency(shape: _Shape, share: _Share, ranks: int) -> bool:
    step_bytes = LL_STEP_BYTES * ranks
    if share.ranks == ranks:
        # No link is crossed, and all ranks' messages go through one L2 cache. There, Simple wins
        # much sooner if it needs no fence.
        needs_a_fence = shape.pushes or shape.steps > 1
        step_bytes = LL_STEP_BYTES * (8 if needs_a_fence else 1)
    # A large move within one rank crosses no link, so its length needs a limit of its own.
    if shape.moved > step_bytes * shape.steps or shape.longest > 16 * LL_STEP_BYTES:
        return False
    tiles = _divided_up(shape.longest, share.warp * LL_UNIT_BYTES)
    return not share.sms or tiles * shape.side_by_side <= share.sms


def _low_latency(shape: _Shape, share: _Share) -> Grid:
    """Give each tile a stripe, and let channels take the programs that are left.

    The kernel needs a program to be one warp here, since its threads must agree on each poll.
    """
    room, preferred = share.programs(warps=1), share.preferred(warps=1)
    units = share.warp
    if shape.sources <= 2 and shape.longest > preferred * units * LL_UNIT_BYTES:
        units *= 2
    tiles = _divided_up(shape.longest, units * LL_UNIT_BYTES)
    stripes = min(tiles, room)
    return Grid(
        low_latency=True,
        warps=1,
        unit_bytes=LL_UNIT_BYTES,
        units=units,
        tiles=tiles,
        stripes=stripes,
        channels=max(1, min(preferred // stripes, _CHANNELS)),
        room=room,
    )


def _simple(shape: _Shape, share: _Share, itemsize: int) -> Grid:
    """Give each of a rank's moves in a step a channel, and let stripes take the programs left."""
    channels = min(shape.side_by_side, _CHANNELS, share.programs(_SIMPLE_WARPS))
    warps, units_each = _program_size(shape, share, channels, itemsize)
    units = warps * share.warp * units_each
    tiles = _divided_up(shape.longest, units * SIMPLE_UNIT_BYTES)
    room = share.programs(warps)
    most_stripes = max(1, share.preferred(warps) // channels)
    # Starting early is worth a second tile for each program, unless a tile has several steps.
    if tiles > most_stripes * (2 if shape.steps == 1 else 1):
        most_stripes = room // channels
    tiles_each = _divided_up(tiles, most_stripes)
    return Grid(
        low_latency=False,
        warps=warps,
        unit_bytes=SIMPLE_UNIT_BYTES,
        units=units,
        tiles=tiles,
        stripes=_divided_up(tiles, tiles_each),
        channels=channels,
        room=room,
        claims=tiles_each >= 4 and _claims_pay(shape, share),
    )


def _program_size(shape: _Shape, share: _Share, channels: int, itemsize: int) -> tuple[int, int]:
    """Return a program's warps, and the units of a tile that each of its threads moves.

    Both start small and double, until a tile for each program is enough or they can grow no more.
    """
    most_units = min(_LOADS >> (shape.sources - 1).bit_length(), 8)
    if itemsize == 1:  # a running total of bytes takes four times their registers
        most_units //= 2
    warps, units_each = _SIMPLE_WARPS, 1

    def needs_more_than(programs: int) -> bool:
        tile_bytes = warps * share.warp * units_each * SIMPLE_UNIT_BYTES
        return _divided_up(shape.longest, tile_bytes) > max(1, programs // channels)

    if share.sms:  # a program may fill its multiprocessor, as one of NCCL's blocks does
        while needs_more_than(share.sms) and share.programs(2 * warps) == share.sms:
            warps *= 2
    else:  # each program costs a start, flags and a fence
        while needs_more_than(share.programs(warps) // 8) and units_each < min(4, most_units):
            units_each *= 2
    while needs_more_than(share.preferred(warps)) and units_each < most_units:
        units_each *= 2
    return warps, units_each


def _claims_pay(shape: _Shape, share: _Share) -> bool:
    """Claimed tiles stay close together in memory, and the faster multiprocessors take more."""
    if shape.rereads and shape.sources > 1:
        return False  # ranks would drift apart, and miss each other's reads in the L2 cache
    if share.sms:
        # A program that is alone on its multiprocessor leaves it idle during a claim. That pays
        # only for a long tile, and where the memory sets the pace.
        return shape.destinations > 4 and share.sms * share.ranks > share.cores / 3
    return True


def _hops(move: Move) -> int:
    return sum(place.rank != move.rank for place in (*move.sources, *move.destinations))


def _divided_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
