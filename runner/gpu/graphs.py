"""CUDA graphs: capturing one, and replaying one on each of several streams."""

from collections.abc import Callable, Mapping

import torch

from runner.gpu import runtime

Call = Callable[[], object]


def capture(call: Call, times: int = 1) -> torch.cuda.CUDAGraph:
    """Return a graph of what `times` calls queue on the current stream.

    The call's kernels must be loaded already.
    """
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="thread_local")
    for _ in range(times):
        call()
    graph.capture_end()
    return graph


class EachStream:
    """Calling this replays a graph on every stream, with no event between them.

    A single graph that branched over the devices would cost the host an operation for each node.
    """

    def __init__(self, calls: Mapping[torch.cuda.Stream, Call], times: int) -> None:
        self._kept = []  # the graphs, and what they point to
        self._launches: list[Call] = []
        several_devices = len({stream.device for stream in calls}) > 1
        # Go backwards, so that the first stream's device is the current one after a replay.
        for stream, call in reversed([*calls.items()]):
            with torch.cuda.stream(stream):
                graph = capture(call, times)
                launch = runtime.graph_launcher(graph, stream)
            self._kept.append((graph, call))
            if several_devices:
                self._launches.append(runtime.device_setter(stream.device))
            self._launches.append(launch)

    def __call__(self) -> None:
        for launch in self._launches:
            launch()
