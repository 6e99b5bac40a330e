"""Copies by a Triton kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.operations.transfers.modes import TransferMode

if TYPE_CHECKING:
    from runner.gpu.program import Program, Stream
    from runner.operations.transfers.copy import Copy


def queue_copy(program: Program, copy: Copy, streams: list[Stream]) -> None:
    with program.branch(streams[0], streams):
        for piece, stream in zip(copy.pieces(len(streams)), streams, strict=False):
            piece.add_kernel(program, stream, len(streams))


MODES = [
    TransferMode(
        "kernel",
        "the GPU's own loads and stores",
        queue_copy,
        host=True,
        peers="direct",
        pinned=True,
        kernel=True,
        scatters=True,
    ),
    TransferMode(
        "push",
        "the GPU's own stores: ranks write to each other and never read, as suits PCIe",
        queue_copy,
        peers="direct",
        kernel=True,
        writes_only=True,
        scatters=True,
    ),
]
