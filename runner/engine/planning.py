"""Place each job's ranks and list its points, before anything is measured."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from runner import operations
from runner.engine.placement import place
from runner.harness.messages import Task
from runner.model import axes, limits
from runner.model.errors import UsageError
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.point import Point
from runner.model.topology import CAVEATS, Process, Topology
from runner.model.units import counted

_COLUMN_OF = {axis.set_by: name for name, axis in axes.DECLARED.items()}


@dataclass(frozen=True)
class PlannedJob:
    job: Job
    operation: Operation
    topology: Topology
    points: list[Point]

    def task(self, points: list[Point], log: str | None = None) -> Task:
        job = self.job
        return Task(
            self.operation.prepare, points, job.timing, job.timeout, job.env, log, job.check_every
        )

    def again(self, job: Job) -> "PlannedJob":
        """For a variation of the job, on the same ranks and in the same repeat."""
        repeat = self.points[0].repeat
        points = [point.replace(repeat=repeat) for point in self.operation.plan(job, self.topology)]
        return replace(self, job=job, points=points)


class Plan:
    """Jobs in order, and their points by id: several jobs may ask for the same one."""

    def __init__(self, jobs: Sequence[Job], processes: Sequence[Process], launched: bool) -> None:
        self.jobs: list[PlannedJob] = []
        self.points: dict[str, Point] = {}
        self._asked = 0
        for repeat in range(jobs[0].repeats):  # whole passes, so that drift shows between repeats
            for job in jobs:
                operation = operations.of(job)
                if launched and not operation.spans_hosts:
                    raise UsageError(
                        f"{job.operation} measures one machine; run it without torchrun"
                    )
                topology = place(
                    job,
                    processes,
                    operation.default_ranks(len(processes[0].machine.gpus)),
                    launched,
                )
                self.jobs.append(
                    PlannedJob(
                        job,
                        operation,
                        topology,
                        self._registered(operation.plan(job, topology), repeat),
                    )
                )

    def headline(self) -> str:
        """States every placement, as the first line of output must."""
        parts = []
        for placement in dict.fromkeys(planned.topology.placement for planned in self.jobs):
            topologies = [
                planned.topology for planned in self.jobs if planned.topology.placement == placement
            ]
            counts = sorted({topology.ranks for topology in topologies})
            ranks = ", ".join([*map(str, counts[:-1]), counted(counts[-1], "rank")])
            where = {
                "cpu": "on the CPU",
                "shared": "sharing GPUs",
                "dedicated": "with GPUs to themselves" if counts[-1] > 1 else "on a GPU",
            }
            hosts = (
                f" on {len(topologies[0].host_names)} hosts"
                if len(topologies[0].host_names) > 1
                else ""
            )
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
        return list(dict.fromkeys(reason for reason in reasons if reason))

    def unused(self, keys: Iterable[str]) -> list[str]:
        """Those of `keys` that nothing in the run uses."""
        running = [point for point in self.points.values() if not point.refused]

        def is_used(key: str) -> bool:
            group, _, name = key.partition(".")
            if group == "strategy" and name:
                given = (getattr(point, "strategy_params", None) or "" for point in running)
                return any(f" {name}=" in f" {text}" for text in given)
            if key == "graph":
                asked = any(planned.job.graph for planned in self.jobs)
                return not asked or any(point.graph for point in self.points.values())
            if key == "launch":  # it may be what a point was refused for
                return any(getattr(point, key, None) for point in self.points.values())
            column = _COLUMN_OF.get("env" if group == "env" else key)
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
