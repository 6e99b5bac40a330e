"""Copies that keep links busy for as long as another is measured."""

import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from runner.gpu.program import Call

LEAST_BYTES = 128 << 20  # large, so that the link rarely idles and the GIL is rarely taken

_LEAD = 8  # copies that a load may make during one timed call, which is no larger than they are


@contextmanager
def running(loads: Sequence[Call], timed: Call, blocking: bool) -> Iterator[Call]:
    """Repeat each load in a thread of its own, and yield the call to time. Errors come at the end.

    Each must wait for its end. A copy engine stays with one stream for as long as that has work
    queued, so a load that queued ahead would starve every other copy on its engine for ever.

    `blocking` copies hold a lock of the driver's that is not fair: two loads can pass it between
    them for ever, while the timed copy or its check waits. So they get only a limited lead.
    """
    changed, done = threading.Condition(), threading.Event()
    lead = _LEAD if blocking else math.inf
    left = [lead] * len(loads)

    def repeat(number: int) -> None:
        while True:
            with changed:
                changed.wait_for(lambda: left[number] or done.is_set())
                left[number] -= 1
            if done.is_set():
                return
            loads[number]()

    def renewing() -> None:
        with changed:
            left[:] = [lead] * len(loads)
            changed.notify_all()
        timed()

    for load in loads:  # compile and load kernels before anything is timed
        load()
    with ThreadPoolExecutor(len(loads)) as pool:
        futures = [pool.submit(repeat, number) for number in range(len(loads))]
        try:
            yield renewing if blocking else timed
        finally:
            with changed:
                done.set()
                changed.notify_all()
    for future in futures:
        future.result()
