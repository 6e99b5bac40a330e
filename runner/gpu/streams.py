"""A worker's CUDA streams, which its points use in turn."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from runner.gpu import runtime


class Streams:
    def __init__(self) -> None:
        self._homes: dict[torch.device, torch.cuda.Stream] = {}
        self._free: dict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)
        self._taken: list[torch.cuda.Stream] = []
        self._concurrent: dict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)

    def home(self, device: torch.device) -> torch.cuda.Stream:
        """Return the device's current stream.

        The first call replaces the default stream, which a graph cannot capture.
        """
        if device not in self._homes:
            self._homes[device] = runtime.new_stream(device)
            with torch.cuda.device(device):
                torch.cuda.set_stream(self._homes[device])
        return self._homes[device]

    def take(self, device: torch.device) -> torch.cuda.Stream:
        """Return a stream that nothing else in this point uses."""
        free = self._free[device]
        stream = free.pop() if free else runtime.new_stream(device)
        self._taken.append(stream)
        return stream

    def concurrent(self, device: torch.device, count: int) -> list[torch.cuda.Stream]:
        """Return streams for kernels that wait for each other, and so need a hardware queue each.

        The driver deals out its queues to new streams in turn, so these streams are made in one go.
        """
        if len(self._concurrent[device]) < count:
            self._concurrent[device] = [runtime.new_stream(device) for _ in range(count)]
        return self._concurrent[device][:count]

    def recycle(self) -> None:
        while self._taken:
            stream = self._taken.pop()
            self._free[stream.device].append(stream)

    def devices(self) -> list[torch.device]:
        return list(self._homes)

    def synchronize(self) -> None:
        for stream in self._homes.values():
            stream.synchronize()


@contextmanager
def branched(streams: Sequence[torch.cuda.Stream]) -> Iterator[None]:
    """Let `streams` wait for the current stream before the block, and the reverse after it."""
    for stream in streams:
        stream.wait_stream(torch.cuda.current_stream())
    yield
    for stream in streams:
        torch.cuda.current_stream().wait_stream(stream)
