"""Run schedules on CPU tensors, as `executor=mapped` does, a piece at a time in shared memory."""

import ctypes
import os
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache

import numpy as np
import psutil
import torch
import torch.distributed as dist

from runner.backend import works
from runner.backend.library import OnLibrary
from runner.backend.transfers import Run
from runner.harness.worker.shared import Cell, Counters, Gather, share
from runner.operations.collectives.execution import Computation, mapped
from runner.schedules import in_place, same_bits
from runner.schedules.lowering import lower
from runner.schedules.verifier import ScheduleError, Verified

ARENA_BYTES = 8 << 20
_LEAST_PIECE_BYTES, _LARGEST_PIECE_BYTES = 64, 2 << 20
_PREPARED_PIECES = 256
_YIELD_SECONDS = 0.002
_LONGEST_SLEEP = 0.001
_WATCH_SECONDS = 0.05
# Beside its counter, each rank shows whether it has failed, and what its last two pieces were.
_FAILED, _PIECES = 1, 2
_SIGNATURE_BITS = 24


@lru_cache(maxsize=1024)
def piece_bytes(schedule: Verified) -> int:
    """Return the bytes of each block that the arena has room for at once, or 0."""
    nbytes = _LARGEST_PIECE_BYTES
    while nbytes >= _LEAST_PIECE_BYTES:
        # Half is enough for any shorter piece, whose chunks may be padded differently.
        if max(lower(schedule, nbytes, itemsize=1).extents) <= ARENA_BYTES // 2:
            return nbytes
        nbytes //= 2
    return 0


@lru_cache(maxsize=1024)
def _in_one_buffer(schedule: Verified) -> Verified:
    """Return the in-place schedule if there is one, since it touches half the memory."""
    if schedule.collective.has_in_place and not same_bits.repeats_a_sum(schedule):
        with suppress(ScheduleError):
            return in_place.rewritten(schedule)
    return schedule


class _WatchedCounters(Counters):
    """Counters whose waits end if a rank dies, fails, is late or makes another call."""

    def __init__(self, rank: int, gather: Gather, timeout: Callable[[], float]) -> None:
        super().__init__(rank, gather)
        self._timeout = timeout
        self._processes = [psutil.Process(pid) for pid in gather(os.getpid())]
        self._pieces = 0
        self._late_since: float | None = None

    def begin(self, signature: int) -> None:
        self._pieces += 1
        self._late_since = None
        # The count may wrap, since it only tells a piece from those shortly before and after it.
        shown = self._pieces % (1 << 32) << _SIGNATURE_BITS | signature
        self.own[_PIECES + self._pieces % 2] = shown

    def require_the_same_piece(self) -> None:
        index = _PIECES + self._pieces % 2
        own = self.own[index]
        for rank, cell in enumerate(self.cells):
            if 0 < cell[index] ^ own < 1 << _SIGNATURE_BITS:
                raise dist.DistBackendError(
                    f"busbench: rank {rank} called another collective, size or dtype"
                )

    def _wait_idly(self, cell: Cell, value: int) -> None:
        start = time.monotonic()
        self._late_since = self._late_since or start
        watch_from = start + _WATCH_SECONDS
        while cell[0] < value:
            now = time.monotonic()
            if now - start < _YIELD_SECONDS:
                os.sched_yield()
                continue
            time.sleep(min((now - start) / 16, _LONGEST_SLEEP))
            if now > watch_from:
                watch_from = now + _WATCH_SECONDS
                self.require_the_same_piece()
                trouble = self._trouble(cell, waited=watch_from - self._late_since)
                if trouble and cell[0] < value:  # it may have done its part just before it ended
                    raise dist.DistBackendError(f"busbench: {trouble}")

    def _trouble(self, awaited: Cell, waited: float) -> str | None:
        rank = next(rank for rank, cell in enumerate(self.cells) if cell is awaited)
        if awaited[_FAILED]:
            return f"rank {rank} has given up this group's collectives"
        try:
            has_ended = self._processes[rank].status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            has_ended = True
        if has_ended:
            return f"rank {rank} has ended without its part of a collective"
        if waited > self._timeout():
            return f"rank {rank} did not do its part of a collective within {self._timeout():g} s"
        return None


