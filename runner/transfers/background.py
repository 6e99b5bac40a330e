"""Copies that keep links busy for as long as another is measured."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from runner.gpu.program import Call, Stream

LEAST_BYTES = 64 << 20  # a thread wakes only between copies, so large ones leave the CPU alone


@contextmanager
def running(loads: Sequence[tuple[Call, Stream]]) -> Iterator[None]:
    """Repeat each call, two deep, so that its link never idles. Errors are raised at the end."""
    done = threading.Event()

    def repeat(call: Call, stream: Stream) -> None:
        events = [torch.cuda.Event(blocking=True) for _ in range(2)]
        with torch.cuda.stream(stream):
            while not done.is_set():
                for event in events:
                    event.synchronize()
                    call()
                    event.record(stream)
            stream.synchronize()

    for call, stream in loads:  # compile and load kernels before anything is timed
        call()
        stream.synchronize()
    with ThreadPoolExecutor(len(loads)) as pool:
        futures = [pool.submit(repeat, *load) for load in loads]
        try:
            yield
        finally:
            done.set()
    for future in futures:
        future.result()
