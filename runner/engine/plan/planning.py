"""Place each job's ranks and list its points, before anything is measured."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from runner import operations
from runner.engine.plan import confinement
from runner.engine.plan.placement import place
from runner.harness.protocol.messages import Task
from runner.model import axes, groups, limits
from runner.model.errors import UsageError
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.point import Point
from runner.model.topology import CAVEATS, Process, Topology
from runner.model.units import counted

_FOR_GROUPS = {
    "group_size": groups.SIZED,
    "rounds": [groups.NODE_PAIRS],
    "retest": [groups.NODE_PAIRS],
}


Round = list[list[Point]]  # the points of each group that runs in it


@dataclass(frozen=True)
class PlannedJob:
    job: Job
    operation: Operation
    rounds: list[Round]

    @property
    def points(self) -> list[Point]:
        return [point for together in self.rounds for points in together for point in points]

    @property
    def topology(self) -> Topology:
        """The first group's."""
        return self.rounds[0][0][0].topology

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
            [[point.replace(repeat=repeat) for point in points] for points in together]
            for together in self.rounds
        ]
        return replace(self, rounds=rounds)


class Plan:
    """Jobs in order, and their points by id: several jobs may ask for the same one."""

    def __init__(
        self, jobs: Sequence[Job], processes: Sequence[Process], launcher: str | None = None
    ) -> None:
        self.jobs: list[PlannedJob] = []
        self.points: dict[str, Point] = {}
        self.processes, self.launcher = processes, launcher
        self._asked = 0
        parts = [
            (part, operation)
            for job, operation in zip(jobs, map(operations.of, jobs), strict=True)
            for part in operation.split(job, processes, bool(launcher))
        ]
        for repeat in range(jobs[0].repeats):  # whole passes, so that drift shows between repeats
            for job, operation in parts:
                rounds = [
                    [self._registered(_points(job, operation, own), repeat) for own in together]
                    for together in place(job, operation, processes, launcher)
                ]
                self.jobs.append(PlannedJob(job, operation, rounds))
        confinement.check(self.points.values(), processes)

    def headline(self) -> str:
        """States every placement, as the first line of output must."""
        parts = []
        every = [own[0].topology for job in self.jobs for each in job.rounds for own in each]
        for placement in dict.fromkeys(topology.placement for topology in every):
            topologies = [topology for topology in every if topology.placement == placement]
            counts = sorted({topology.ranks for topology in topologies})
            ranks = ", ".join([*map(str, counts[:-1]), counted(counts[-1], "rank")])
            where = {
                "cpu": "on the CPU",
                "shared": "sharing GPUs",
                "dedicated": "with GPUs to themselves" if counts[-1] > 1 else "on a GPU",
            }
            nodes = len({name for topology in topologies for name in topology.host_names})
            hosts = f" on {nodes} hosts" if nodes > 1 else ""
            caveat = f"; {CAVEATS[placement]}" if placement in CAVEATS else ""
            parts.append(
                f"placement {placement}: {ranks} {where[placement]} "
                f"({topologies[0].hardware}){hosts}{caveat}"
            )
        names = ", ".join(dict.fromkeys(planned.job.experiment for planned in self.jobs))
        return f"{names}: {' | '.join(parts)}"

    def remarks(self) -> list[str]:
        """What the user should know before reading the numbers."""
        reasons = (point.reason for point in self.points.values() if not point.refused)
        found = list(dict.fromkeys(reason for reason in reasons if reason))
        machines = [process.machine for process in self.processes]
        bare = next((machine for machine in machines if not machine.gpus), None)
        automatic = any(planned.job.device.name == "auto" for planned in self.jobs)
        if bare and automatic and any(machine.gpus for machine in machines):
            found.append(f"all ranks run on the CPU, since on {bare.host} {bare.no_gpu}")
        gpus = len({gpu.uuid for machine in machines for gpu in machine.gpus})
        spans = any(planned.operation.spans_hosts for planned in self.jobs)
        if self.launcher and spans and len(machines) < gpus:
            found.append(
                f"{self.launcher} started {counted(len(machines), 'rank')} for {gpus} GPUs; "
                "collectives use the others only with a process for each"
            )
        nodes = len({process.node for process in self.processes})
        for job in (planned.job for planned in self.jobs):
            if job.group == groups.NODE_PAIRS and (job.rounds or nodes) < nodes - 1 + nodes % 2:
                found.append(
                    f"with rounds={job.rounds}, each node meets that many of the {nodes - 1} others"
                )
        return list(dict.fromkeys(found))

    def unused(self, keys: Iterable[str]) -> list[str]:
        """Those of `keys` that nothing in the run uses."""
        running = [point for point in self.points.values() if not point.refused]

        def is_used(key: str) -> bool:
            group, _, name = key.partition(".")
            if group == "strategy" and name:
                given = (getattr(point, "strategy_params", None) or "" for point in running)
                return any(f" {name}=" in f" {text}" for text in given)
            if key in ("graph", "in_place"):
                asked = any(getattr(planned.job, key) for planned in self.jobs)
                return not asked or any(getattr(point, key) for point in self.points.values())
            if key == "buffers":
                asked = any(planned.job.buffers != "plain" for planned in self.jobs)
                return not asked or any(getattr(point, key, None) for point in self.points.values())
            if key == "group":
                return all(
                    planned.job.group in (groups.ALL, planned.topology.group)
                    for planned in self.jobs
                ) or any(planned.operation.spans_hosts for planned in self.jobs)
            if key in _FOR_GROUPS:
                return any(point.group in _FOR_GROUPS[key] for point in running)
            if key in ("launch", "overlap"):  # it may be what a point was refused for
                return any(getattr(point, key, None) for point in self.points.values())
            column = axes.set_by(key)
            return not column or any(getattr(point, column, None) is not None for point in running)

        return [key for key in keys if running and not is_used(key)]

    def _registered(self, points: Iterable[Point], repeat: int) -> list[Point]:
        listed = []
        for point in points:
            point = point.replace(repeat=repeat) if repeat else point
            listed.append(self.points.setdefault(point.id, point))
            self._asked += 1
            if self._asked > limits.POINTS:
                raise UsageError(
                    f"the run has more points than the limit of {limits.POINTS:,}; split it"
                )
        return listed


def _points(job: Job, operation: Operation, topology: Topology) -> Iterator[Point]:
    for point in operation.plan(job, topology):
        point = point.replace(operation_family=operation.family)
        point = _beside(point, job.overlap) if job.overlap and operation.overlaps else point
        yield point.refuse(_why_not_here(point))


def _beside(point: Point, computation: str) -> Point:
    point, variables = point.replace(overlap=computation), point.topology.machine.variables
    if point.timing != "steady" or point.straggler_delay_s:
        return point.refuse(f"overlap={computation} needs timing=steady, and no straggler")
    one_queue = {**variables, **point.variables}.get("CUDA_DEVICE_MAX_CONNECTIONS") == "1"
    if one_queue and point.placement != "cpu":
        return point.remark("with CUDA_DEVICE_MAX_CONNECTIONS=1 both share one hardware queue")
    return point


def _why_not_here(point: Point) -> str | None:
    topology = point.topology
    if topology.group == groups.NODE_PAIRS and point.hosts < 2:
        return "a pair of nodes needs two or more, under srun, mpirun or torchrun"
    hidden = topology.views and not point.process_per_rank
    if hidden and len({topology.members[rank] for rank in point.used_ranks}) > 1:
        return (
            "this is one process, and each task sees only its own GPUs; let all see the "
            "node's, as with --gpus-per-node in place of --gpus-per-task"
        )
    return None
