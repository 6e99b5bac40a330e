"""Plan the loads of a file: each way of loading it, and the disk's own rate."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.model import families
from runner.model.errors import UsageError, brief
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.paths import with_home
from runner.model.plugins import Deferred
from runner.model.point import Point
from runner.model.rank_map import RankMap

THREADED = ("threads", "direct")
_VARIANTS = ("safetensors", "read", "mmap", *THREADED)
_MOST_THREADS = 12  # by default; more would only wait for the link, and for the GIL
_LEAST_OWN_BYTES = 256  # the header of the run's own file must fit


@dataclass(frozen=True, kw_only=True)
class FilePoint(Point):
    file: str | None = None  # the user's file; without one, the worker makes its own
    cache: str
    dst: str | None = None
    numa_node: int | None = None

    @property
    def used_ranks(self) -> list[int]:
        return [int(self.dst or 0)]


def plan_loads(job: Job, rank_map: RankMap) -> Iterator[Point]:
    ranks = range(rank_map.ranks) if job.dst is None else [job.dst]
    variants = [job.variant] if job.variant else _VARIANTS
    for size in _sizes(job, rank_map):  # the points of one size share one file
        for rank in ranks:
            for variant in variants:
                yield _sized(_load(job, rank_map, rank, variant), size)


def plan_disk_reads(job: Job, rank_map: RankMap) -> Iterator[Point]:
    point = FilePoint.of(
        job,
        rank_map,
        file=job.file,
        cache="cold",
        threads=_threads(job, rank_map),
    )
    for size in _sizes(job, rank_map):
        yield _sized(point, size)


def _load(job: Job, rank_map: RankMap, rank: int, variant: str) -> FilePoint:
    point = FilePoint.of(
        job, rank_map, variant=variant, file=job.file, cache=job.cache, dst=str(rank)
    )
    if variant in THREADED:
        point = point.replace(
            threads=_threads(job, rank_map), numa_node=rank_map.numa_node(job, rank)
        )
    if not rank_map.on_cpu:
        link = rank_map.machine_of(rank).link_gb_s(rank_map.gpu(rank), None)
        point = point.replace(link_gb_s=link)
    if job.transfer.name != "auto":
        return point.refuse(f"a file is loaded by variant={', '.join(_VARIANTS)}, not by transfer=")
    return point


def _threads(job: Job, rank_map: RankMap) -> int:
    return job.threads or min(rank_map.machine.cores, _MOST_THREADS)


def _sizes(job: Job, rank_map: RankMap) -> list[int]:
    if job.file is None:
        return rank_map.sizes(job)
    try:
        return [with_home(job.file).stat().st_size]
    except OSError as error:
        raise UsageError(f"cannot read {brief(job.file, 200)}: {error.strerror}") from None


def _sized(point: FilePoint, size: int) -> FilePoint:
    point = point.replace(requested_bytes=size, size_bytes=size)
    if point.file is None and size < _LEAST_OWN_BYTES:
        return point.refuse(f"a checkpoint needs {_LEAST_OWN_BYTES} bytes or more")
    return point


OPERATIONS = [
    Operation(
        "file_to_device",
        "load a file into each GPU",
        plan_loads,
        Deferred("runner.operations.files.prepare", "prepare_load"),
        variants=_VARIANTS,
        family=families.FILES,
    ),
    Operation(
        "disk_read",
        "read a file past the page cache and keep nothing: the disk's own rate",
        plan_disk_reads,
        Deferred("runner.operations.files.prepare", "prepare_disk_read"),
        family=families.FILES,
    ),
]
