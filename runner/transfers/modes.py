"""How bytes cross: add one copy, in a transfer mode, to a program."""

from dataclasses import dataclass
from functools import partial

import torch

from runner.gpu import runtime
from runner.gpu.program import Program, Stream
from runner.transfers import relay
from runner.transfers.memory import pieces


@dataclass(frozen=True)
class Copy:
    """Byte tensors. `bounce` is the host memory that a copy between GPUs may go through."""

    source: torch.Tensor
    destination: torch.Tensor
    bounce: torch.Tensor | None = None
    node: int | None = None

    @property
    def device(self) -> torch.device:
        """The GPU that drives the copy. Between two it is the sender: writes need no reply."""
        return self.source.device if self.source.is_cuda else self.destination.device


def add(program: Program, copy: Copy, mode: str, trunk: Stream, count: int) -> None:
    """Queue `copy` after `trunk`, a stream of `copy.device`, cut over `count` streams."""
    sources, destinations = pieces(copy.source, count), pieces(copy.destination, count)
    streams = [trunk, *(program.streams.take(trunk.device) for _ in sources[1:])]
    if mode == "staged":
        program.add(
            relay.staged_copy(copy.source, copy.destination, streams, copy.node), blocking=True
        )
        return
    host = copy.destination if copy.source.is_cuda else copy.source
    if mode == "registered":
        program.add(partial(runtime.register, host), blocking=True)
    if copy.bounce is not None:
        _bounce(program, copy, mode, streams)
    else:
        with program.branch(trunk, streams):
            for source, destination, stream in zip(sources, destinations, streams, strict=True):
                if mode == "kernel":
                    kernel(program, source, destination, stream, len(streams))
                else:
                    program.add(relay.dma(source, destination, stream), mode == "pageable")
    if mode == "registered":
        program.add(trunk.synchronize)
        program.add(partial(runtime.unregister, host))


def kernel(
    program: Program, source: torch.Tensor, destination: torch.Tensor, stream: Stream, siblings: int
) -> None:
    from runner.kernels import copy

    programs = None
    if not source.device == destination.device == stream.device:
        cores = torch.cuda.get_device_properties(stream.device).multi_processor_count
        programs = max(1, cores * (4 if source.is_cuda and destination.is_cuda else 1) // siblings)
    program.launch(stream, copy.launcher(source, destination, programs))


def _bounce(program: Program, copy: Copy, mode: str, downs: list[Stream]) -> None:
    assert copy.bounce is not None
    ups = [program.streams.take(copy.destination.device) for _ in downs]
    stops = [pieces(tensor, len(downs)) for tensor in (copy.source, copy.bounce, copy.destination)]
    with program.branch(downs[0], [*downs, *ups]):
        for source, host, destination, down, up in zip(*stops, downs, ups, strict=False):
            route = source.data_ptr(), host.data_ptr(), destination.data_ptr()
            program.bounce(route, len(source), down, up, mode == "pinned")
