"""Page-lock the caller's own memory for the time of the copy."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from runner.operations.transfers.modes import TransferMode

if TYPE_CHECKING:
    from runner.gpu.program import Program, Stream
    from runner.operations.transfers.copy import Copy


def queue_copy(program: Program, copy: Copy, streams: list[Stream]) -> None:
    from runner.gpu import runtime

    tensors = copy.source, copy.bounce, copy.destination
    (host,) = (tensor for tensor in tensors if tensor is not None and tensor.is_cpu)
    program.add(partial(runtime.register, host), blocking=True)
    copy.add_dma(program, streams)
    program.add(streams[0].synchronize)
    program.add(partial(runtime.unregister, host))


MODES = [
    TransferMode(
        "registered",
        "pin, copy and unpin in each call; between GPUs, a bounce through that memory",
        queue_copy,
        host=True,
        peers="bounce",
        blocking=True,
    )
]
