"""Settle a point of `strategy=symm_mem`, or say why PyTorch's kernel cannot run it."""

import math
from itertools import permutations
from typing import NamedTuple

from runner.model.job import Job
from runner.model.rank_map import MPS
from runner.model.units import counted
from runner.operations.collectives.point import CollectivePoint


class Kernel(NamedTuple):
    """One of PyTorch's all-reduces. Its grid follows from the size, and no argument changes it."""

    operator: str  # in torch.ops.symm_mem
    in_place: bool
    splits: bool  # each rank reduces only its own part
    threads: int  # in a block, which may need all registers of a multiprocessor
    most_blocks: int


KERNELS = {
    "one_shot": Kernel(
        "one_shot_all_reduce_out", in_place=False, splits=False, threads=512, most_blocks=24
    ),
    "two_shot": Kernel(
        "two_shot_all_reduce_", in_place=True, splits=True, threads=1024, most_blocks=24
    ),
    "multimem": Kernel(
        "multimem_all_reduce_", in_place=True, splits=True, threads=1024, most_blocks=8
    ),
}
_DTYPES = ("float32", "bfloat16")
_WIDEST_LOAD, _NARROWEST_LOAD = 16, 4  # bytes


def kernel_of(point: CollectivePoint) -> Kernel:
    return KERNELS[_name(point)]


def settle(point: CollectivePoint, job: Job) -> CollectivePoint:
    """Settle all that does not depend on the size."""
    point = point.replace(strategy_params=f"kernel={job.strategy['kernel']}")
    if job.in_place is None:
        point = point.replace(in_place=kernel_of(point).in_place)
    return point.refuse(_why_not_this_work(point) or _why_not_here(point, job))


def why_not_this_size(point: CollectivePoint) -> str | None:
    if point.refused or not point.size_bytes:
        return None
    if point.size_bytes % _NARROWEST_LOAD:
        return f"symm_mem needs a multiple of {_NARROWEST_LOAD} bytes"
    rank_map = point.rank_map
    count = blocks(point)
    takes = f"{_name(point)} takes {counted(count, 'multiprocessor')} for a rank at this size"
    if point.sms and count > point.sms:
        return f"{takes}, and cannot be held to sms={point.sms}"
    if point.sharing == MPS and count > rank_map.multiprocessors_for_a_rank:
        return f"{takes}, and the GPU cannot hold {rank_map.ranks_on_a_gpu} such ranks at once"
    return None


def blocks(point: CollectivePoint) -> int:
    """Return the number of blocks that PyTorch launches for each rank."""
    assert point.size_bytes
    kernel = kernel_of(point)
    load = math.gcd(point.size_bytes, _WIDEST_LOAD)
    parts = point.ranks if kernel.splits else 1
    return min(math.ceil(point.size_bytes / (parts * kernel.threads * load)), kernel.most_blocks)


def _name(point: CollectivePoint) -> str:
    return str(point.strategy_params).removeprefix("kernel=")


def _why_not_this_work(point: CollectivePoint) -> str | None:
    if point.operation != "all_reduce":
        return f"symm_mem has no {point.operation}, and only an all_reduce"
    if point.dtype not in _DTYPES or point.reduce_op != "sum":
        return f"symm_mem has only sums of {' and '.join(_DTYPES)}"
    if point.in_place != kernel_of(point).in_place:
        return f"{_name(point)} runs only {'out of place' if point.in_place else 'in place'}"
    return None


def _why_not_here(point: CollectivePoint, job: Job) -> str | None:
    rank_map = point.rank_map
    machine = rank_map.machine
    if rank_map.on_cpu:
        return rank_map.needs_gpu()
    if point.hosts > 1:
        return "symm_mem stays within a node"
    if rank_map.views:
        return "symm_mem needs every process to see all of the node's GPUs"
    if _name(point) == "multimem" and (point.sharing or point.ranks == 1 or machine.rocm):
        return "multimem needs several NVIDIA GPUs on an NVSwitch, one for each rank"
    if point.sharing == MPS and job.overlap:
        return "symm_mem's ranks on one GPU can deadlock beside computation"
    pairs = list(permutations(sorted({rank_map.gpu(rank) for rank in range(point.ranks)}), 2))
    for one, other in pairs:
        if not machine.can_address(one, other):
            return f"GPU {one} cannot address GPU {other}"
    return machine.why_too_many_peers(pairs)
