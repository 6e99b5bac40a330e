"""Plan the collectives: settle every `auto`, or say why a combination cannot run."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

from runner.model import coverage, families, traffic
from runner.model.collectives import BARRIER, COLLECTIVES, Collective
from runner.model.columns import ran_on_links
from runner.model.dtypes import ITEMSIZE
from runner.model.job import Choice, Job
from runner.model.machine import Path
from runner.model.operation import Operation
from runner.model.plugins import Deferred
from runner.model.point import Point
from runner.model.rank_map import RankMap
from runner.model.units import counted
from runner.operations import libraries, sharing
from runner.operations.collectives import executors, launch
from runner.operations.collectives.executors import Executor
from runner.operations.collectives.library import plan as library
from runner.operations.collectives.packing import with_schedule
from runner.operations.collectives.point import CollectivePoint
from runner.operations.transfers import modes
from runner.schedules import ordering
from runner.schedules.strategy import NCCL, Strategy, unpack

_MODES = ("kernel", "push", "peer", "pinned", "pageable")
_WITHOUT_PEERS = (
    "use transfer=pinned with executor=local and launch=per_step, or executor=distributed"
)


def plan(job: Job, rank_map: RankMap) -> Iterator[Point]:
    point = _of_any_size(job, rank_map, COLLECTIVES[job.operation], job.dtype)
    point = point.refuse(coverage.why_unchecked(rank_map.ranks, job.dtype, point.reduce_op))
    points = [_at_size(point, job, size) for size in rank_map.sizes(job)]
    # Most strategies have one schedule for all sizes.
    by_schedule = {each.schedule: each for each in points if not each.refused}
    crowded = {schedule: _why_too_many_peers(each) for schedule, each in by_schedule.items()}
    can_bounce = job.transfer.name == "auto" and job.launch != "once" and not point.process_per_rank
    if any(crowded.values()) and can_bounce:
        yield from plan(job.replace(transfer=Choice("pinned")), rank_map)
        return
    needed = coverage.elements_needed(rank_map.ranks, job.dtype, point.reduce_op)
    for sized in points:
        if reason := crowded.get(sized.schedule):
            sized = sized.refuse(f"{reason}; {_WITHOUT_PEERS}")
        sized = launch.settle(sized, job).refuse(library.why_not_this_size(sized))
        if 0 < (sized.size_bytes or 0) < needed * ITEMSIZE[job.dtype]:
            sized = sized.remark(
                f"under {counted(needed, 'element')} the check cannot cover all "
                f"{rank_map.ranks:,} ranks: a lost, doubled or replaced one may pass"
            )
        yield sized.refuse(_why_too_small(sized))


def _at_size(point: CollectivePoint, job: Job, size: int) -> CollectivePoint:
    """Return the point with its size, and with its schedule for that size."""
    sized = _uneven(point, job, size) if point.collective.uneven else _even(point, size)
    if job.wiring and sized.size_bytes:
        from runner.topologies.bounds import bound_s  # needs SciPy

        bound = bound_s(job.wiring, sized.operation, sized.size_bytes, sized.root or 0)
        sized = sized.replace(bound_s=bound)
    if sized.by_library:
        return sized
    return with_schedule(sized, Strategy(job.code["strategy"]), job)


def _why_too_small(point: CollectivePoint) -> str | None:
    if point.size_bytes:
        return None
    if point.collective.split:
        return f"the size is less than 16 bytes for each of {point.ranks} ranks"
    return f"the size is less than one {point.dtype}"


def _even(point: CollectivePoint, size: int) -> CollectivePoint:
    collective = point.collective
    block = collective.block_length(size, point.ranks, point.itemsize) * point.itemsize
    return point.replace(requested_bytes=size, size_bytes=block * collective.blocks(point.ranks))


def _uneven(point: CollectivePoint, job: Job, size: int) -> CollectivePoint:
    """Return the point at `size`, which is what the average rank sends."""
    if job.traffic is None:
        skew = traffic.DEFAULT_SKEW if job.skew is None else job.skew
        point = point.replace(skew=skew)
        counts = traffic.skewed(skew, point.ranks, size)
    else:
        point = point.replace(matrix=job.traffic.name)
        counts = job.traffic.scaled(size)
    if len(counts) != point.ranks:
        point = point.refuse(f"the matrix is for {counted(len(counts), 'rank')}, not {point.ranks}")
    return point.replace(requested_bytes=size, size_bytes=traffic.mean(counts), counts=counts)


def plan_barrier(job: Job, rank_map: RankMap) -> Iterator[Point]:
    point = _of_any_size(job, rank_map, BARRIER, None)
    no_schedule = "a barrier moves no data, so it is no schedule; use strategy=library or nccl"
    yield point if point.by_library else point.refuse(no_schedule)


def _of_any_size(
    job: Job, rank_map: RankMap, collective: Collective, dtype: str | None
) -> CollectivePoint:
    """Return the point with everything settled that does not depend on its size."""
    by_library = "strategy" not in job.code
    executor = executors.known()[_executor(job, rank_map, by_library)]
    point = CollectivePoint.of(
        job,
        rank_map,
        strategy=library.name(job, rank_map) if by_library else job.strategy["name"],
        by_library=by_library,
        executor=executor.name,
        process_per_rank=executor.process_per_rank,
        dtype=dtype,
        reduce_op=job.reduce_op if collective.reduces else None,
        root=job.root if collective.rooted else None,
        in_place=bool(job.in_place),
        sms=job.sms,
    )
    point = sharing.settled(point)
    if dtype and not point.through_torch and job.buffers != "plain":
        point = point.replace(buffers=job.buffers)
    if by_library:
        point = point.replace(graph=bool(job.graph) and not rank_map.on_cpu)
    elif executor.library:
        point = _through_library(point, job, rank_map)
    else:
        point = _direct(point, job, rank_map)
    if rank_map.on_cpu:
        threads = 1 if executor.process_per_rank else rank_map.machine.cores
        point = point.replace(threads=job.threads or threads)
    if job.straggler.delay:
        late = rank_map.ranks - 1 if job.straggler.rank is None else job.straggler.rank
        point = point.replace(straggler_rank=late, straggler_delay_s=job.straggler.delay)
    if rank_map.ranks == 1:
        point = point.remark("one rank: nothing moves between ranks")
    if job.wiring:
        point = _on_topology(point, job.wiring.name)
    point = point.refuse(_why_unsupported(point, executor)).refuse(_why_not_held(point))
    return library.settle(point, job) if by_library else point


def _on_topology(point: CollectivePoint, name: str) -> CollectivePoint:
    point = point.replace(topology=name)
    if ran_on_links(point.columns()):
        return point
    where = "are on one host's CPU" if point.rank_map.on_cpu else "share GPUs"
    return point.remark(
        f"the ranks {where}, and not on the links of {name}, so bound_s does not bound their time"
    )


def _executor(job: Job, rank_map: RankMap, by_library: bool) -> str:
    if job.executor.name != "auto":
        return job.executor.name
    if by_library or rank_map.launched:
        return "distributed"
    if job.straggler.delay:  # `mapped` never synchronises between its steps
        return "mapped" if rank_map.coherent_without_synchronising else "distributed"
    return "local"


def _through_library(point: CollectivePoint, job: Job, rank_map: RankMap) -> CollectivePoint:
    """Settle a schedule whose hops are a library's sends and receives."""
    point = libraries.on_library(point, job).replace(graph=bool(job.graph) and not rank_map.on_cpu)
    if job.transfer.name != "auto":
        point = point.replace(transfer=job.transfer.name, graph=False)
        return point.refuse(f"with executor={point.executor} the library picks the transfer mode")
    return point


