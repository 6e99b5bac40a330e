"""Run calls one after another, on whichever streams and in whichever CUDA graphs they are queued.

One event marks the end of the latest call. A graph waits for that event before its first call, and
records it after its last. So a replay takes its turn although the host's code never sees it.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass, field
from functools import cache

import torch

from runner.gpu import runtime

_EXTERNAL = 1  # the wait becomes a node of the graph, for an event that is recorded outside it
_RELAXED = 2
_KEPT_CAPTURES = 16  # only those that are still being captured matter


@dataclass
class _Capture:
    """The calls so far in one graph."""

    event: runtime.Event = field(default_factory=runtime.Event)  # orders them across streams
    stream: int | None = None  # of the last one
    record: c_void_p = field(default_factory=c_void_p)  # the node that records the graph's end
    last_nodes: list[int] = field(default_factory=list)  # on which that node depends


class CallOrder:
    """Put `enter` before each call and `leave` after it. `stream` must be the current stream."""

    def __init__(self) -> None:
        self._end = runtime.Event()
        self._stream: int | None = None  # of the last call outside a graph
        self._captures: dict[int, _Capture] = {}

    def enter(self, stream: int) -> None:
        if not torch.cuda.is_current_stream_capturing():
            if stream != self._stream or self._captures:
                self._end.hold_back(stream)
            return
        number, _, _ = _capture_of(stream)
        capture = self._captures.get(number)
        if capture is None:
            self._end.hold_back(stream, _EXTERNAL)
        elif capture.stream != stream:
            capture.event.hold_back(stream)

    def leave(self, stream: int) -> None:
        if not torch.cuda.is_current_stream_capturing():
            self._end.record(stream)
            self._stream = stream
            return
        number, graph, nodes = _capture_of(stream)
        if number not in self._captures:
            if len(self._captures) == _KEPT_CAPTURES:
                del self._captures[min(self._captures)]
            self._captures[number] = _Capture()
            record = byref(self._captures[number].record)
            _driver("GraphAddEventRecordNode", record, graph, None, c_size_t(0), self._end.handle)
        capture = self._captures[number]
        for edit, edited in (("Remove", capture.last_nodes), ("Add", nodes)):
            for node in edited:
                edge = byref(c_void_p(node)), byref(capture.record)
                _driver(f"Graph{edit}Dependencies", graph, *edge, c_size_t(1))
        capture.event.record(stream)
        capture.stream = stream
        capture.last_nodes = nodes


@contextmanager
def outside_any_graph(stream: torch.cuda.Stream) -> Iterator[None]:
    """Run a block on `stream` and wait for it, even while the thread is capturing a graph."""
    mode = c_int(_RELAXED)
    _driver("ThreadExchangeStreamCaptureMode", byref(mode))
    try:
        with torch.cuda.stream(stream):
            yield
        stream.synchronize()
    finally:
        _driver("ThreadExchangeStreamCaptureMode", byref(mode))


def _capture_of(stream: int) -> tuple[int, c_void_p, list[int]]:
    """Return a capture's number, its graph, and the nodes that the stream's next one follows."""
    status, number, graph, count = c_int(), c_uint64(), c_void_p(), c_size_t()
    nodes = POINTER(c_void_p)()
    answers = map(byref, (status, number, graph, nodes, count))
    _driver("StreamGetCaptureInfo_v2", c_void_p(stream), *answers)
    return number.value, graph, list(nodes[: count.value])


@cache
def _library() -> ctypes.CDLL:
    """The driver keeps these functions' parameters, which the runtime changed in CUDA 13."""
    return ctypes.CDLL("libcuda.so.1")


def _driver(name: str, *arguments: object) -> None:
    if code := getattr(_library(), f"cu{name}")(*arguments):
        raise RuntimeError(f"cu{name} failed with error {code}")
