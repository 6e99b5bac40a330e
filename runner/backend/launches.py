"""Launch the executors' kernel on a job's own tensors."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
import triton

from runner.backend.job_tables import LEAST_CHUNK_BYTES, JobTables, Shelf, largest_chunk_bytes
from runner.gpu.kernels import schedule as kernel
from runner.gpu.kernels import signals, tensors
from runner.operations.collectives.execution.grid import REGISTERS
from runner.schedules.lowering import padded
from runner.schedules.verifier import Verified

_SHARE_OF_THE_TIMEOUT = 0.9  # that a kernel waits; its error then takes a while to reach the host
# With up to this many units for each warp, two calls' programs can share a multiprocessor.
_SMALL_TILE = 64

Launch = Callable[[int, int, int], None]  # takes the input's address, the output's, and a stream
Start = Callable[[int, Sequence[int]], object]  # takes a stream, and the arguments that vary


@dataclass(frozen=True)
class Memory:
    """A rank's own mailbox, and every rank's addresses."""

    mailbox: torch.Tensor
    mailboxes: Sequence[int]
    arenas: Sequence[int]
    upload: Callable[[torch.Tensor], torch.Tensor]  # returns a lasting copy on the device


@dataclass(frozen=True)
class _Loaded:
    tables: JobTables
    table: torch.Tensor
    flags: torch.Tensor
    state: torch.Tensor


class Launches:
    def __init__(
        self,
        rank: int,
        memory: Memory,
        shelf: Shelf,
        timeout: Callable[[], float],
        setting_up: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """Tables and kernels are loaded within `setting_up`, which must end once they are there."""
        self._timeout = timeout
        self._rank = rank
        self._memory = memory
        self._shelf = shelf
        self._setting_up = setting_up
        self._device = memory.mailbox.device
        self._loaded: dict[tuple[Verified, int], _Loaded] = {}
        self._kernels: dict[tuple[object, ...], Start] = {}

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
        capacity = max(triton.next_power_of_2(stride), LEAST_CHUNK_BYTES)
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
            patience = int(self._timeout() * _SHARE_OF_THE_TIMEOUT * per_second)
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
        tables, part = self._shelf.take(schedule, capacity)
        memory = self._memory
        mailboxes = [address + part.start for address in memory.mailboxes]
        table = torch.from_numpy(tables.table(self._rank, memory.arenas, mailboxes))
        state = table.new_zeros(len(table) * tables.grid.stripes, kernel.STATE.value)
        with self._setting_up():
            flags = memory.mailbox[part].view(torch.int64)
            return _Loaded(tables, memory.upload(table), flags, memory.upload(state))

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
        if grain == 16 and grid.units <= _SMALL_TILE * grid.warps:
            options["maxnreg"] = REGISTERS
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
