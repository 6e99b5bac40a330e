"""From jobs to tasks: place each job's ranks and list its points, before anything is measured."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from runner import limits, operations
from runner.config.schema import Config
from runner.errors import UsageError
from runner.harness.messages import Task
from runner.harness.placement import CAVEATS, Seat, place
from runner.harness.point import Point
from runner.results.columns import AXES
from runner.units import counted

_COLUMN_OF = {  # keys that only some operations use, and the column that shows it
    "sizes": "requested_bytes",
    "straggler.rank": "straggler_rank",
    "straggler.delay": "straggler_delay_s",
    "env": "library_env",
} | {key: key for key in (*AXES, "n")}


class Plan:
    """Tasks in order, and their points by name: several jobs may ask for the same one."""

    def __init__(self, jobs: Sequence[Config], seats: Sequence[Seat], launched: bool) -> None:
        self.tasks: list[Task] = []
        self.points: dict[str, Point] = {}
        self._asked = 0
        for repeat in range(jobs[0].repeats):  # whole passes, so that drift shows between repeats
            for job in jobs:
                operation = operations.known()[job.operation]
                if launched and not operation.spans_hosts:
                    raise UsageError(
                        f"{job.operation} measures one machine; run it without torchrun"
                    )
                site = place(
                    job, seats, operation.default_ranks(len(seats[0].machine.gpus)), launched
                )
                self.tasks.append(Task(job, site, self._noted(operation.plan(job, site), repeat)))

    def with_sizes(self, task: Task, sizes: list[int]) -> Task:
        """`task` again at other problem sizes."""
        job = replace(task.job, n=sizes)
        points = operations.known()[job.operation].plan(job, task.site)
        return replace(task, job=job, points=[p.but(repeat=task.points[0].repeat) for p in points])

    def headline(self) -> str:
        """States every placement, as the first line of output must."""
        parts = []
        for placement in dict.fromkeys(task.site.placement for task in self.tasks):
            sites = [task.site for task in self.tasks if task.site.placement == placement]
            counts = sorted({site.ranks for site in sites})
            ranks = ", ".join([*map(str, counts[:-1]), counted(counts[-1], "rank")])
            where = {
                "cpu": "on the CPU",
                "shared": "sharing GPUs",
                "dedicated": "with GPUs to themselves" if counts[-1] > 1 else "on a GPU",
            }
            hosts = f" on {len(sites[0].host_names)} hosts" if len(sites[0].host_names) > 1 else ""
            caveat = f"; {CAVEATS[placement]}" if placement in CAVEATS else ""
            parts.append(
                f"placement {placement}: {ranks} {where[placement]} "
                f"({sites[0].hardware}){hosts}{caveat}"
            )
        names = ", ".join(dict.fromkeys(task.job.experiment for task in self.tasks))
        return f"{names}: {' | '.join(parts)}"

    def notes(self, given: Iterable[str]) -> list[str]:
        """What the user should know before reading the numbers."""
        running = [point for point in self.points.values() if not point.refused]
        notes = list(dict.fromkeys(point.reason for point in running if point.reason))
        for key in given:
            column = _COLUMN_OF.get("env" if key.startswith("env.") else key)
            if column and running and all(getattr(point, column) is None for point in running):
                notes.append(f"{key} does not apply to anything in this run, and has no effect")
        if any(task.job.graph for task in self.tasks) and not any(
            p.graph for p in self.points.values()
        ):
            notes.append("graph does not apply to anything in this run, and has no effect")
        return notes

    def _noted(self, points: Iterable[Point], repeat: int) -> list[Point]:
        listed = []
        for point in points:
            point = point.but(repeat=repeat) if repeat else point
            listed.append(self.points.setdefault(point.id, point))
            self._asked += 1
            if self._asked > limits.POINTS:
                raise UsageError(
                    f"the run has more points than the limit of {limits.POINTS:,}; split it"
                )
        return listed
