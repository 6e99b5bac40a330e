"""Launch the executors' kernel on a job's own tensors.

A table serves all sizes up to a power of two, and all dtypes, so a schedule has few of them. They
share one arena for their scratch slots. Each has flags and messages of its own in the mailbox.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import triton

from runner.gpu.kernels import schedule as kernel
from runner.gpu.kernels import signals, tensors
from runner.operations.collectives.execution import Computation
from runner.operations.collectives.execution.grid import OPERANDS, REGISTERS, Grid
from runner.operations.collectives.execution.tables import Tables
from runner.schedules import channels, private, routines, same_bits
from runner.schedules.lowering import Place, lower, padded
from runner.schedules.verifier import Verified

ARENA_BYTES = 32 << 20
MESSAGE_BYTES = 8 << 20  # once LL's messages have filled this, further tables use Simple
_LEAST_CHUNK_BYTES = 256
_CAPACITIES = (ARENA_BYTES // _LEAST_CHUNK_BYTES).bit_length()
_SHARE_OF_THE_TIMEOUT = 0.9  # that a kernel waits; its error then takes a while to reach the host
_WARP = 32
_LL_UNIT_BYTES, _SIMPLE_UNIT_BYTES = 8, 16
_LONG_STEPS = 4  # Simple's fences in that many steps cost as much as another tile of LL
_LEAST_WARPS, _MOST_WARPS = 4, 8
_LOADS = 32  # that a thread has in flight

Launch = Callable[[int, int, int], None]  # takes the input's address, the output's, and a stream
Start = Callable[[int, Sequence[int]], object]  # takes a stream, and the arguments that vary


@lru_cache(maxsize=1024)
def largest_chunk_bytes(schedule: Verified) -> int:
    """Return the largest chunk for which the arena holds the scratch slots, or 0."""
    steps = private.rewritten(schedule, by_messages=False).operations
    slots = {slot for step in steps for op in step for slot in op.destinations}
    of_ranks = Counter(slot.rank for slot in slots if slot.buffer == "scratch")
    most = ARENA_BYTES // triton.next_power_of_2(max(schedule.chunks, *of_ranks.values(), 1))
    return int(most) if most >= _LEAST_CHUNK_BYTES else 0


def mailbox_bytes(schedules: int, ranks: int, programs: int) -> int:
    """Return room for LL's messages, and for the flags of every table that may ever be made."""
    flags = padded(programs * max(4, triton.next_power_of_2(ranks)) * 8, itemsize=1)
    return MESSAGE_BYTES + schedules * _CAPACITIES * flags