def _direct(point: CollectivePoint, job: Job, rank_map: RankMap) -> CollectivePoint:
    """Settle the transfer mode, for an executor whose hops follow it."""
    machine = rank_map.machine
    mode = modes.known().get(job.transfer.name)
    if rank_map.on_cpu:
        if mode is None:
            return point.replace(transfer=modes.MEMORY)
        point = point.replace(transfer=mode.name)
        has_kernels = mode.kernel and mode.name in _MODES
        interpreted = has_kernels and not machine.no_triton and not machine.gpus
        if interpreted and (job.launch == "once" or not point.process_per_rank):
            return point.replace(backend="triton_interpreter")
        return point.refuse(f"transfer={mode.name} {rank_map.needs_gpu()}")
    used = {rank_map.gpu(rank) for rank in range(rank_map.ranks)} if point.hosts == 1 else set()
    apart = [(a, b) for a in sorted(used) for b in sorted(used) if not machine.can_address(a, b)]
    worst = max((machine.path(a, b) for a in used for b in used), default=Path.DIRECT)
    if mode is None:
        mode = modes.known()[_best_mode(worst, point, job)]
    graph = job.graph
    if graph is None:
        graph = not (mode.blocking and mode.name in _MODES)
    point = point.replace(
        transfer=mode.name,
        graph=graph,
        variant="separate" if job.device.separate and not point.process_per_rank else None,
    )
    if mode.name not in _MODES:
        return point.refuse(f"transfer={mode.name} is for copies; hops take {', '.join(_MODES)}")
    if apart and (mode.peers == "direct" or point.process_per_rank):
        one, other = apart[0]
        return point.refuse(f"GPU {one} cannot address GPU {other}; {_WITHOUT_PEERS}")
    if mode.kernel or point.process_per_rank:  # processes order each other with a kernel
        point = point.refuse(machine.no_triton)
    if mode.peers == "bounce" and point.process_per_rank:
        return point.refuse("a bounce through the host needs executor=local")
    if mode.blocking and point.graph:
        return point.refuse(f"{mode.name} copies cannot be part of a CUDA graph")
    return point


