"""CUDA graphs: capturing one, and replaying one on each of several streams."""

from collections.abc import Callable, Mapping

import torch

from runner.gpu import runtime

Call = Callable[[], object]


def capture(call: Call, times: int = 1) -> torch.cuda.CUDAGraph:
    """What `call` queues on the current stream. Its kernels must be loaded already."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="thread_local")
    for _ in range(times):
        call()
    graph.capture_end()
    return graph


class EachStream:
    """Calling this replays a graph on every stream, with no event between them.

    One graph that branches over devices costs the host an operation for each of its nodes.
    """

    def __init__(self, calls: Mapping[torch.cuda.Stream, Call], times: int) -> None:
        self._kept = []  # the graphs, and what they point to
        self._launches: list[Call] = []
        several = len({stream.device for stream in calls}) > 1
        for stream, call in reversed([*calls.items()]):  # the first one's device stays current
            with torch.cuda.stream(stream):
                graph = capture(call, times)
                launch = runtime.graph_launcher(graph, stream)
            self._kept.append((graph, call))
            self._launches += (
                [runtime.device_setter(stream.device), launch] if several else [launch]
            )

    def __call__(self) -> None:
        for launch in self._launches:
            launch()
