"""Pipe ordinary host memory through pinned buffers; relay.py has the pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.operations.transfers.modes import TransferMode
from runner.operations.transfers.relay_sizes import CHUNK, DEPTH, DOWNLOAD_DEPTH

if TYPE_CHECKING:
    from runner.gpu.program import Program, Stream
    from runner.operations.transfers.copy import Copy


def queue_copy(program: Program, copy: Copy, streams: list[Stream]) -> None:
    from runner.operations.transfers import relay

    if copy.source.is_cuda and copy.destination.is_cuda:
        ups = [program.streams.take(copy.destination.device) for _ in streams]
        call = relay.between_gpus(copy.source, copy.destination, streams, ups, copy.node)
    else:
        call = relay.staged_copy(copy.source, copy.destination, streams, copy.node)
    program.add(call, blocking=True)


MODES = [
    TransferMode(
        "staged",
        "piped through a few pinned buffers: from ordinary host memory by threads, or between GPUs",
        queue_copy,
        host=True,
        peers="relay",
        blocking=True,
        threaded=True,
        buffer_bytes=lambda nbytes: min(DOWNLOAD_DEPTH * CHUNK, DEPTH * nbytes),
    )
]
