"""Memory and counters shared by the processes of one machine.

Segments are anonymous files (memfd), opened through /proc. They have no name to leave behind, end
with their last user however it dies, and are not held to a container's small /dev/shm.
"""

import ctypes
import mmap
import os
import platform
import time
from collections.abc import Callable
from typing import Any, Protocol

Gather = Callable[[Any], list[Any]]

_SEGMENT_NAME = "busbench"
_SLOT = 128  # bytes for each counter: no two share a cache line, or a prefetched pair of them
_SPINS = 2000  # some 50 µs
_YIELD_SECONDS = 0.05
_PROCESS_SHARED = 1
STORES_ARE_ORDERED = platform.machine() in ("x86_64", "AMD64", "i686")


def share(nbytes: int, gather: Gather) -> list[mmap.mmap]:
    """Make a segment of `nbytes`, and return every process's segment mapped into this process."""
    descriptor = os.memfd_create(_SEGMENT_NAME)
    try:
        os.ftruncate(descriptor, max(nbytes, 1))
        owners = gather((os.getpid(), descriptor))
        segments = [_map_segment(f"/proc/{pid:d}/fd/{number:d}") for pid, number in owners]
        gather(None)  # wait until every process has opened our segment
        return segments
    finally:
        os.close(descriptor)


def _map_segment(path: str) -> mmap.mmap:
    """Map a peer's segment. The peer gives the path, so refuse a path that leads to a real file."""
    descriptor = os.open(path, os.O_PATH)  # holds on to the file without opening it
    try:
        held = f"/proc/self/fd/{descriptor}"
        if os.readlink(held) != f"/memfd:{_SEGMENT_NAME} (deleted)":
            raise RuntimeError(f"{path} is not a rank's shared memory")
        with open(held, "r+b") as file:
            return mmap.mmap(file.fileno(), 0)
    finally:
        os.close(descriptor)


class Cell(Protocol):
    def __getitem__(self, index: int, /) -> int: ...
    def __setitem__(self, index: int, value: int, /) -> None: ...


class _LockedCell:
    """A counter behind a shared mutex, for processors other than x86.

    Only on x86 does a plain store also publish the stores before it. Elsewhere the mutex does that.
    """

    def __init__(self, segment: mmap.mmap, owner: bool) -> None:
        self._value = memoryview(segment).cast("q")
        self._mutex = ctypes.byref(ctypes.c_char.from_buffer(segment, _SLOT // 2))
        self._libc = ctypes.CDLL(None)
        if owner:
            attributes = (ctypes.c_int64 * 2)()
            self._libc.pthread_mutexattr_init(attributes)
            self._libc.pthread_mutexattr_setpshared(attributes, _PROCESS_SHARED)
            self._libc.pthread_mutex_init(self._mutex, attributes)

    def __getitem__(self, index: int, /) -> int:
        self._libc.pthread_mutex_lock(self._mutex)
        value = self._value[index]
        self._libc.pthread_mutex_unlock(self._mutex)
        return value

    def __setitem__(self, index: int, value: int, /) -> None:
        self._libc.pthread_mutex_lock(self._mutex)
        self._value[index] = value
        self._libc.pthread_mutex_unlock(self._mutex)


class Counters:
    """A counter for each process, `cells[rank][0]`, which only that process raises."""

    def __init__(self, rank: int, gather: Gather) -> None:
        self.cells: list[Cell] = []
        for owner, segment in enumerate(share(_SLOT, gather)):
            if STORES_ARE_ORDERED:
                self.cells.append(memoryview(segment).cast("q"))
            else:
                self.cells.append(_LockedCell(segment, owner=owner == rank))
        self.own = self.cells[rank]
        # With more ranks than cores, spinning would keep the awaited rank off the core.
        cores = set().union(*gather(os.sched_getaffinity(0)))
        self._spins = range(_SPINS if len(self.cells) <= len(cores) else 0)

    def wait(self, cell: Cell, value: int) -> None:
        """Wait until `cell` reaches `value`: first spin, then yield the core, and at last sleep."""
        for _ in self._spins:
            if cell[0] >= value:
                return
        self._wait_idly(cell, value)

    def _wait_idly(self, cell: Cell, value: int) -> None:
        sleep_from = time.monotonic() + _YIELD_SECONDS
        while cell[0] < value:
            if time.monotonic() < sleep_from:
                os.sched_yield()
            else:
                time.sleep(5e-5)

    def barrier(self) -> None:
        turn = self.own[0] = self.own[0] + 1
        for cell in self.cells:
            self.wait(cell, turn)
