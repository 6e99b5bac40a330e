"""torch.distributed's collectives: NCCL or RCCL on GPUs, Gloo on the CPU."""

from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist

from runner.gpu.program import run_all
from runner.harness.worker.context import Context
from runner.harness.worker.data import is_float8
from runner.operations.collectives.execution.distributed import exchange
from runner.operations.collectives.layout import Layout

_OPS = {"sum": "SUM", "prod": "PRODUCT", "min": "MIN", "max": "MAX", "avg": "AVG"}


def caller(
    layout: Layout, given: torch.Tensor, result: torch.Tensor, context: Context
) -> Callable[[], object]:
    """For collectives that torch.distributed runs in place, `given` and `result` are one tensor."""
    point = layout.point
    group = context.group.data
    rank = context.group.rank
    ranks = point.ranks
    lengths = layout.received(rank), layout.sent(rank)
    if point.backend == "gloo" and is_float8(given.dtype):  # Gloo does not know float8
        given = given.view(torch.uint8)
        result = result.view(torch.uint8)
    if point.operation == "sendrecv":
        return exchange([(result, (rank - 1) % ranks)], [(given, (rank + 1) % ranks)], context)
    divides = point.reduce_op == "avg" and point.backend == "gloo"  # Gloo only sums
    op = getattr(dist.ReduceOp, "SUM" if divides else _OPS[point.reduce_op or "sum"])
    gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
    scatter = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor

    def slices(whole: torch.Tensor) -> list[torch.Tensor] | None:
        return list(whole.chunk(ranks)) if rank == point.root else None

    calls: dict[str, Callable[[], object]] = {
        "all_reduce": partial(dist.all_reduce, result, op, group),
        "all_gather": partial(gather, result, given, group),
        "reduce_scatter": partial(scatter, result, given, op, group),
        "broadcast": partial(dist.broadcast, result, point.root, group),
        "reduce": partial(dist.reduce, given, point.root, op, group),
        "gather": partial(dist.gather, given, slices(result), point.root, group),
        "scatter": partial(dist.scatter, result, slices(given), point.root, group),
        "all_to_all": partial(dist.all_to_all_single, result, given, group=group),
        "all_to_all_v": partial(dist.all_to_all_single, result, given, *lengths, group),
    }
    has_a_result = point.root is None or point.root == rank
    if not (divides and has_a_result):
        return calls[point.operation]
    rounding = None if result.dtype.is_floating_point else "trunc"
    divide = partial(result.div_, ranks, rounding_mode=rounding)
    return partial(run_all, [calls[point.operation], divide])


def barrier(context: Context) -> Callable[[], object]:
    devices = None if context.rank_map.on_cpu else [context.rank_map.gpu(context.rank)]
    return partial(dist.barrier, context.group.data, device_ids=devices)
