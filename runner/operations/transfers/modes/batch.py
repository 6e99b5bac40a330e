"""Copies by copy engines, with one call for all of a copy's blocks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.model.machine import Machine
from runner.operations.transfers.modes import TransferMode

if TYPE_CHECKING:
    from runner.gpu.program import Program, Stream
    from runner.operations.transfers.copy import Copy

_FIRST_CUDA = (12, 8)
_FIRST_DRIVER = 570  # an older driver runs CUDA 12.8, but not the calls that 12.8 added


def queue_copy(program: Program, copy: Copy, streams: list[Stream]) -> None:
    with program.branch(streams[0], streams):
        for piece, stream in zip(copy.pieces(len(streams)), streams, strict=False):
            piece.add_batch(program, stream)


def _why_lacking(machine: Machine) -> str | None:
    cuda = _numbers(machine.versions.get("cuda", ""))
    driver = _numbers(machine.versions.get("driver", ""))
    if cuda < _FIRST_CUDA:
        return "cudaMemcpyBatchAsync needs a PyTorch for CUDA 12.8 or later"
    if driver and driver[0] < _FIRST_DRIVER:
        return f"cudaMemcpyBatchAsync needs driver {_FIRST_DRIVER} or later"
    return None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdecimal())


MODES = [
    TransferMode(
        "batch",
        "DMA, with one call to cudaMemcpyBatchAsync for all of a copy's blocks",
        queue_copy,
        host=True,
        peers="direct",
        pinned=True,
        scatters=True,
        graphs=False,
        lacking=_why_lacking,
    )
]
