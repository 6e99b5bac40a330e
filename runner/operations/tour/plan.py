"""Plan the two-device tour."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.model import families
from runner.model.dtypes import ITEMSIZE
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.plugins import Deferred
from runner.model.point import Point
from runner.model.rank_map import RankMap
from runner.operations.tour.steps import STEPS, Step
from runner.operations.transfers import modes

_MODES = ("pageable", "pinned")  # for the host's tensors; `auto` takes the first


@dataclass(frozen=True, kw_only=True)
class TourPoint(Point):
    src: str | None = None
    dst: str | None = None
    dtype: str | None = None
    transfer: str | None = None
    numa_node: int | None = None


def plan(job: Job, rank_map: RankMap) -> Iterator[Point]:
    for name in [job.variant] if job.variant else STEPS:
        step = STEPS[name]
        point = TourPoint.of(job, rank_map, variant=name)
        if rank_map.ranks != 2:
            point = point.refuse("the tour is of two devices: use gpus=2")
        if step.kind == "sync":  # the first sync happens only once, so it is planned first
            yield point.replace(timing="call", flush_l2=None)
            continue
        point = _moving(point, step, job, rank_map)
        for size in rank_map.sizes(job):
            nbytes = size - size % ITEMSIZE[job.dtype]
            sized = point.replace(requested_bytes=size, size_bytes=nbytes)
            yield sized if nbytes else sized.refuse(f"the size is less than one {job.dtype}")


def _moving(point: TourPoint, step: Step, job: Job, rank_map: RankMap) -> TourPoint:
    mode = job.transfer.name
    point = point.replace(
        src=step.src, dst=step.dst, dtype=job.dtype, threads=job.threads or rank_map.machine.cores
    )
    if ITEMSIZE[job.dtype] == 1:
        return point.refuse("the tour takes a dtype of two bytes or more")
    if mode not in ("auto", *_MODES):
        return point.replace(transfer=mode).refuse(f"the tour takes transfer={' or '.join(_MODES)}")
    if rank_map.on_cpu:
        point = point.replace(transfer=modes.MEMORY if mode == "auto" else mode)
        return point if mode == "auto" else point.refuse(rank_map.needs_gpu())
    if point.refused:
        return point
    if "host" in (step.src, step.dst):
        rank = 1 if "1" in (step.src, step.dst) else 0
        return point.replace(
            transfer=_MODES[0] if mode == "auto" else mode, numa_node=rank_map.numa_node(job, rank)
        )
    direct = step.src != step.dst and rank_map.machine.can_address(rank_map.gpu(0), rank_map.gpu(1))
    # Without peer access, the driver bounces a copy between the devices through the host.
    return point.replace(transfer="peer" if direct else None)


OPERATIONS = [
    Operation(
        "tour",
        "two devices step by step: start, create, copy, add, copy back",
        plan,
        Deferred("runner.operations.tour.prepare", "prepare"),
        variants=tuple(STEPS),
        family=families.TOUR,
        default_ranks=lambda gpus: 2,
    )
]
