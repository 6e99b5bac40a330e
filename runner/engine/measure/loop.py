"""The run loop: measure a plan's points, and append each row as soon as it is known."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from runner.engine.plan.planning import PlannedJob, Round
from runner.harness.supervisor import supervisor
from runner.harness.supervisor.pool import Pool
from runner.model import groups
from runner.model.columns import Row
from runner.model.machine import Machine
from runner.model.point import Point
from runner.results import folder as files
from runner.results import worker_log


@dataclass
class Loop:
    pool: Pool
    folder: files.Folder
    show: Callable[[Row], None]
    machines: Sequence[Machine] = ()
    _clean_log_bytes: int = 0

    def measure(
        self, jobs: Iterable[PlannedJob], rows: dict[str, Row], deadline: float = math.inf
    ) -> None:
        """Add what `rows`, which is by id, lacks to it and to the folder.

        After `deadline` (`time.monotonic`) no further point is waited for.
        """
        log = self.folder.path.resolve() / files.LOG
        batches = (
            outcomes
            for planned in jobs
            for together in self._rounds(planned, rows)
            for outcomes in supervisor.supervise(
                self.pool, [planned.task(points, str(log)) for points in _missing(together, rows)]
            )
        )
        try:
            for outcomes in batches:
                if new := [each for each in outcomes if each.row["point"] not in rows]:
                    samples = (sample for each in new for sample in each.samples)
                    self.folder.append([each.row for each in new], samples)
                for row, _ in new:
                    rows[row["point"]] = row
                    self.show(row)
                if time.monotonic() > deadline:
                    break
        finally:
            self._clean_log_bytes = worker_log.scrub(log, self._clean_log_bytes)

    def _rounds(self, planned: PlannedJob, rows: dict[str, Row]) -> Iterator[Round]:
        """The job's rounds, and those that their results call for."""
        for together in planned.rounds:
            yield together
            for _ in range(planned.job.refine if planned.operation.refine else 0):
                yield (more := [_refined(planned, points, rows) for points in together])
                together = [[*old, *new] for old, new in zip(together, more, strict=True)]
        if planned.job.retest and planned.topology.group == groups.NODE_PAIRS:
            from runner.engine.measure import retest

            yield from ([points] for points in retest.slow_pairs(planned, rows, self.machines))


def _missing(together: Round, rows: dict[str, Row]) -> Round:
    """Groups that have their row run again beside one that lacks it, to give it their load."""
    steps = {n for points in together for n, point in enumerate(points) if point.id not in rows}
    return [[point for n, point in enumerate(points) if n in steps] for points in together]


def _refined(planned: PlannedJob, points: list[Point], rows: dict[str, Row]) -> list[Point]:
    """The further points that the operation asks for, on the same ranks and in the same repeat."""
    assert planned.operation.refine
    job = planned.operation.refine(planned.job, [rows[point.id] for point in points])
    more = planned.operation.plan(job, points[0].topology) if job else ()
    return [
        point.replace(repeat=points[0].repeat, operation_family=points[0].operation_family)
        for point in more
    ]
