"""The computation of `overlap=matmul`: matrix products that run while the caller goes on."""

import time
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor

import torch

from runner.harness.context import CPU, Context
from runner.model.point import Point

# A product takes milliseconds on either, so that queueing it costs the operation next to nothing.
_ON_GPUS, _ON_THE_CPU = (8192, torch.float16), (512, torch.float32)
_PERIODS = 127, 61  # of the rows and the columns; primes, so that no tile repeats another


class Products(ABC):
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
        context.streams.synchronize()

    @abstractmethod
    def start(self, count: int) -> None: ...

    @abstractmethod
    def finish(self) -> float:
        """Wait for what `start` began. Returns its seconds on the slowest device."""

    def poison(self) -> None:
        for _, _, product in self._operands:
            product.fill_(torch.nan)

    def check(self) -> int:
        wrong = 0
        for _, _, product in self._operands:
            expected = self._expected.to(product)[self._rows][:, self._columns]
            wrong += int((product != expected).count_nonzero())
        return wrong


class _InAThread(Products):
    def __init__(self, point: Point, context: Context) -> None:
        super().__init__(point, context)
        self._thread = context.cleanup.enter_context(ThreadPoolExecutor(1))

    def start(self, count: int) -> None:
        self._running = self._thread.submit(self._multiply, count, time.perf_counter())

    def finish(self) -> float:
        return self._running.result()

    def _multiply(self, count: int, start: float) -> float:
        ((left, right, product),) = self._operands
        for _ in range(count):
            torch.mm(left, right, out=product)
        return time.perf_counter() - start


class _OnStreams(Products):
    def __init__(self, point: Point, context: Context) -> None:
        super().__init__(point, context)
        self._streams = [context.streams.take(left.device) for left, _, _ in self._operands]
        self._events = [
            [torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in self._streams
        ]

    def start(self, count: int) -> None:
        each = zip(self._operands, self._streams, self._events, strict=True)
        for (left, right, product), stream, (start, end) in each:
            with torch.cuda.stream(stream):
                start.record()
                for _ in range(count):
                    torch.mm(left, right, out=product)
                end.record()

    def finish(self) -> float:
        for _, end in self._events:
            end.synchronize()
        return float(max(start.elapsed_time(end) for start, end in self._events)) / 1e3


def products(point: Point, context: Context) -> Products:
    return (_InAThread if point.placement == "cpu" else _OnStreams)(point, context)
