"""How bytes cross a link. Every module here lists its transfer modes in `MODES`.

A new mode serves the four copy operations. The supervisor imports these modules, so they import
torch only inside the function that they give as `add`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from runner.model import plugins
from runner.model.machine import Machine

if TYPE_CHECKING:
    from runner.gpu.program import Program, Stream
    from runner.operations.transfers.copy import Copy

MEMORY = "memory"  # what the column reads on the CPU, where no link is crossed


@dataclass(frozen=True)
class TransferMode:
    name: str
    about: str
    # This queues a copy, cut over the streams. The copy starts and ends on the first stream.
    add: Callable[[Program, Copy, list[Stream]], None]
    host: bool = False  # the mode can copy between the host and a GPU
    # This says how the mode copies between GPUs, if it can. A bounce goes through host memory of
    # the copy's size, and a relay goes through the mode's buffers.
    peers: Literal["direct", "bounce", "relay"] | None = None
    pinned: bool = False  # its host memory is page-locked
    blocking: bool = False  # the host takes part in a copy, so no graph or gate can hold it
    kernel: bool = False  # uses the GPU's own loads and stores, through Triton
    writes_only: bool = False  # in a collective, no rank reads another's memory
    threaded: bool = False  # uses the CPU's threads
    scatters: bool = False  # it can copy scattered blocks, wherever it needs no bounce
    graphs: bool = True  # a CUDA graph can hold it, unless it is blocking
    # This says why a machine lacks the mode, apart from Triton.
    lacking: Callable[[Machine], str | None] = lambda machine: None
    buffer_bytes: Callable[[int], int] = lambda nbytes: 0  # extra host memory for a copy of nbytes

    def unavailable(self, machine: Machine) -> str | None:
        return (machine.no_triton if self.kernel else None) or self.lacking(machine)


def known() -> dict[str, TransferMode]:
    return plugins.collect(__name__, "MODES")
