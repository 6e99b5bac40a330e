"""A process per rank; hops are sends and receives of torch.distributed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
import torch.distributed as dist

from runner.gpu import graphs
from runner.gpu.program import run_all
from runner.harness.worker.context import Context
from runner.operations.collectives.execution import Bound, Work, arithmetic, view
from runner.schedules.staging import Hop, stage


def bind(work: Work, context: Context) -> Bound:
    rank = context.group.rank
    device = context.device(rank)
    steps, extents = stage(work.lowered)
    context.require({device: extents[rank] * work.dtype.itemsize})
    arenas = {rank: torch.empty(extents[rank], dtype=work.dtype, device=device)}

    def exchanges(hops: list[Hop]) -> list[Callable[[], object]]:
        # Both ends go through the same list, so messages between two ranks match up in order.
        receives = [
            (view(arenas, hop.destination, hop.length), hop.source.rank)
            for hop in hops
            if hop.destination.rank == rank
        ]
        sends = [
            (view(arenas, hop.source, hop.length), hop.destination.rank)
            for hop in hops
            if hop.source.rank == rank
        ]
        return [exchange(receives, sends, context)] if receives or sends else []

    calls = []
    for step in steps:
        calls += exchanges(step.fetches)
        calls += arithmetic.calls(work, [m for m in step.moves if m.rank == rank], arenas)
        calls += exchanges(step.sends)
    # All ranks report the same number of launches, so that they put as many calls behind a gate.
    most = int(context.group.maximum([len(calls)])[0])
    bound = Bound(partial(run_all, calls), arenas, device=device, launches=most)
    if not work.point.graph:
        return bound
    bound.call()
    return in_a_graph(bound, context)


def in_a_graph(bound: Bound, context: Context) -> Bound:
    """Return `bound` with its call captured in a CUDA graph.

    The call must have run before, since NCCL connects ranks when they first meet.
    """
    assert bound.device
    context.streams.synchronize()
    batch = partial(graphs.EachStream, {context.streams.home(bound.device): bound.call})
    return replace(bound, call=batch(1), launches=1, batch=batch)


def exchange(
    receives: list[tuple[torch.Tensor, int]],
    sends: list[tuple[torch.Tensor, int]],
    context: Context,
) -> Callable[[], None]:
    """Return a callable that moves all the (tensor, peer) at once, and so cannot deadlock."""
    group = context.group.data
    operations = [
        dist.P2POp(way, tensor.view(torch.uint8), peer, group)  # Gloo does not know every dtype
        for way, messages in ((dist.irecv, receives), (dist.isend, sends))
        for tensor, peer in messages
    ]

    def run() -> None:
        for request in dist.batch_isend_irecv(operations):
            request.wait()  # with NCCL this orders streams and does not block the host

    return run
