"""Plain copies by a copy engine."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from runner.operations.transfers.modes import TransferMode

if TYPE_CHECKING:
    from runner.gpu.program import Program, Stream
    from runner.operations.transfers.copy import Copy


def queue_copy(program: Program, copy: Copy, streams: list[Stream], blocking: bool = False) -> None:
    copy.add_dma(program, streams, blocking)


MODES = [
    TransferMode(
        "pinned",
        "DMA from page-locked host memory; between GPUs, a bounce through it",
        queue_copy,
        host=True,
        peers="bounce",
        pinned=True,
        scatters=True,
    ),
    TransferMode(
        "pageable",
        "DMA from ordinary host memory; between GPUs, a bounce through it",
        partial(queue_copy, blocking=True),
        host=True,
        peers="bounce",
        blocking=True,
        scatters=True,
    ),
    TransferMode(
        "peer", "DMA between GPUs, or within one", queue_copy, peers="direct", scatters=True
    ),
]
