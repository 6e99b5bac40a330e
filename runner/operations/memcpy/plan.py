"""Plan host-to-host copies."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.model import families
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.plugins import Deferred
from runner.model.point import Point
from runner.model.rank_map import RankMap
from runner.operations.transfers import modes

_VARIANTS = ("cpu", "cpu_threads", "gpu")
_MODES = ("pinned", "batch", "kernel", "tma")


@dataclass(frozen=True, kw_only=True)
class MemcpyPoint(Point):
    src: str = "host"
    dst: str = "host"
    transfer: str | None = None
    streams: int | None = None
    sms: int | None = None
    numa_node: int | None = None


def plan(job: Job, rank_map: RankMap) -> Iterator[Point]:
    for variant in [job.variant] if job.variant else _VARIANTS:
        if variant == "gpu":
            point = _through_gpus(MemcpyPoint.of(job, rank_map, variant=variant), job, rank_map)
        else:
            point = MemcpyPoint.of(
                job,
                rank_map,
                variant=variant,
                placement="cpu",
                backend="cpu",
                ranks=1,
                threads=1 if variant == "cpu" else job.threads or rank_map.machine.cores,
                numa_node=job.numa_node,
            )
        for size in rank_map.sizes(job):
            yield point.replace(requested_bytes=size, size_bytes=size)


def _through_gpus(point: MemcpyPoint, job: Job, rank_map: RankMap) -> MemcpyPoint:
    name = job.transfer.name
    machine = rank_map.machine
    if name == "auto":
        name = "pinned" if machine.no_triton or job.streams > 1 else "kernel"
    point = point.replace(transfer=name, streams=job.streams, numa_node=rank_map.numa_node(job, 0))
    if rank_map.on_cpu:
        return point.refuse(rank_map.needs_gpu())
    if name not in _MODES:
        return point.refuse(f"memcpy through a GPU takes transfer={', '.join(_MODES)}")
    mode = modes.known()[name]
    if mode.kernel:
        point = point.replace(sms=job.sms)
    if point.sms and point.sms < job.streams:
        return point.refuse(f"streams={job.streams} needs a multiprocessor for each; raise sms")
    link = machine.link_gb_s(rank_map.gpu(0), None) if rank_map.ranks == 1 else None
    no_graph = rank_map.no_graph_across(range(rank_map.ranks))
    if not mode.graphs:
        no_graph = f"a CUDA graph cannot hold transfer={name}"
    graph = job.graph
    if graph is None:
        graph = not no_graph
    point = point.replace(graph=graph, link_gb_s=link)
    if graph:
        point = point.refuse(no_graph)
    return point.refuse(mode.unavailable(machine))


OPERATIONS = [
    Operation(
        "memcpy",
        "copy from host to host: by one thread, by all, or through the GPUs",
        plan,
        Deferred("runner.operations.memcpy.prepare", "prepare"),
        variants=_VARIANTS,
        family=families.MEMCPY,
    )
]
