"""Pipe ordinary host memory through pinned buffers; relay.py has the pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.operations.transfers.modes import TransferMode

if TYPE_CHECKING:
    from runner.gpu.program import Program, Stream
    from runner.operations.transfers.copy import Copy

DEPTH = 3  # one buffer with the CPU, one with the DMA engine, one waiting between them
DOWNLOAD_DEPTH = 8
CHUNK = 8 << 20


def add(program: Program, copy: Copy, streams: list[Stream]) -> None:
    from runner.operations.transfers.relay import staged_copy

    program.add(staged_copy(copy.source, copy.destination, streams, copy.node), blocking=True)


MODES = [
    TransferMode(
        "staged",
        "ordinary host memory, piped through pinned buffers by several threads",
        add,
        host=True,
        blocking=True,
        threaded=True,
        buffer_bytes=lambda nbytes: min(DOWNLOAD_DEPTH * CHUNK, DEPTH * nbytes),
    )
]
