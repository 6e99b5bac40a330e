"""The kernel's tables for a job, and the place of each table's flags and messages in a mailbox.

A table serves all dtypes, and all chunks up to its capacity, which is a power of two. So a schedule
has few tables, whatever sizes a job calls it with. They all share one arena for scratch slots.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import torch
import triton

from runner.gpu.kernels import tensors
from runner.operations.collectives.execution import Computation
from runner.operations.collectives.execution.grid import (
    LL_UNIT_BYTES,
    OPERANDS,
    SIMPLE_UNIT_BYTES,
    Grid,
)
from runner.operations.collectives.execution.tables import Tables
from runner.schedules import channels, private, routines, same_bits
from runner.schedules.lowering import Place, lower, padded
from runner.schedules.verifier import Verified

ARENA_BYTES = 32 << 20
LEAST_CHUNK_BYTES = 256
_MESSAGE_BYTES = 256 << 10  # the most that a table of LL may take of the mailbox
_WARP = 32
_LONG_STEPS = 4  # Simple's fences in that many steps cost as much as another tile of LL
_LEAST_WARPS, _MOST_WARPS = 4, 8
_LOADS = 32  # that a thread has in flight


@lru_cache(maxsize=1024)
def largest_chunk_bytes(schedule: Verified) -> int:
    """Return the largest chunk for which the arena holds the scratch slots, or 0."""
    steps = private.rewritten(schedule, by_messages=False).operations
    slots = {slot for step in steps for op in step for slot in op.destinations}
    of_ranks = Counter(slot.rank for slot in slots if slot.buffer == "scratch")
    most = ARENA_BYTES // triton.next_power_of_2(max(schedule.chunks, *of_ranks.values(), 1))
    return int(most) if most >= LEAST_CHUNK_BYTES else 0


class JobTables(Tables[Computation]):
    """A schedule for chunks of up to `capacity` bytes, with inputs and outputs in tensors."""

    def __init__(self, schedule: Verified, capacity: int, programs: int, low_latency: bool) -> None:
        self._capacity = capacity
        self._in_order = same_bits.repeats_a_sum(schedule)
        rewritten = private.rewritten(schedule, by_messages=low_latency)
        lowered = lower(rewritten, capacity * schedule.chunks, itemsize=1, merge=False)
        work = Computation(rewritten, lowered, torch.uint8, "avg")  # only avg reads the divisors
        choose = _low_latency_grid if low_latency else _simple_grid
        launches = [[rank] for rank in range(schedule.ranks)]
        super().__init__(work, choose(lowered.steps, capacity, programs), launches)

    def _routines_of(self, steps: channels.Steps) -> dict[int, routines.Routine]:
        if self.grid.low_latency:
            by_rank = routines.low_latency(steps, self._in_order)
        else:
            by_rank = super()._routines_of(steps)
            for routine in by_rank.values():
                routines.pair_copies(routine, OPERANDS)
        # The next kernel is invited only once all ranks' programs are running. Any sooner, it could
        # fill the GPU and shut out a kernel that a late rank needs in order to come.
        routines.mark_meetings(by_rank)
        return by_rank

    def _cell(self, place: Place, arenas: Sequence[int]) -> int:
        lowered = self.work.lowered
        given, result = lowered.inputs[place.rank], lowered.outputs[place.rank]
        for mark, part in ((tensors.GIVEN, given), (tensors.RESULT, result)):
            if part.start <= place.start < part.stop:
                number = (place.start - part.start) // self._capacity
                return tensors.cell(mark, *divmod(number, self.work.schedule.chunks))
        return arenas[place.rank] + place.start - padded(result.stop, itemsize=1)


def _low_latency_grid(steps: channels.Steps, capacity: int, programs: int) -> Grid:
    parts = len(channels.split(steps, programs))
    stripes = 1 << (programs // parts).bit_length() - 1
    is_wide = len(steps) >= _LONG_STEPS and capacity > stripes * _WARP * LL_UNIT_BYTES
    units = 2 * _WARP if is_wide else _WARP
    tiles = capacity // (units * LL_UNIT_BYTES)
    return Grid(
        low_latency=True,
        warps=1,
        unit_bytes=LL_UNIT_BYTES,
        units=units,
        tiles=tiles,
        stripes=min(stripes, tiles),
        channels=parts,
        room=programs,
    )


def _simple_grid(steps: channels.Steps, capacity: int, programs: int) -> Grid:
    """Each program takes a stripe of all chunks, so that all are busy in every step."""
    reads = max(len(move.sources) for moves in steps for move in moves)
    for moves in steps:  # a rank's copies in one step share a row
        reads = max(reads, *Counter(m.rank for m in moves if len(m.sources) == 1).values(), 1)
    units_each = min(_LOADS // triton.next_power_of_2(min(reads, OPERANDS)), 8)
    wanted = triton.next_power_of_2(triton.cdiv(capacity, programs * SIMPLE_UNIT_BYTES))
    units = min(max(wanted, _LEAST_WARPS * _WARP), _MOST_WARPS * _WARP * units_each)
    tiles = triton.cdiv(capacity, units * SIMPLE_UNIT_BYTES)
    return Grid(
        low_latency=False,
        warps=min(units // _WARP, _MOST_WARPS),
        unit_bytes=SIMPLE_UNIT_BYTES,
        units=units,
        tiles=tiles,
        stripes=min(programs, tiles),
        channels=1,
        room=programs,
    )


class Shelf:
    """Every table that a group may need. Each has its own part of the mailbox, from the start.

    So ranks agree on those parts even if they first use the tables in different orders.
    """

    def __init__(self, schedules: Sequence[Verified], programs: int) -> None:
        self.mailbox_bytes = 0
        self._programs = programs
        self._parts: dict[tuple[Verified, int], slice] = {}
        self._low_latency: dict[tuple[Verified, int], JobTables] = {}
        for schedule in schedules:
            # In Simple, a program has a flag for each peer, and there are no messages.
            flag_bytes = programs * 8 * triton.next_power_of_2(max(schedule.ranks, 4))
            most_tiles = max(1, len(schedule.steps) // _LONG_STEPS)  # for a program of LL
            suits_low_latency = True
            capacity = LEAST_CHUNK_BYTES
            while capacity <= largest_chunk_bytes(schedule):
                nbytes = flag_bytes
                if suits_low_latency:
                    tables = JobTables(schedule, capacity, programs, low_latency=True)
                    is_quick = tables.grid.tiles <= tables.grid.stripes * most_tiles
                    suits_low_latency = is_quick and max(tables.mailbox_bytes) <= _MESSAGE_BYTES
                if suits_low_latency:
                    self._low_latency[schedule, capacity] = tables
                    nbytes = max(tables.mailbox_bytes)
                start = self.mailbox_bytes
                self.mailbox_bytes += padded(nbytes, itemsize=1)
                self._parts[schedule, capacity] = slice(start, self.mailbox_bytes)
                capacity *= 2

    def take(self, schedule: Verified, capacity: int) -> tuple[JobTables, slice]:
        """Return a table with its bytes of the mailbox."""
        tables = self._low_latency.get((schedule, capacity))
        tables = tables or JobTables(schedule, capacity, self._programs, low_latency=False)
        part = self._parts[schedule, capacity]
        assert max(tables.mailbox_bytes) <= part.stop - part.start
        return tables, part
