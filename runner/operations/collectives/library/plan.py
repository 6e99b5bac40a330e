"""Settle a point whose collective a library runs, or say why the library cannot run it."""

from runner.model import limits
from runner.model.dtypes import FLOAT8
from runner.model.job import Job
from runner.model.rank_map import RankMap
from runner.operations import libraries
from runner.operations.collectives.library import symm_mem_plan
from runner.operations.collectives.point import CollectivePoint
from runner.schedules.strategy import AUTO, LIBRARY, NCCL

_IN_PLACE_IN_TORCH = ("all_reduce", "broadcast", "reduce")


def name(job: Job, rank_map: RankMap) -> str:
    """Return the name of the job's library strategy, with `auto` settled."""
    if job.strategy["name"] != AUTO:
        return str(job.strategy["name"])
    return LIBRARY if rank_map.on_cpu or rank_map.machine.rocm else NCCL


def settle(point: CollectivePoint, job: Job) -> CollectivePoint:
    """Settle all that does not depend on the size."""
    if not point.process_per_rank:
        point = _in_one_process(point, job)
    if point.by_symm_mem:
        return symm_mem_plan.settle(point, job)
    point = libraries.on_library(point, job)
    if point.through_torch and point.operation in _IN_PLACE_IN_TORCH:
        point = point.replace(in_place=job.in_place is not False)
    point = point.refuse(_why_not_torch(point) if point.through_torch else _why_not_nccl(point))
    if point.reduce_op and point.dtype in FLOAT8:
        if point.backend == "gloo":
            return point.refuse("Gloo cannot reduce float8; use a schedule")
        if point.rank_map.capability < 9:
            return point.refuse("NCCL reduces float8 only from compute capability 9.0 on")
    return point


def why_not_this_size(point: CollectivePoint) -> str | None:
    return symm_mem_plan.why_not_this_size(point) if point.by_symm_mem else None


def _in_one_process(point: CollectivePoint, job: Job) -> CollectivePoint:
    """Settle NCCL on the terms of a schedule in one process: in a graph, unless told otherwise."""
    if point.rank_map.on_cpu:
        return point
    point = point.replace(graph=job.graph is not False)
    if point.sharing or job.device.separate:  # NCCL has no kernel for several ranks
        point = point.replace(variant="separate")
    if point.operation == "barrier":
        return point.refuse("a barrier is between processes; use executor=distributed")
    if point.rank_map.ranks_on_a_gpu > limits.HARDWARE_QUEUES:
        return point.refuse(
            f"NCCL needs a hardware queue for each rank, and a GPU has {limits.HARDWARE_QUEUES}"
        )
    return point


def _why_not_torch(point: CollectivePoint) -> str | None:
    if point.operation in _IN_PLACE_IN_TORCH and not point.in_place:
        return f"torch.distributed runs {point.operation} only in place; use strategy=nccl"
    if point.operation == "sendrecv" and point.ranks == 1:
        return "the library cannot send to the same rank"
    if point.operation == "barrier" and point.graph:
        return "torch.distributed's barrier waits on the host, so no graph can hold it"
    return None


def _why_not_nccl(point: CollectivePoint) -> str | None:
    rank_map = point.rank_map
    if rank_map.on_cpu:
        return f"{rank_map.needs_gpu()}; strategy=library runs on the CPU"
    if rank_map.machine.rocm:
        return "strategy=nccl is for NVIDIA GPUs; strategy=library runs RCCL"
    return rank_map.machine.no_nccl4py
