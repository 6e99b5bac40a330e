"""The computation of `overlap=matmul`: matrix products that run while the caller goes on."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from runner.gpu.program import Call, on, run_all
from runner.harness.worker.context import CPU, Context
from runner.model.point import Point

# These are the side and dtype of the matrices. A product then takes milliseconds on a GPU and on
# the CPU, so that queueing it costs the measured operation next to nothing.
_ON_GPUS = (8192, torch.float16)
_ON_THE_CPU = (512, torch.float32)
_PERIODS = 127, 61  # rows and columns repeat after these primes, so that no tile repeats another


class Products:
    """The same product on each device that this worker drives.

    The factors hold -1, 0 and 1, so every sum is exact. Their rows and columns repeat, so the
    right result follows from a small product of integers, which is computed separately.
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
            pairs = zip(self._streams, self._calls, strict=True)
            self._calls = [partial(on, stream, call) for stream, call in pairs]
        self._thread = context.cleanup.enter_context(ThreadPoolExecutor(1))
        if self._streams:  # a new thread starts on GPU 0, where it would make another context
            self._thread.submit(torch.cuda.set_device, devices[0]).result()
        context.streams.synchronize()

    def start(self, count: int) -> None:
        """Start `count` products from a thread, so that the caller's work starts with them."""
        self._running = self._thread.submit(self._multiply, count, time.perf_counter())

    def finish(self) -> float:
        """Wait for the products, and return the seconds that they took on the slowest device."""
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
