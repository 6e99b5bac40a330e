"""Copies that keep links busy for as long as another copy is measured."""

import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from runner.gpu.program import Call

# A load may make this many copies during one timed call. The timed copy is no larger than a load's.
_LEAD = 8


@contextmanager
def running(loads: Sequence[Call], timed: Call, blocking: bool) -> Iterator[Call]:
    """Repeat each load in a thread of its own, and yield the call to time.

    Each load must wait until its copy has ended. A copy engine stays with one stream for as long as
    that stream has work queued, so a load that queued ahead would starve every other copy on its
    engine for ever.

    `blocking` copies hold a lock in the driver that is not fair. Two loads can pass the lock
    between them for ever, while the timed copy or its check waits. So such loads may get only a few
    copies ahead of the timed call.

    An error in a load is raised when the block ends.
    """
    changed = threading.Condition()
    done = threading.Event()
    lead = _LEAD if blocking else math.inf
    left = [lead] * len(loads)  # the copies that each load may still make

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