def _why_too_many_peers(point: CollectivePoint) -> str | None:
    rank_map = point.rank_map
    is_direct = point.mode is not None and point.mode.peers == "direct"
    if point.refused or rank_map.on_cpu or not (point.schedule and is_direct):
        return None
    used = sorted({rank_map.gpu(rank) for rank in range(rank_map.ranks)})
    with_all = rank_map.machine.why_too_many_peers(combinations(used, 2))
    if not with_all or point.process_per_rank:  # each process maps every other process's memory
        return with_all
    partners = ordering.partners(unpack(point.schedule.data))
    return rank_map.machine.why_too_many_peers(
        (rank_map.gpu(one), rank_map.gpu(other)) for one, other in partners
    )


def _best_mode(worst: Path, point: CollectivePoint, job: Job) -> str:
    """Choose as NCCL does: read only over NVLink, and use no peer access between host bridges."""
    # launch=once always gets a kernel's mode. If no kernel can run, its row then says why.
    if job.launch != "once":
        if worst == Path.NONE or (worst == Path.HOST_BRIDGES and not point.process_per_rank):
            return "pinned"
        if point.rank_map.machine.no_triton:
            return "peer"
    return "kernel" if worst == Path.DIRECT else "push"


def _why_unsupported(point: CollectivePoint, executor: Executor) -> str | None:
    if point.in_place and not point.collective.has_in_place:
        return f"{point.operation} has no in-place form"
    if point.by_library and not executor.library:
        if point.strategy != NCCL:
            return f"strategy={point.strategy} runs only with executor=distributed"
        if executor.name != "local":
            return "strategy=nccl runs only with executor=distributed or local"
    e4m3 = point.dtype == "float8_e4m3" and point.by_kernel and point.backend == "cuda"
    if e4m3 and point.rank_map.capability < 8.9:
        return "Triton has float8_e4m3 only from compute capability 8.9 on; use transfer=peer"
    if not executor.library and point.hosts > 1:
        return "memory cannot be mapped between hosts; use executor=distributed"
    if point.straggler_delay_s and not executor.process_per_rank:
        return "a straggler needs a process per rank: executor=mapped or distributed"
    if point.straggler_delay_s and point.timing == "device":
        return "a gate would hide the straggler; use timing=call or steady"
    return None


def _why_not_held(point: CollectivePoint) -> str | None:
    """Return why the point cannot be held to its `sms`, or None if it can or has no limit."""
    if point.sms is None or point.by_kernel:
        return None
    if point.rank_map.on_cpu:
        return f"{point.rank_map.needs_gpu()}; or leave out sms"
    if point.by_library and point.rank_map.machine.rocm:
        return f"sms={point.sms} holds libraries only on NVIDIA GPUs"
    if point.by_library:
        return None
    return (
        f"sms={point.sms} cannot hold the kernels of PyTorch that this schedule would use; "
        "use transfer=kernel or push, with executor=local or mapped"
    )


def _operation(collective: Collective, planner: Callable[..., Any], module: str) -> Operation:
    return Operation(
        collective.name,
        collective.about,
        planner,
        Deferred(f"runner.operations.collectives.{module}", "prepare"),
        default_ranks=lambda gpus: max(gpus, 2),
        family=families.LATENCY if collective is BARRIER else families.COLLECTIVES,
        spans_hosts=True,
        overlaps=True,
    )


OPERATIONS = [_operation(collective, plan, "prepare") for collective in COLLECTIVES.values()]
OPERATIONS.append(_operation(BARRIER, plan_barrier, "barrier"))
