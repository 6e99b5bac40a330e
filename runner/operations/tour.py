"""Plan the two-device tour."""

from collections.abc import Iterator

from runner.config.schema import ITEMSIZE, Config
from runner.harness.case import Operation
from runner.harness.placement import Site
from runner.harness.point import Point
from runner.operations import deferred
from runner.transfers.tour_steps import STEPS, Step


def plan(job: Config, site: Site) -> Iterator[Point]:
    for name in [job.variant] if job.variant else STEPS:
        step = STEPS[name]
        point = site.point(job, variant=name)
        point = point.refuse(None if site.ranks == 2 else "the tour is of two devices: use gpus=2")
        if step.kind == "sync":  # it can happen only once, so it is planned first
            yield point.but(timing="call", flush_l2=None)
            continue
        point = _moving(point, step, job, site)
        for size in site.sizes(job):
            nbytes = size - size % ITEMSIZE[job.dtype]
            sized = point.but(requested_bytes=size, size_bytes=nbytes)
            yield sized if nbytes else sized.refuse(f"the size is less than one {job.dtype}")


def _moving(point: Point, step: Step, job: Config, site: Site) -> Point:
    mode = job.transfer.name
    point = point.but(
        src=step.src, dst=step.dst, dtype=job.dtype, threads=job.threads or site.machine.cores
    )
    if mode not in ("auto", "pageable", "pinned"):
        return point.but(transfer=mode).refuse("the tour takes transfer=pageable or pinned")
    if site.on_cpu:
        point = point.but(transfer="memory" if mode == "auto" else mode)
        return point if mode == "auto" else point.refuse(site.needs_gpu())
    if point.refused:
        return point
    if "host" in (step.src, step.dst):
        rank = int("1" in (step.src, step.dst))
        return point.but(
            transfer="pageable" if mode == "auto" else mode, numa_node=site.numa_node(job, rank)
        )
    direct = step.src != step.dst and site.machine.can_address(site.gpu(0), site.gpu(1))
    return point.but(transfer="peer" if direct else None)  # otherwise the driver bounces it


OPERATIONS = [
    Operation(
        "tour",
        "two devices step by step: start, create, copy, add, copy back",
        plan,
        deferred("runner.transfers.tour"),
        tuple(STEPS),
        default_ranks=lambda gpus: 2,
    )
]
