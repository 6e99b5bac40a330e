"""Wait until torch's CPU threads run freely.

New threads can sit on one core for a second, and another library's can still be spinning on the
rest. Until that passes, every parallel call takes a scheduler tick: 8 ms instead of 30 µs.
"""

import time

import torch

_STALL_SECONDS = 1e-3
_PATIENCE_SECONDS = 1.5
_CALM_CALLS = 20
_GRAIN = 1 << 15  # torch gives a thread no fewer elements
_hopeless = False  # on a host that is simply busy, do not wait again


def settle(cores: int, timeout: float) -> None:
    global _hopeless
    if _hopeless or torch.get_num_threads() > cores:
        return
    work, calm = torch.zeros(_GRAIN * torch.get_num_threads()), 0
    deadline = time.monotonic() + min(_PATIENCE_SECONDS, timeout / 4)
    while calm < _CALM_CALLS and not _hopeless:
        start = time.monotonic()
        work.add_(1)
        calm = calm + 1 if time.monotonic() - start < _STALL_SECONDS else 0
        _hopeless = start > deadline
