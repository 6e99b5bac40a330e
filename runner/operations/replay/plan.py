"""Turn each of a trace's collectives into that collective's own point."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from runner.model import traffic
from runner.model.case import Case
from runner.model.collectives import ALIGNMENT, BUCKETED, COLLECTIVES
from runner.model.dtypes import ITEMSIZE
from runner.model.groups import Ranks
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.point import Point
from runner.model.topology import Process, Topology
from runner.model.trace import NEEDS_A_TRACE, REPLAY, Traced
from runner.model.traffic import Counts, Matrix
from runner.model.units import counted
from runner.operations import collectives

_COLLECTIVES = {operation.name: operation for operation in collectives.OPERATIONS}
_OF_A_BUCKET = ("trace", "job_group", "job_hardware")
_MOST_ON_THE_CPU = 8  # ranks, unless `gpus` asks for more


def split(job: Job, processes: Sequence[Process], launched: bool) -> list[Job]:
    """A job for each set of groups, with the collectives that run in it."""
    if not (trace := job.traced):
        return [job]
    # Unless a device is named, what went through Gloo in the job does so again.
    devices = {"gloo": "cpu"} if job.device.name == "auto" else {}
    used = {devices.get(traced.backend, job.device.name) for traced in trace.collectives}
    gpus = len(processes[0].machine.gpus) * (used != {"cpu"})
    usual = min(trace.world, max(gpus, 2) if gpus else _MOST_ON_THE_CPU)
    ranks = len(processes) if launched else job.gpus or usual
    parts: dict[tuple[str, str, tuple[Ranks, ...]], list[Traced]] = defaultdict(list)
    for traced in trace.collectives:
        group = traced.group.resized(ranks)
        members = traced.groups if ranks == trace.world else group.siblings()
        parts[devices.get(traced.backend, job.device.name), group.kind, members].append(traced)
    return [
        job.replace(
            device=replace(job.device, name=device),
            gpus=job.gpus or ranks,
            group=kind,
            members=members,
            replayed=tuple(own),
        )
        for (device, kind, members), own in parts.items()
    ]


def plan(job: Job, topology: Topology) -> Iterator[Point]:
    if not (trace := job.traced):
        yield Point.of(job, topology).refuse(NEEDS_A_TRACE)
        return
    for traced, is_traced in _with_buckets(job):
        point, columns = _point(job, topology, traced), trace.columns(traced)
        columns = columns if is_traced else {name: columns[name] for name in _OF_A_BUCKET}
        assert job.gpus  # `split` has set it
        if job.gpus != trace.world:
            columns["resized_ranks"] = job.gpus
            change = "shrunk" if job.gpus < trace.world else "grown"
            point = point.remark(
                f"the job had {counted(trace.world, 'rank')}, and its groups are {change} to fit "
                f"{job.gpus:,}"
            )
        point = point.remark(traced.remark) if traced.remark else point
        yield point.replace(other_axes={**point.other_axes, **columns})


def _with_buckets(job: Job) -> Iterator[tuple[Traced, bool]]:
    """The job's own collectives, and then those that go in buckets at each of `sizes`."""
    yield from ((traced, True) for traced in job.replayed)
    sizes = defaultdict(list)
    for traced in (traced for traced in job.replayed if traced.operation in BUCKETED):
        sizes[traced.operation, traced.dtype, traced.group].append(traced)
    for own in sizes.values():
        new = sorted({*(job.sizes or ())} - {traced.nbytes for traced in own})
        yield from ((replace(own[0], nbytes=size), False) for size in new)


def _point(job: Job, topology: Topology, traced: Traced) -> Point:
    """A library gets the exact size. A schedule's slices are rounded up to 16 bytes."""
    collective, ranks = COLLECTIVES.get(traced.operation), topology.ranks
    exact = size = traced.nbytes
    if collective and traced.dtype:
        exact = _rounded_up(size, ITEMSIZE[traced.dtype] * collective.blocks(ranks))
        size = _rounded_up(size, ALIGNMENT * ranks) if collective.split else exact
    matrix = traced.counts and _matrix(traced.counts, ranks, traced.nbytes)
    own = job.replace(
        operation=traced.operation,
        dtype=traced.dtype or job.dtype,
        sizes=[matrix.mean if matrix else size],
        traffic=matrix or None,
    )
    (point,) = _COLLECTIVES[traced.operation].plan(own, topology)
    if not matrix and collective and "strategy" not in job.code:
        point = point.replace(size_bytes=exact)
    return point.replace(requested_bytes=traced.nbytes or None)


def _matrix(counts: Counts, ranks: int, nbytes: int) -> Matrix:
    """For another rank count, each rank takes after those at its place in the job's group."""
    edges = [rank * len(counts) // ranks for rank in range(ranks + 1)]
    places = [slice(first, max(end, first + 1)) for first, end in pairwise(edges)]
    cells = [[sum(sum(row[to]) for row in counts[own]) for to in places] for own in places]
    scale = 1 if ranks == len(counts) else nbytes / max(traffic.mean(cells), 1)
    rows = (tuple(_rounded_up(round(cell * scale), ALIGNMENT) for cell in row) for row in cells)
    return Matrix("trace", tuple(rows))


def _rounded_up(nbytes: int, unit: int) -> int:
    return -(-nbytes // unit) * unit


def prepare(point: Point, context: Any) -> Case:
    return _COLLECTIVES[point.operation].prepare(point, context)


OPERATIONS = [
    Operation(
        REPLAY,
        "the collectives of a training job's trace=FILE, in its groups",
        plan,
        prepare,
        spans_hosts=True,
        overlaps=True,
        split=split,
    )
]