class _Tables(Tables[Computation]):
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
    is_wide = len(steps) >= _LONG_STEPS and capacity > stripes * _WARP * _LL_UNIT_BYTES
    units = 2 * _WARP if is_wide else _WARP
    tiles = capacity // (units * _LL_UNIT_BYTES)
    return Grid(
        low_latency=True,
        warps=1,
        unit_bytes=_LL_UNIT_BYTES,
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
    wanted = triton.next_power_of_2(triton.cdiv(capacity, programs * _SIMPLE_UNIT_BYTES))
    units = min(max(wanted, _LEAST_WARPS * _WARP), _MOST_WARPS * _WARP * units_each)
    tiles = triton.cdiv(capacity, units * _SIMPLE_UNIT_BYTES)
    return Grid(
        low_latency=False,
        warps=min(units // _WARP, _MOST_WARPS),
        unit_bytes=_SIMPLE_UNIT_BYTES,
        units=units,
        tiles=tiles,
        stripes=min(programs, tiles),
        channels=1,
        room=programs,
    )


def _suits_low_latency(schedule: Verified, capacity: int, programs: int) -> bool:
    most_tiles = max(1, len(schedule.steps) // _LONG_STEPS)  # for each program
    if capacity > programs * most_tiles * 2 * _WARP * _LL_UNIT_BYTES:
        return False
    steps = lower(schedule, capacity * schedule.chunks, itemsize=1, merge=False).steps
    grid = _low_latency_grid(steps, capacity, programs)
    return grid.tiles <= grid.stripes * most_tiles


@dataclass(frozen=True)
class Memory:
    """A rank's own mailbox, and every rank's addresses."""

    mailbox: torch.Tensor
    mailboxes: Sequence[int]
    arenas: Sequence[int]


@dataclass(frozen=True)
class _Loaded:
    tables: _Tables
    table: torch.Tensor
    flags: torch.Tensor
    state: torch.Tensor


class Launches:
    """All ranks make their calls in one order, and so give a table the same mailbox offset."""

    def __init__(
        self,
        rank: int,
        memory: Memory,
        programs: int,
        timeout: float,
        setting_up: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """Tables and kernels are loaded within `setting_up`, which must end once they are there."""
        self.timeout = timeout
        self._rank = rank
        self._memory = memory
        self._programs = programs
        self._setting_up = setting_up
        self._device = memory.mailbox.device
        self._loaded: dict[tuple[Verified, int], _Loaded] = {}
        self._kernels: dict[tuple[object, ...], Start] = {}
        self._taken = 0  # bytes of the mailbox
        self._taken_by_messages = 0

    def prepare(
        self, schedule: Verified, dtype: torch.dtype, reduce_op: str, block_bytes: int
    ) -> Launch:
        most = largest_chunk_bytes(schedule) * schedule.chunks
        pitch = block_bytes if schedule.collective.split else 0
        whole, rest = divmod(block_bytes, most)
        if not whole:
            return self._piece(schedule, dtype, reduce_op, pitch, rest)
        full = self._piece(schedule, dtype, reduce_op, pitch, most)
        last = self._piece(schedule, dtype, reduce_op, pitch, rest) if rest else None

        def in_pieces(given: int, result: int, stream: int) -> None:
            for start in range(0, whole * most, most):
                full(given + start, result + start, stream)
            if last:
                last(given + whole * most, result + whole * most, stream)

        return in_pieces

    def _piece(
        self, schedule: Verified, dtype: torch.dtype, reduce_op: str, pitch: int, nbytes: int
    ) -> Launch:
        stride = padded(triton.cdiv(nbytes, schedule.chunks), itemsize=1, alignment=128)
        capacity = max(triton.next_power_of_2(stride), _LEAST_CHUNK_BYTES)
        if (schedule, capacity) not in self._loaded:
            self._loaded[schedule, capacity] = self._load(schedule, capacity)
        loaded = self._loaded[schedule, capacity]
        grid = loaded.tables.grid
        steps = len(loaded.tables.work.lowered.steps)
        span = triton.cdiv(grid.tiles, grid.stripes) * steps + 2
        # LL always sends whole messages, so that no word keeps a stamp until the stamps wrap.
        tiles = (
            grid.tiles if grid.low_latency else triton.cdiv(stride, grid.units * grid.unit_bytes)
        )
        counts = loaded.table.shape[1], tiles, steps, span
        per_second = 1e9 if signals.has_ptx(self._device) else signals.POLLS_PER_SECOND
        by_alignment: dict[int, Start] = {}

        def launch(given: int, result: int, stream: int) -> None:
            patience = int(self.timeout * _SHARE_OF_THE_TIMEOUT * per_second)
            arguments = *counts, patience, 0, given, result, pitch, nbytes, stride
            alignment = (given | result) & 15
            if alignment not in by_alignment:
                grain = tensors.grain(alignment, pitch, nbytes)
                key = schedule, capacity, dtype, reduce_op, grain
                if key not in self._kernels:
                    self._kernels[key] = self._kernel(loaded, arguments, dtype, reduce_op, grain)
                by_alignment[alignment] = self._kernels[key]
            by_alignment[alignment](stream, arguments)

        return launch

    def _load(self, schedule: Verified, capacity: int) -> _Loaded:
        low_latency = _suits_low_latency(schedule, capacity, self._programs)
        tables = _Tables(schedule, capacity, self._programs, low_latency)
        nbytes = padded(max(tables.mailbox_bytes), itemsize=1)
        if low_latency and self._taken_by_messages + nbytes <= MESSAGE_BYTES:
            self._taken_by_messages += nbytes
        elif low_latency:
            tables = _Tables(schedule, capacity, self._programs, low_latency=False)
            nbytes = padded(max(tables.mailbox_bytes), itemsize=1)
        start = self._taken
        self._taken += nbytes
        memory = self._memory
        assert self._taken <= len(memory.mailbox)
        mailboxes = [address + start for address in memory.mailboxes]
        table = torch.from_numpy(tables.table(self._rank, memory.arenas, mailboxes))
        state = table.new_zeros(len(table) * tables.grid.stripes, kernel.STATE.value)
        with self._setting_up():
            flags = memory.mailbox[start : self._taken].view(torch.int64)
            return _Loaded(tables, table.to(self._device), flags, state.to(self._device))

    def _kernel(
        self,
        loaded: _Loaded,
        example: Sequence[int],
        dtype: torch.dtype,
        reduce_op: str,
        grain: int,
    ) -> Start:
        grid = loaded.tables.grid
        memory = loaded.table, loaded.flags, loaded.state
        named = loaded.tables.constants_for(dtype, reduce_op)
        early = signals.starts_early(self._device)
        named |= {"GRAIN": grain, "PTX": signals.has_ptx(self._device), "EARLY": early}
        constants = [named[name] for name in kernel.run.arg_names[len(memory) + len(example) :]]
        # `debug` keeps the assertion that ends a wait.
        options: dict[str, Any] = {"launch_pdl": early, "debug": True, "sanitize_overflow": False}
        if grain == 16 and grid.units <= 2 * _WARP * grid.warps:
            options["maxnreg"] = REGISTERS  # so that the next call's program fits beside this one
        with self._setting_up():  # an empty grid only loads the kernel
            compiled = kernel.run[(0,)](
                *memory, *example, *constants, num_warps=grid.warps, **options
            )
        shape = grid.stripes, len(loaded.table), 1
        if compiled is None:  # in Triton's interpreter
            return lambda _, arguments: kernel.run[shape](*memory, *arguments, *constants)
        # This is how PyTorch's compiler launches, too. The Nones skip the hooks of profilers.
        start = compiled.run
        addresses = [each.data_ptr() for each in memory]
        head = compiled.function, compiled.packed_metadata, None, None, None, *addresses
        return lambda stream, arguments: start(*shape, stream, *head, *arguments, *constants)
