"""Take one file out of Linux's page cache, and see that it is out. Other files' pages stay."""

import ctypes
import mmap
import os
import time
from contextlib import suppress

import numpy as np

from runner.model.errors import Unsupported
from runner.model.units import counted

_TRIES = 5  # pages that the kernel is still reading ahead can be dropped only afterwards
_PAUSE_SECONDS = 0.05
_mincore = ctypes.CDLL(None).mincore
_mincore.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)


def require_eviction(descriptor: int, nbytes: int) -> None:
    """Refuse a file for which an empty page cache would not mean a cold start."""
    os.pread(descriptor, 1, 0)
    if not cached_pages(descriptor, nbytes):
        raise Unsupported("cache=cold: this file system reads past the page cache, or has its own")
    with suppress(OSError):  # a file system that is only read may not offer this
        os.fdatasync(descriptor)  # pages that someone has just written cannot be dropped
    evict(descriptor, nbytes)


def evict(descriptor: int, nbytes: int) -> None:
    """Drop the file's pages. Raise `Unsupported` if any stays."""
    for _ in range(_TRIES):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        if not (left := cached_pages(descriptor, nbytes)):
            return
        time.sleep(_PAUSE_SECONDS)
    raise Unsupported(
        f"cache=cold: {counted(left, 'page')} still in memory; the file must be on a disk (see "
        "TMPDIR), be yours, and be mapped by nobody"
    )


def cached_pages(descriptor: int, nbytes: int) -> int:
    """Count the file's pages in memory. Linux says "all" of a file that is another user's."""
    flags = np.zeros(-(-nbytes // mmap.PAGESIZE), np.uint8)
    try:
        mapped = mmap.mmap(descriptor, nbytes, prot=mmap.PROT_READ)
    except OSError as error:
        raise Unsupported(f"cache=cold: cannot see the file's pages: {error.strerror}") from None
    with mapped:
        address = np.frombuffer(mapped, np.uint8).ctypes.data
        if _mincore(address, nbytes, flags.ctypes.data):
            raise Unsupported("cache=cold: this system does not say which pages are in memory")
    return int(np.count_nonzero(flags & 1))
