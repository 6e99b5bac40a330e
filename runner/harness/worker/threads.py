"""Wait until torch's CPU threads run freely.

New threads can sit on one core for a second, and another library's can still be spinning on the
other cores. Until then, every parallel call takes a scheduler tick: 8 ms instead of 30 µs.
"""

import time

import torch

_STALL_SECONDS = 1e-3
_WAIT_SECONDS = 1.5
_FAST_CALLS = 20
_GRAIN = 1 << 15  # torch gives a thread no fewer elements
_host_is_busy = False  # on a host that is simply busy, do not wait again


def settle(cores: int, timeout: float) -> None:
    global _host_is_busy
    if _host_is_busy or torch.get_num_threads() > cores:
        return
    work = torch.zeros(_GRAIN * torch.get_num_threads())
    fast = 0  # counts the fast calls in a row
    deadline = time.monotonic() + min(_WAIT_SECONDS, timeout / 4)
    while fast < _FAST_CALLS and not _host_is_busy:
        start = time.monotonic()
        work.add_(1)
        fast = fast + 1 if time.monotonic() - start < _STALL_SECONDS else 0
        _host_is_busy = start > deadline
