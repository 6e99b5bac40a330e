"""One copy's buffers, and the two ways in which a GPU can move them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from runner.gpu.program import Program, Stream
from runner.operations.transfers import memory, relay


@dataclass(frozen=True)
class Copy:
    """Byte tensors. `bounce` is the host memory that a copy between GPUs may go through."""

    source: torch.Tensor
    destination: torch.Tensor
    bounce: torch.Tensor | None = None
    node: int | None = None
    reads: bool = False

    @property
    def device(self) -> torch.device:
        """The GPU that drives the copy. Between GPUs it is the sender, unless the copy `reads`."""
        if self.reads or not self.source.is_cuda:
            return self.destination.device
        return self.source.device

    def pieces(self, count: int) -> list["Copy"]:
        """Cut the copy into at most `count` nearly equal copies."""
        sources = memory.pieces(self.source, count)
        destinations = memory.pieces(self.destination, count)
        bounces: Sequence[torch.Tensor | None] = [None] * len(sources)
        if self.bounce is not None:
            bounces = memory.pieces(self.bounce, count)
        return [
            replace(self, source=source, destination=destination, bounce=bounce)
            for source, destination, bounce in zip(sources, destinations, bounces, strict=True)
        ]

    def add_dma(self, program: Program, streams: list[Stream], blocking: bool = False) -> None:
        """Queue the copy on copy engines, a piece on each stream."""
        if self.bounce is not None:
            self._add_bounce(program, streams, blocking)
            return
        with program.branch(streams[0], streams):
            for piece, stream in zip(self.pieces(len(streams)), streams, strict=False):
                program.add(relay.dma(piece.source, piece.destination, stream), blocking)

    def add_kernel(self, program: Program, stream: Stream, siblings: int) -> None:
        """Queue the copy as a kernel, which shares the GPU with `siblings` - 1 others."""
        from runner.gpu.kernels import copy

        programs = None
        if not self.source.device == self.destination.device == stream.device:
            cores = torch.cuda.get_device_properties(stream.device).multi_processor_count
            between_gpus = self.source.is_cuda and self.destination.is_cuda
            programs = max(1, cores * (4 if between_gpus else 1) // siblings)
        program.launch(stream, copy.launcher(self.source, self.destination, programs))

    def _add_bounce(self, program: Program, downs: list[Stream], blocking: bool) -> None:
        ups = [program.streams.take(self.destination.device) for _ in downs]
        with program.branch(downs[0], [*downs, *ups]):
            for piece, down, up in zip(self.pieces(len(downs)), downs, ups, strict=False):
                assert piece.bounce is not None
                route = (
                    piece.source.data_ptr(),
                    piece.bounce.data_ptr(),
                    piece.destination.data_ptr(),
                )
                program.bounce(route, len(piece.source), down, up, pinned=not blocking)
