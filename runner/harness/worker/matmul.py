"""The computation of `overlap=matmul`: matrix products that run while the caller goes on."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from runner.gpu.program import Call, on, run_all
from runner.harness.worker.context import CPU, Context
from runner.model.point import Point

# A product takes milliseconds on either, so that queueing it costs the operation next to nothing.
_ON_GPUS, _ON_THE_CPU = (8192, torch.float16), (512, torch.float32)
_PERIODS = 127, 61  # of the rows and the columns; primes, so that no tile repeats another


class Products:
    """The same product on each device that this worker drives.

    The factors hold -1, 0 and 1, so every sum is exact. They repeat, so the right result is a small
    matrix of integers that is worked out apart from them.
    """

    def __init__(self, point: Point, context: Context) -> None:
        devices = context.devices(point)
        n, dtype = _ON_THE_CPU if devices == [CPU] else _ON_GPUS
        context.require(dict.fromkeys(devices, 5 * n * n * dtype.itemsize))
        seeded = torch.Generator().manual_seed(0)
        left = torch.randint(-1, 2, (_PERIODS[0], n), generator=seeded)
        right = torch.randint(-1, 2, (n, _PERIODS[1]), generator=seeded)
        self._rows, self._columns = (torch.arange(n) % period for period in _PERIODS)
        self._expected = left @ right
        self._operands = [
            (
                left.to(device, dtype)[self._rows],
                right.to(device, dtype)[:, self._columns].contiguous(),
                torch.empty(n, n, dtype=dtype, device=device),
            )
            for device in devices
        ]
        self._calls: list[Call] = [
            partial(torch.mm, left, right, out=product) for left, right, product in self._operands
        ]
        self._streams = [context.streams.take(device) for device in devices if device != CPU]
        if self._streams:
            self._calls = [
                partial(on, *own) for own in zip(self._streams, self._calls, strict=True)
            ]
        self._thread = context.cleanup.enter_context(ThreadPoolExecutor(1))
        if self._streams:  # a new thread starts on GPU 0, where it would make another context
            self._thread.submit(torch.cuda.set_device, devices[0]).result()
        context.streams.synchronize()

    def start(self, count: int) -> None:
        """A thread queues them, so that the caller's own work starts at the same moment."""
        self._running = self._thread.submit(self._multiply, count, time.perf_counter())

    def finish(self) -> float:
        """Wait for what `start` began. Returns its seconds on the slowest device."""
        return self._running.result()

    def poison(self) -> None:
        for _, _, product in self._operands:
            product.fill_(torch.nan)

    def check(self) -> int:
        wrong = 0
        for _, _, product in self._operands:
            expected = self._expected.to(product)[self._rows][:, self._columns]
            wrong += int((product != expected).count_nonzero())
        return wrong

    def _multiply(self, count: int, start: float) -> float:
        for _ in range(count):
            run_all(self._calls)
        for stream in self._streams:
            stream.synchronize()
        return time.perf_counter() - start