class OnCpu:
    device = torch.device("cpu")

    def __init__(self, group: OnLibrary) -> None:
        self._rank = group.rank()
        with torch.inference_mode(False):
            segments = share(ARENA_BYTES, group.from_everyone)
            self._arenas = [torch.frombuffer(each, dtype=torch.uint8) for each in segments]
        self._counters = _WatchedCounters(self._rank, group.from_everyone, group.timeout)
        self._piece = lru_cache(_PREPARED_PIECES)(self._prepare_piece)
        self._thread = ThreadPoolExecutor(1, "busbench")
        self._has_queued = False
        self._one_at_a_time = threading.RLock()
        self._failure: BaseException | None = None

    def prepare(
        self, schedule: Verified, dtype: torch.dtype, reduce_op: str, block_bytes: int
    ) -> Run:
        most = piece_bytes(schedule)
        schedule = _in_one_buffer(schedule)
        if not schedule.collective.reduces:
            dtype = torch.uint8

        def run(given: int, result: int) -> None:
            for start in range(0, block_bytes, most):
                piece = self._piece(schedule, dtype, reduce_op, min(most, block_bytes - start))
                piece(given + start, result + start, block_bytes)

        return run

    @torch.inference_mode(False)  # the views outlive the caller's mode
    def _prepare_piece(
        self, schedule: Verified, dtype: torch.dtype, reduce_op: str, nbytes: int
    ) -> Callable[[int, int, int], None]:
        itemsize = dtype.itemsize
        lowered = lower(schedule, nbytes // itemsize, itemsize)
        arenas = {rank: arena.view(dtype) for rank, arena in enumerate(self._arenas)}
        work = Computation(schedule, lowered, dtype, reduce_op)
        counters = self._counters
        steps = mapped.stepper(work, self._rank, arenas, counters, threads=1)
        base = self._arenas[self._rank].data_ptr()
        inputs, outputs = (
            range(base + part.start * itemsize, base + part.stop * itemsize, nbytes)
            for part in (lowered.inputs[self._rank], lowered.outputs[self._rank])
        )
        what = f"{schedule.collective.name} {schedule.root} {dtype} {reduce_op} {nbytes}"
        signature = zlib.crc32(what.encode()) % (1 << _SIGNATURE_BITS)

        def piece(given: int, result: int, pitch: int) -> None:
            counters.begin(signature)
            for number, address in enumerate(inputs):
                ctypes.memmove(address, given + number * pitch, nbytes)
            steps()
            counters.require_the_same_piece()
            for number, address in enumerate(outputs):
                ctypes.memmove(result + number * pitch, address, nbytes)

        return piece

    def now(self, task: Callable[[], None]) -> None:
        if self._has_queued:
            self._has_queued = False
            self._thread.submit(int).result()  # waits for the earlier calls
        self._run(task)

    def later(
        self, task: Callable[[], None], tensors: Sequence[torch.Tensor], results: works.Tensors
    ) -> dist.Work:
        self._has_queued = True
        return works.OnThread(self._thread.submit(self._run, task), results)

    def _run(self, task: Callable[[], None]) -> None:
        with self._one_at_a_time:
            if self._failure:
                raise dist.DistBackendError(
                    f"busbench: an earlier collective of this group failed: {self._failure!r}"
                )
            try:
                with np.errstate(all="ignore"):
                    task()
            except BaseException as error:  # the ranks are out of step from here on
                self._failure = error
                self._counters.own[_FAILED] = 1
                raise

    def close(self) -> None:
        self._thread.shutdown()
        self._piece.cache_clear()
