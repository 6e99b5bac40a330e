"""One copy's buffers, and the ways in which a GPU can move them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from runner.gpu import runtime
from runner.gpu.program import Program, Stream
from runner.operations.transfers import memory, relay
from runner.operations.transfers.blocks import Blocks

# A kernel's programs for each multiprocessor, by how many of the copy's ends are on a GPU. From
# host to host, more loads in flight would hold up the stores that share the link.
_PROGRAMS_A_CORE = {0: 0.25, 1: 1, 2: 4}
# Two multiprocessors fill PCIe 5. A quarter of them all leaves room for far faster links.
_TMA_PROGRAMS_A_CORE = 0.25


@dataclass(frozen=True)
class Copy:
    """Byte tensors. `bounce` is the host memory that a copy between GPUs may go through.

    With `blocks`, the source and the destination are pools, and only those blocks are copied.
    """

    source: torch.Tensor
    destination: torch.Tensor
    bounce: torch.Tensor | None = None
    node: int | None = None
    reads: bool = False
    blocks: Blocks | None = None
    sms: int | None = None  # the most multiprocessors that its kernels may take together

    @property
    def device(self) -> torch.device:
        """The GPU that drives the copy. Between GPUs it is the sender, unless the copy `reads`."""
        if self.reads or not self.source.is_cuda:
            return self.destination.device
        return self.source.device

    def pieces(self, count: int) -> list["Copy"]:
        """Cut the copy into at most `count` nearly equal copies."""
        if self.blocks:
            return [replace(self, blocks=part) for part in self.blocks.parts(count)]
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
                piece._add_calls(program, stream, blocking)

    def add_batch(self, program: Program, stream: Stream) -> None:
        """Queue the copy on copy engines, with one call for all its blocks."""
        blocks = self.blocks or Blocks.whole(len(self.source))
        addresses = blocks.addresses(self.source, self.destination)
        program.launch(stream, runtime.batch_copier(*addresses, blocks.nbytes, stream))

    def add_kernel(self, program: Program, stream: Stream, siblings: int) -> None:
        """Queue the copy as a kernel, which shares the GPU with `siblings` - 1 others."""
        from runner.gpu.kernels import copy, scatter

        ends = self.source, self.destination
        programs = self._programs(
            stream, siblings, _PROGRAMS_A_CORE[sum(end.is_cuda for end in ends)]
        )
        if self.blocks:
            tables = self.blocks.tables(stream.device)
            launch = scatter.launcher(*ends, *tables, self.blocks.nbytes, programs)
        elif self.sms:
            launch = copy.launcher(*ends, programs, few=True)
        elif self._is_within(stream.device):
            launch = copy.launcher(*ends, programs=None)
        else:
            launch = copy.launcher(*ends, programs)
        program.launch(stream, launch)

    def add_tma(self, program: Program, stream: Stream, siblings: int) -> None:
        """Queue the copy as a kernel that drives the tensor memory accelerator."""
        from runner.gpu.kernels import bulk

        blocks = self.blocks or Blocks.whole(len(self.source))
        programs: int | None = self._programs(stream, siblings, _TMA_PROGRAMS_A_CORE)
        if self._is_within(stream.device) and not self.sms:
            programs = None
        ends = self.source, self.destination
        tables = blocks.tables(stream.device)
        program.launch(stream, bulk.launcher(*ends, *tables, blocks.nbytes, programs))

    def _is_within(self, device: torch.device) -> bool:
        return self.source.device == self.destination.device == device

    def _programs(self, stream: Stream, siblings: int, a_core: float) -> int:
        """Return a kernel's share of `sms` programs, or else of `a_core` for each multiprocessor.

        A program runs on one multiprocessor, so their count limits the multiprocessors taken.
        """
        cores = torch.cuda.get_device_properties(stream.device).multi_processor_count
        return max(1, (self.sms or int(a_core * cores)) // siblings)

    def _add_calls(self, program: Program, stream: Stream, blocking: bool) -> None:
        if not self.blocks:
            program.add(relay.dma(self.source, self.destination, stream), blocking)
            return
        addresses = self.blocks.addresses(self.source, self.destination)
        call = runtime.each_copier(*addresses, self.blocks.nbytes, stream)
        program.add(call, blocking, launches=self.blocks.count)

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
