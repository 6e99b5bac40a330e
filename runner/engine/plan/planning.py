"""Place each job's ranks and list its points, before anything is measured."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from runner import operations
from runner.engine.plan import confinement
from runner.engine.plan.placement import place
from runner.harness.protocol.messages import Task
from runner.model import axes, families, groups, limits
from runner.model.errors import UsageError
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.point import Point
from runner.model.rank_map import CAVEATS, MPS, Process, RankMap
from runner.model.units import counted
from runner.model.wording import joined

_KINDS_OF_GROUP_BY_KEY = {  # each of these keys applies only to some kinds of group
    "group_size": groups.SIZED,
    "rounds": [groups.NODE_PAIRS],
    "retest": groups.OF_NODES,
}


PointsByGroup = list[list[Point]]  # one round: the points of each group that runs in it


@dataclass(frozen=True)
class PlannedJob:
    job: Job
    operation: Operation
    rounds: list[PointsByGroup]

    @property
    def points(self) -> list[Point]:
        return [point for round_ in self.rounds for points in round_ for point in points]

    @property
    def rank_maps(self) -> list[RankMap]:
        """The rank map of each group, in all rounds."""
        return [points[0].rank_map for round_ in self.rounds for points in round_]

    @property
    def rank_map(self) -> RankMap:
        """The rank map of the first group."""
        return self.rounds[0][0][0].rank_map

    def task(self, points: list[Point], log: str | None = None) -> Task:
        job = self.job
        return Task(
            operation=self.operation.name,
            prepare=self.operation.prepare,
            points=points,
            timing=job.timing,
            timeout=job.timeout,
            env=job.env,
            log=log,
            check_every=job.check_every,
        )

    def in_repeat(self, repeat: int) -> "PlannedJob":
        rounds = [
            [[point.replace(repeat=repeat) for point in points] for points in round_]
            for round_ in self.rounds
        ]
        return replace(self, rounds=rounds)


class Plan:
    """A run's jobs in order, and their points by id. Several jobs may ask for the same point."""

    def __init__(
        self, jobs: Sequence[Job], processes: Sequence[Process], launcher: str | None = None
    ) -> None:
        self.jobs: list[PlannedJob] = []
        self.points: dict[str, Point] = {}
        self.processes = processes
        self.launcher = launcher
        self._points_asked_for = 0
        parts = []
        for job in jobs:
            operation = operations.of(job)
            parts += [(part, operation) for part in operation.split(job, processes, bool(launcher))]
        for repeat in range(jobs[0].repeats):  # whole passes, so that drift shows between repeats
            for job, operation in parts:
                rounds = [
                    [self._registered(_points(job, operation, each), repeat) for each in rank_maps]
                    for rank_maps in place(job, operation, processes, launcher)
                ]
                self.jobs.append(PlannedJob(job, operation, rounds))
        confinement.refuse_confined_gpus(self.points.values(), processes)

    def headline(self) -> str:
        """Return the first line of the output, which must state every placement."""
        by_placement: dict[str, list[RankMap]] = {}
        for planned in self.jobs:
            for rank_map in planned.rank_maps:
                by_placement.setdefault(rank_map.placement, []).append(rank_map)
        parts = [_placement_text(placement, each) for placement, each in by_placement.items()]
        names = ", ".join(dict.fromkeys(planned.job.experiment for planned in self.jobs))
        return f"{names}: {' | '.join(parts)}"

    def remarks(self) -> list[str]:
        """Return what the user should know before reading the numbers."""
        found = [point.reason for point in self._running_points() if point.reason]
        machines = [process.machine for process in self.processes]
        no_gpu = next((machine for machine in machines if not machine.gpus), None)
        automatic = any(planned.job.device.name == "auto" for planned in self.jobs)
        if no_gpu and automatic and any(machine.gpus for machine in machines):
            found.append(f"all ranks run on the CPU, since on {no_gpu.host} {no_gpu.no_gpu}")

        on_gpus = any(point.placement != "cpu" for point in self._running_points())
        if on_gpus and any(machine.mps for machine in machines):
            found.append("an MPS server is running already, and the workers use it")

        gpus = len({gpu.uuid for machine in machines for gpu in machine.gpus})
        spans_hosts = any(planned.operation.spans_hosts for planned in self.jobs)
        if self.launcher and spans_hosts and len(machines) < gpus:
            found.append(
                f"{self.launcher} started {counted(len(machines), 'rank')} for {gpus} GPUs; "
                "collectives use the others only with a process for each"
            )

        nodes = len({process.node for process in self.processes})
        rounds_for_all_pairs = nodes if nodes % 2 else nodes - 1
        for job in (planned.job for planned in self.jobs):
            if job.group == groups.NODE_PAIRS and job.rounds and job.rounds < rounds_for_all_pairs:
                found.append(
                    f"with rounds={job.rounds}, each node meets that many of the {nodes - 1} others"
                )
        return list(dict.fromkeys(found))

    def unused(self, keys: Iterable[str]) -> list[str]:
        """Return the keys among `keys` that nothing in the run uses."""
        running = self._running_points()
        if not running:
            return []
        return [key for key in keys if not self._uses(key, running)]

    def _running_points(self) -> list[Point]:
        return [point for point in self.points.values() if not point.refused]

    def _uses(self, key: str, running: Sequence[Point]) -> bool:
        """Return whether the key has an effect. A key that asks for nothing counts as used."""
        jobs = [planned.job for planned in self.jobs]
        if key.startswith("strategy."):
            argument = key.removeprefix("strategy.")
            given = (getattr(point, "strategy_params", None) or "" for point in running)
            return any(f" {argument}=" in f" {text}" for text in given)
        if key in ("graph", "in_place"):
            return not any(getattr(job, key) for job in jobs) or self._any_point_has(key)
        if key == "buffers":
            return all(job.buffers == "plain" for job in jobs) or self._any_point_has(key)
        if key == "device.mps":
            is_used = any(point.sharing == MPS for point in self.points.values())
            return is_used or not any(job.device.mps for job in jobs)
        if key in ("launch", "overlap"):
            return self._any_point_has(key)
        if key == "nodes":
            return self._any_point_has("virtual_nodes")
        if key == "sizes" and all(getattr(point, "file", None) for point in running):
            return False  # a user's file has its own size
        if key == "share_workers":
            has_copies = any(point.operation_family == families.COPIES for point in running)
            return has_copies or not any(job.share_workers for job in jobs)
        if key == "group":
            if any(planned.operation.spans_hosts for planned in self.jobs):
                return True
            return all(each.job.group in (groups.ALL, each.rank_map.group) for each in self.jobs)
        if key in _KINDS_OF_GROUP_BY_KEY:
            return any(point.group in _KINDS_OF_GROUP_BY_KEY[key] for point in running)
        column = axes.set_by(key)
        return not column or any(getattr(point, column, None) is not None for point in running)

    def _any_point_has(self, axis: str) -> bool:
        """Refused points count too, since the axis may be the reason for the refusal."""
        return any(getattr(point, axis, None) for point in self.points.values())

    def _registered(self, points: Iterable[Point], repeat: int) -> list[Point]:
        """Add the points to the plan and return them. An earlier point of the same id wins."""
        room = limits.POINTS - self._points_asked_for
        listed = list(islice(points, room + 1))
        if len(listed) > room:
            raise UsageError(
                f"the run has more points than the limit of {limits.POINTS:,}; split it"
            )
        self._points_asked_for += len(listed)
        if repeat:
            listed = [point.replace(repeat=repeat) for point in listed]
        return [self.points.setdefault(point.id, point) for point in listed]


