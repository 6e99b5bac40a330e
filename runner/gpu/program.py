"""A fixed list of launches over streams, built once and then run as it is or as a CUDA graph."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import torch

from runner.gpu import graphs, runtime
from runner.gpu.streams import Streams

Stream = torch.cuda.Stream
Call = Callable[[], object]

_PAGE = 4096
# A bounce goes in this many pieces. Its first download and its last upload overlap with nothing.
_PIECES = 16
_LEAST_PIECE = 2 << 20  # bytes; a smaller piece takes longer to queue than to copy


class Program:
    """All work must branch from the stream `origin` and join it again.

    A caller then needs to wait only for `origin`.
    """

    def __init__(self, origin: Stream, streams: Streams) -> None:
        self.origin = origin
        self.streams = streams
        self.launches: int | None = 0  # None once a call waits on the host
        self._calls: list[Call] = []

    def add(self, call: Call, blocking: bool = False, launches: int = 1) -> None:
        self._calls.append(call)
        self._count(launches, blocking)

    def launch(self, stream: Stream, call: Call) -> None:
        """Add a call that queues work on the current stream, and run it with `stream` current."""
        if stream == torch.cuda.current_stream():
            self.add(call)
        else:
            self.add(partial(on, stream, call))

    def copy(self, source: int, destination: int, nbytes: int, stream: Stream) -> None:
        self.add(runtime.copier(source, destination, nbytes, stream))

    def bounce(
        self, route: tuple[int, int, int], nbytes: int, down: Stream, up: Stream, pinned: bool
    ) -> None:
        """Copy along the three addresses of `route` (GPU, host, GPU), on a stream of each GPU.

        Through pinned memory the copy goes in pieces, so that one piece goes up while the next
        comes down.
        """
        piece = nbytes
        if pinned:
            pages = math.ceil(nbytes / (_PIECES * _PAGE))
            piece = max(_LEAST_PIECE, pages * _PAGE)
        for start in range(0, nbytes, piece):
            source, host, destination = (address + start for address in route)
            length = min(piece, nbytes - start)
            self._calls.append(runtime.copier(source, host, length, down))
            self.wait([up], self.mark(down))
            self._calls.append(runtime.copier(host, destination, length, up))
        self._count(2, blocking=not pinned)

    def mark(self, stream: Stream) -> torch.cuda.Event:
        event = torch.cuda.Event()
        self._calls.append(partial(event.record, stream))
        return event

    def wait(self, streams: Iterable[Stream], event: torch.cuda.Event) -> None:
        self._calls += [partial(event.wait, stream) for stream in streams]

    @contextmanager
    def branch(self, parent: Stream, streams: Iterable[Stream]) -> Iterator[None]:
        """Let `streams` wait for `parent` before the block, and `parent` for them after it."""
        branches = [stream for stream in dict.fromkeys(streams) if stream != parent]
        if branches:
            self.wait(branches, self.mark(parent))
        yield
        for stream in branches:
            self.wait([parent], self.mark(stream))

    def finish(self, graph: bool) -> Call:
        """Return a callable that runs the program, as a CUDA graph if `graph` is set."""
        run = self._calls[0] if len(self._calls) == 1 else partial(run_all, self._calls)
        if not graph:
            return run
        run()  # compiles and loads kernels, which cannot happen during a capture
        self.origin.synchronize()
        captured = graphs.capture(run)
        self.launches = 1
        # The program holds the memory that the graph points to, so the graph must keep it alive.
        captured.program = self  # type: ignore[attr-defined]
        return captured.replay

    def _count(self, launches: int, blocking: bool) -> None:
        if blocking:
            self.launches = None
        elif self.launches is not None:
            self.launches += launches


def run_all(calls: Iterable[Call]) -> None:
    for call in calls:
        call()


def on(stream: Stream, call: Call) -> None:
    with torch.cuda.stream(stream):
        call()
