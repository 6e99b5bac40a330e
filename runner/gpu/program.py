"""A fixed list of launches over streams, built once and then run as it is or as a CUDA graph."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import torch

from runner.gpu import graphs, runtime
from runner.gpu.streams import Streams

Stream = torch.cuda.Stream
Call = Callable[[], object]

_PAGE = 4096
_PIECES = 16  # of a bounce. The first download and the last upload overlap with nothing
_LEAST_PIECE = 2 << 20  # bytes; a smaller one takes longer to queue than to copy


class Program:
    """All work must branch from `origin` and join it again; then waiting for that is enough."""

    def __init__(self, origin: Stream, streams: Streams) -> None:
        self.origin, self.streams = origin, streams
        self.launches: int | None = 0  # None once a call waits on the host
        self._calls: list[Call] = []

    def add(self, call: Call, blocking: bool = False) -> None:
        self._calls.append(call)
        self.launches = None if blocking or self.launches is None else self.launches + 1

    def launch(self, stream: Stream, call: Call) -> None:
        """Add a call that queues work on the current stream, and make that `stream`."""
        self.add(call if stream == torch.cuda.current_stream() else partial(on, stream, call))

    def copy(self, source: int, destination: int, nbytes: int, stream: Stream) -> None:
        self.add(runtime.copier(source, destination, nbytes, stream))

    def bounce(
        self, route: tuple[int, int, int], nbytes: int, down: Stream, up: Stream, pinned: bool
    ) -> None:
        """Copy along the addresses (GPU, host, GPU), on a stream of each GPU.

        Through pinned memory it goes in pieces, so that one goes up while the next comes down.
        """
        piece = max(_LEAST_PIECE, -(-nbytes // (_PIECES * _PAGE)) * _PAGE) if pinned else nbytes
        for start in range(0, nbytes, piece):
            source, host, destination = (address + start for address in route)
            length = min(piece, nbytes - start)
            self._calls.append(runtime.copier(source, host, length, down))
            self.wait([up], self.mark(down))
            self._calls.append(runtime.copier(host, destination, length, up))
        self.launches = self.launches + 2 if pinned and self.launches is not None else None

    def mark(self, stream: Stream) -> torch.cuda.Event:
        event = torch.cuda.Event()
        self._calls.append(partial(event.record, stream))
        return event

    def wait(self, streams: Iterable[Stream], event: torch.cuda.Event) -> None:
        self._calls += [partial(event.wait, stream) for stream in streams]

    @contextmanager
    def branch(self, parent: Stream, streams: Iterable[Stream]) -> Iterator[None]:
        """What the block adds on `streams` starts after `parent`'s work so far, and rejoins it."""
        branches = [stream for stream in dict.fromkeys(streams) if stream != parent]
        if branches:
            self.wait(branches, self.mark(parent))
        yield
        for stream in branches:
            self.wait([parent], self.mark(stream))

    def finish(self, graph: bool) -> Call:
        run = self._calls[0] if len(self._calls) == 1 else partial(run_all, self._calls)
        if not graph:
            return run
        run()  # compiles and loads kernels, which cannot happen during a capture
        self.origin.synchronize()
        captured = graphs.capture(run)
        self.launches = 1
        captured.program = self  # type: ignore[attr-defined]  # it holds what the graph points to
        return captured.replay


def run_all(calls: Iterable[Call]) -> None:
    for call in calls:
        call()


def on(stream: Stream, call: Call) -> None:
    with torch.cuda.stream(stream):
        call()
