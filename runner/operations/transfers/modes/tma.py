"""Copies by the tensor memory accelerator, which a small kernel drives."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.model.machine import Machine
from runner.operations.transfers.modes import TransferMode

if TYPE_CHECKING:
    from runner.gpu.program import Program, Stream
    from runner.operations.transfers.copy import Copy

_HOPPER = 9.0


def queue_copy(program: Program, copy: Copy, streams: list[Stream]) -> None:
    with program.branch(streams[0], streams):
        for piece, stream in zip(copy.pieces(len(streams)), streams, strict=False):
            piece.add_tma(program, stream, len(streams))


def _why_lacking(machine: Machine) -> str | None:
    if all((gpu.capability or 0) >= _HOPPER for gpu in machine.gpus):
        return None
    return f"TMA needs NVIDIA GPUs of compute capability {_HOPPER} (Hopper) or later"


MODES = [
    TransferMode(
        "tma",
        "the GPU's tensor memory accelerator, from Hopper on",
        queue_copy,
        host=True,
        peers="direct",
        pinned=True,
        kernel=True,
        scatters=True,
        lacking=_why_lacking,
    )
]
