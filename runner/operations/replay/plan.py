"""Turn each collective of a trace into a point of that collective's operation."""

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
from runner.model.rank_map import Process, RankMap
from runner.model.trace import NEEDS_A_TRACE, NO_SIZE, REPLAY, UNSIZED, Mesh, Traced
from runner.model.traffic import Counts, Matrix
from runner.model.units import counted
from runner.operations import collectives

_COLLECTIVES = {operation.name: operation for operation in collectives.OPERATIONS}
_OF_A_BUCKET = ("trace", "job_group", "job_call", "job_hardware")
_MOST_ON_THE_CPU = 8  # ranks, unless `gpus` asks for more


def split(job: Job, processes: Sequence[Process], under_a_launcher: bool) -> list[Job]:
    """Return a job for each set of groups, with the collectives that run in those groups."""
    if not (trace := job.traced):
        return [job]
    # Unless the job names a device, what the training job sent through Gloo goes through Gloo.
    devices = {"gloo": "cpu"} if job.device.name == "auto" else {}
    used = {devices.get(traced.backend, job.device.name) for traced in trace.collectives}
    gpus = 0 if used == {"cpu"} else len(processes[0].machine.gpus)
    if under_a_launcher:
        ranks = len(processes)
    elif job.gpus:
        ranks = job.gpus
    elif gpus:
        ranks = min(trace.world, max(gpus, 2))
    else:
        ranks = min(trace.world, _MOST_ON_THE_CPU)
    parts: dict[tuple[str, str, tuple[Ranks, ...]], list[Traced]] = defaultdict(list)
    mesh = Mesh((traced.operation, traced.group) for traced in trace.collectives)
    for traced in trace.collectives:
        group = mesh.resized(traced.operation, traced.group, ranks)
        members = traced.groups if ranks == trace.world else group.siblings()
        parts[devices.get(traced.backend, job.device.name), group.kind, members].append(traced)
    return [
        job.replace(
            device=replace(job.device, name=device),
            gpus=job.gpus or ranks,
            group=kind,
            members=members,
            replayed=tuple(replayed),
        )
        for (device, kind, members), replayed in parts.items()
    ]


def plan(job: Job, rank_map: RankMap) -> Iterator[Point]:
    if not (trace := job.traced):
        yield Point.of(job, rank_map).refuse(NEEDS_A_TRACE)
        return
    for traced, is_traced in _with_buckets(job):
        point = _point(job, rank_map, traced)
        columns = trace.columns(traced)
        if not is_traced:
            columns = {name: columns[name] for name in _OF_A_BUCKET}
        assert job.gpus  # `split` has set it
        if job.gpus != trace.world:
            columns["resized_ranks"] = job.gpus
            change = "shrunk" if job.gpus < trace.world else "grown"
            point = point.remark(
                f"the job had {counted(trace.world, 'rank')}, and its groups are {change} to fit "
                f"{job.gpus:,}"
            )
        if traced.through and traced.operation != UNSIZED:
            point = point.remark(f"the job ran it through {traced.through}")
        if traced.remark:
            point = point.remark(traced.remark)
        yield point.replace(other_axes={**point.other_axes, **columns})


def _with_buckets(job: Job) -> Iterator[tuple[Traced, bool]]:
    """Yield each traced collective with True, and then further bucket sizes with False.

    A collective that goes in buckets also runs at each of `sizes` that the trace does not have.
    """
    alike = defaultdict(list)
    for traced in job.replayed:
        yield traced, True
        if traced.operation in BUCKETED:
            alike[traced.operation, traced.dtype, traced.group, traced.through].append(traced)
    for buckets in alike.values():
        new = sorted({*(job.sizes or ())} - {traced.nbytes for traced in buckets})
        for size in new:
            yield replace(buckets[0], nbytes=size), False


def _point(job: Job, rank_map: RankMap, traced: Traced) -> Point:
    """Plan one collective.

    A library gets the exact size. A schedule's slices are rounded up to 16 bytes.
    """
    if traced.operation == UNSIZED:
        return Point.of(job.replace(operation=UNSIZED), rank_map).refuse(NO_SIZE)
    collective = COLLECTIVES.get(traced.operation)
    ranks = rank_map.ranks
    exact = size = traced.nbytes
    if collective and traced.dtype:
        exact = _rounded_up(size, ITEMSIZE[traced.dtype] * collective.blocks(ranks))
        size = _rounded_up(size, ALIGNMENT * ranks) if collective.split else exact
    matrix = _matrix(traced.counts, ranks, traced.nbytes) if traced.counts else None
    single = job.replace(
        operation=traced.operation,
        dtype=traced.dtype or job.dtype,
        sizes=[matrix.mean if matrix else size],
        traffic=matrix,
    )
    (point,) = _COLLECTIVES[traced.operation].plan(single, rank_map)
    if not matrix and collective and "strategy" not in job.code:
        point = point.replace(size_bytes=exact)
    return point.replace(requested_bytes=traced.nbytes or None)


def _matrix(counts: Counts, ranks: int, nbytes: int) -> Matrix:
    """Return the traced `counts` as a matrix for `ranks` ranks.

    When 8 traced ranks become 4, rank 0 stands for the traced ranks 0 and 1. When 4 become 8, ranks
    0 and 1 both take after the traced rank 0. The matrix is then scaled to a mean of `nbytes`.
    """
    edges = [rank * len(counts) // ranks for rank in range(ranks + 1)]
    places = [slice(first, max(end, first + 1)) for first, end in pairwise(edges)]

    def between(senders: slice, receivers: slice) -> int:
        return sum(sum(row[receivers]) for row in counts[senders])

    cells = [[between(senders, receivers) for receivers in places] for senders in places]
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
