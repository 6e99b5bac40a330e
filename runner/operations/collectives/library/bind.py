"""Make a library's collective ready to time: its buffers, its call, and what NCCL chose for it."""

import re
from dataclasses import replace
from importlib import import_module
from typing import Any

import torch

from runner.gpu import nccl_log
from runner.gpu.program import Call
from runner.harness.worker.context import Context
from runner.model.errors import Unsupported, brief
from runner.operations.collectives.execution import Bound
from runner.operations.collectives.execution.distributed import in_a_graph
from runner.operations.collectives.layout import Layout
from runner.operations.collectives.point import CollectivePoint

# NCCL reworded this refusal in 2.30, 2.31 and 2.32. Every wording has one of these two parts.
_NO_FORM = re.compile(r"(?i)no algorithm/protocol|NCCL_(ALGO|PROTO|SYM_KERNEL) was set to")


def calls_of(point: CollectivePoint) -> Any:
    """Return the module that makes the point's calls. nccl4py is imported only where it is used."""
    module = "torch_calls" if point.through_torch else "nccl_calls"
    return import_module(f"{__package__}.{module}")


def bind(layout: Layout, dtype: torch.dtype, context: Context) -> tuple[Bound, slice, slice]:
    """Return the bound call, and where this rank's input and output lie in its arena."""
    point = layout.point
    rank = context.rank
    calls = calls_of(point)
    taken, output, extent = layout.for_a_library(rank)
    device = context.device(rank)
    # Gloo works on a copy of the whole buffer for some collectives.
    spare = (point.size_bytes or 0) if point.backend == "gloo" and point.collective.split else 0
    context.require({device: extent * dtype.itemsize + spare})
    if point.buffers:
        arena = calls.memory(extent * dtype.itemsize, point.buffers, device, context).view(dtype)
    else:
        arena = torch.empty(extent, dtype=dtype, device=device)
    call = calls.caller(layout, arena[taken], arena[output], context)
    return tried(Bound(call, {rank: arena}, device, launches=1), point, context), taken, output


def tried(bound: Bound, point: CollectivePoint, context: Context) -> Bound:
    """Make a first call, and return `bound` with the algorithm that NCCL chose for it."""
    if point.backend != "nccl":
        return bound
    _first_call(bound.call, point, context)
    ready = in_a_graph(bound, context) if point.graph else bound

    def queue() -> None:
        """NCCL chooses when a call is queued or captured, and may choose otherwise for a graph."""
        if ready.batch:
            ready.batch(1)
        else:
            bound.call()

    if obstacle := nccl_log.why_silent():
        queue()
        return replace(ready, remark=f"the algorithm is not recorded: {obstacle}")
    if context.rank != 0:  # only rank 0 logs the choice
        queue()
        return ready
    chosen = nccl_log.choice(queue)
    ready = replace(ready, columns=chosen)
    if point.buffers == "symmetric" and "nccl_proto" in chosen:  # a symmetric kernel logs none
        return replace(ready, remark="NCCL used no symmetric kernel")
    return ready


def _first_call(call: Call, point: CollectivePoint, context: Context) -> None:
    """Make the call, and raise `Unsupported` if NCCL has no algorithm for the settings.

    NCCL refuses a call on all ranks alike, before it queues anything, and stays usable.
    """
    try:
        call()
    except Exception as error:
        cause = str(error) if point.through_torch else calls_of(point).last_error()
        if _NO_FORM.search(cause) and point.library_env:
            settings = brief(point.library_env, 200)
            raise Unsupported(f"NCCL has no {point.operation} with {settings} here") from None
        if point.through_torch:
            raise
        raise RuntimeError(f"{error} {cause}") from error
    context.streams.synchronize()
    context.heartbeat.beat()
