"""Settle how a schedule's work is launched: a kernel for each step, or one for each rank."""

import math

from runner.model import limits
from runner.model.job import Job
from runner.model.rank_map import MPS, TURNS
from runner.operations.collectives.point import CollectivePoint, Packed

_KIB, _MIB = 1 << 10, 1 << 20


def settle(point: CollectivePoint, job: Job) -> CollectivePoint:
    """Return `point` with its `launch`. It must have its transfer mode, schedule and size."""
    if point.by_library:
        return point
    obstacle = _obstacle(point, job)
    limited = point.sms is not None and point.by_kernel
    once_is_best = job.launch == "auto" and not obstacle and (limited or _once_is_faster(point))
    if job.launch == "once" or once_is_best:
        return point.replace(launch="once").refuse(obstacle)
    if limited:
        reason = f"only launch=once can be held to sms={point.sms}"
        point = point.refuse(f"{reason}, and here {obstacle}" if obstacle else reason)
    if point.backend != "cuda":
        return point
    point = point.replace(launch="per_step")
    if point.process_per_rank or not point.graph:
        return point
    if why_no_graph := point.rank_map.no_graph_across(range(point.ranks)):
        return point.refuse(why_no_graph) if job.graph else point.replace(graph=False)
    return point


def _obstacle(point: CollectivePoint, job: Job) -> str | None:
    """Return why one launch cannot serve the point, or None if it can."""
    rank_map = point.rank_map
    if point.mode is None:
        return "launch=once " + (rank_map.needs_gpu() or "needs executor=local or mapped")
    if not point.mode.kernel:
        return f"launch=once moves data with a kernel, and not with transfer={point.transfer}"
    if rank_map.on_cpu and not point.process_per_rank:
        return "in Triton's interpreter, launch=once needs executor=mapped"
    if not rank_map.coherent_without_synchronising:
        return (
            "ROCm does not keep memory coherent between GPUs within a kernel; use launch=per_step"
        )
    queues = 1 if rank_map.machine.rocm else limits.HARDWARE_QUEUES
    if point.separate and rank_map.ranks_on_a_gpu > queues:
        return "with device.separate=true, launch=once lacks a hardware queue for each rank"
    if job.overlap and (point.sharing == MPS or (point.separate and rank_map.ranks_on_a_gpu > 1)):
        # A matrix product that waits for free cores holds back the kernels behind it, and the
        # running kernels wait for those.
        return (
            "with device.separate=true or MPS, ranks that share a GPU can deadlock beside "
            "computation; use launch=per_step"
        )
    return None


def _once_is_faster(point: CollectivePoint) -> bool:
    rank_map = point.rank_map
    if not point.schedule or point.ranks == 1 or rank_map.ranks_on_a_gpu > limits.HARDWARE_QUEUES:
        return False
    size = point.size_bytes or 0
    if point.sharing == TURNS:
        return size <= _MIB  # each further tile waits for the processes' next turns
    if rank_map.ranks_on_a_gpu < point.ranks:
        return True  # the links set the limit, and events between devices only add to it
    return size <= _largest_for_once(point, point.schedule)


def _largest_for_once(point: CollectivePoint, schedule: Packed) -> float:
    """Return the bytes up to which one launch is the faster for ranks that share one GPU."""
    # Each rank gets an equal share of the GPU, which is wasted while the rank has nothing to do.
    mostly_idle = schedule.busy < 1 / 3
    if point.process_per_rank:  # a step also needs kernels for its flags
        return 4 * _MIB if mostly_idle else math.inf
    if mostly_idle and schedule.steps > 1:
        return 2 * _MIB
    if mostly_idle:
        return _MIB if point.separate else 64 * _KIB
    if schedule.relays:
        return math.inf  # in one launch, a tile is passed on while it is still in the L2 cache
    if schedule.rereads:
        # Ranks share their reads through that cache too, and a step's kernel does so if it has all.
        is_one_reduction = point.collective.reduces and not point.separate
        return 32 * _MIB / point.ranks**2 if is_one_reduction else math.inf
    if schedule.steps > 1 or not point.separate:
        return 16 * _MIB
    # A step's launches cost more with each rank, and one launch that pushes must end in a fence.
    return point.ranks * _MIB / 2 if schedule.pushes else max(8, 2 * point.ranks) * _MIB