def _placement_text(placement: str, rank_maps: Sequence[RankMap]) -> str:
    """Return a part of the headline, such as `placement dedicated: 1 rank on a GPU (H100)`."""
    *fewer, most = sorted({rank_map.ranks for rank_map in rank_maps})
    counts = [*map(str, fewer), counted(most, "rank")]
    ranks = joined(counts, len(counts))
    where = {
        "cpu": "on the CPU",
        "shared": "sharing GPUs",
        "dedicated": "with GPUs to themselves" if most > 1 else "on a GPU",
    }
    text = f"placement {placement}: {ranks} {where[placement]} ({rank_maps[0].hardware})"
    hosts = len({name for rank_map in rank_maps for name in rank_map.host_names})
    if hosts > 1:
        text += f" on {hosts} hosts"
    if placement in CAVEATS:
        text += f"; {CAVEATS[placement]}"
    return text


def _points(job: Job, operation: Operation, rank_map: RankMap) -> Iterator[Point]:
    for point in operation.plan(job, rank_map):
        point = point.replace(operation_family=operation.family)
        if job.hiding:
            point = _marked_as_users(point, job)
        if job.overlap and operation.overlaps:
            point = _beside_computation(point, job.overlap)
        yield point.refuse(_why_not_here(point))


def _marked_as_users(point: Point, job: Job) -> Point:
    """Say in the point's row that a shipped name stands for the user's code there."""
    for key in job.hiding:
        source = job.code[key]
        if getattr(point, key, None) == source.name:  # a copy has no strategy, for example
            point = point.remark(f"{key}={source.name} is the user's own, and not busbench's")
    if "operation" in job.hiding and point.operation_family is None:
        # Without a family, the row would get that of the shipped operation.
        point = point.replace(operation_family=families.OPERATIONS)
    return point


def _beside_computation(point: Point, computation: str) -> Point:
    point = point.replace(overlap=computation)
    if point.timing != "steady" or point.straggler_delay_s:
        return point.refuse(f"overlap={computation} needs timing=steady, and no straggler")
    variables = {**point.rank_map.machine.variables, **point.variables}
    one_queue = variables.get("CUDA_DEVICE_MAX_CONNECTIONS") == "1"
    if one_queue and point.placement != "cpu":
        return point.remark("with CUDA_DEVICE_MAX_CONNECTIONS=1 both share one hardware queue")
    return point


def _why_not_here(point: Point) -> str | None:
    rank_map = point.rank_map
    if rank_map.group == groups.NODE_PAIRS and point.hosts < 2:
        return "a pair of nodes needs two or more, under srun, mpirun or torchrun"
    sees_only_some_gpus = rank_map.views and not point.process_per_rank
    if sees_only_some_gpus and len({rank_map.members[rank] for rank in point.used_ranks}) > 1:
        return (
            "this is one process, and each task sees only its own GPUs; let all see the "
            "node's, as with --gpus-per-node in place of --gpus-per-task"
        )
    return None
