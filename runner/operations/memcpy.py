"""Plan host-to-host copies."""

from collections.abc import Iterator

from runner.config.schema import Config
from runner.harness.case import Operation
from runner.harness.placement import Site
from runner.harness.point import Point
from runner.operations import deferred

_VARIANTS = ("cpu", "cpu_threads", "gpu")


def plan(job: Config, site: Site) -> Iterator[Point]:
    for variant in [job.variant] if job.variant else _VARIANTS:
        axes = {"variant": variant, "src": "host", "dst": "host"}
        if variant == "gpu":
            point = _through_gpus(site.point(job, **axes), job, site)
        else:
            threads = 1 if variant == "cpu" else job.threads or site.machine.cores
            point = site.point(
                job, **axes, placement="cpu", backend="cpu", ranks=1, threads=threads
            )
            point = point.but(numa_node=job.numa_node)
        for size in site.sizes(job):
            yield point.but(requested_bytes=size, size_bytes=size)


def _through_gpus(point: Point, job: Config, site: Site) -> Point:
    mode, no_triton = job.transfer.name, site.machine.no_triton
    if mode == "auto":
        mode = "pinned" if no_triton or job.streams > 1 else "kernel"
    point = point.but(transfer=mode, streams=job.streams, numa_node=site.numa_node(job, 0))
    if site.on_cpu:
        return point.refuse(site.needs_gpu())
    if mode not in ("pinned", "kernel"):
        return point.refuse("memcpy through a GPU takes transfer=pinned or kernel")
    link = site.machine.link_gb_s(site.gpu(0), None) if site.ranks == 1 else None
    point = point.but(graph=job.graph is not False, link_gb_s=link)
    return point.refuse(no_triton if mode == "kernel" else None)


OPERATIONS = [
    Operation(
        "memcpy",
        "copy from host to host: by one thread, by all, or through the GPUs",
        plan,
        deferred("runner.transfers.memcpy"),
        _VARIANTS,
    )
]
