"""The run loop: measure a plan's points, and append each row as soon as it is known."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.engine.measure import sharing
from runner.engine.plan.planning import PlannedJob, PointsByGroup
from runner.harness.supervisor import supervisor
from runner.harness.supervisor.pool import Pool
from runner.harness.supervisor.rows import Outcome
from runner.model.columns import Row
from runner.model.machine import Machine
from runner.model.point import Point
from runner.results import folder as files
from runner.results import nccl_setups, worker_log


@dataclass
class Loop:
    pool: Pool
    folder: files.Folder
    show: Callable[[Row], None]
    machines: Sequence[Machine] = ()
    _clean_log_bytes: int = 0  # the start of workers.log that is known to hold no secret
    _saved_setups: set[str] = field(default_factory=set)

    def measure(
        self, jobs: Iterable[PlannedJob], rows: dict[str, Row], deadline: float = math.inf
    ) -> None:
        """Measure the points whose ids `rows` lacks. Add their rows to `rows` and to the folder.

        After `deadline`, which is a time of `time.monotonic`, only the retests of what has been
        measured are waited for.
        """
        try:
            for planned in sharing.joined(jobs):
                self._run(planned, _rounds(planned, rows), rows, deadline)
                if planned.job.retest:
                    from runner.engine.measure import retest  # needs pandas

                    self._run(planned, retest.rounds(planned, rows, self.machines), rows)
                if time.monotonic() > deadline:
                    break
        finally:
            self._clean_log_bytes = worker_log.scrub(self._log, self._clean_log_bytes)

    @property
    def _log(self) -> Path:
        return self.folder.path.resolve() / files.LOG

    def _run(
        self,
        planned: PlannedJob,
        rounds: Iterable[PointsByGroup],
        rows: dict[str, Row],
        deadline: float = math.inf,
    ) -> None:
        log = str(self._log)
        for round_ in rounds:
            tasks = [planned.task(points, log) for points in _still_to_run(round_, rows)]
            for outcomes in supervisor.supervise(self.pool, tasks):
                self._save(outcomes, rows)
                if time.monotonic() > deadline:
                    return

    def _save(self, outcomes: Sequence[Outcome], rows: dict[str, Row]) -> None:
        if new := [each for each in outcomes if each.row["point"] not in rows]:
            self._save_setups(new)
            samples = (sample for each in new for sample in each.samples)
            self.folder.append([each.row for each in new], samples)
        for each in new:
            rows[each.row["point"]] = each.row
            self.show(each.row)

    def _save_setups(self, outcomes: Sequence[Outcome]) -> None:
        setups = [each.nccl_setup for each in outcomes if each.nccl_setup]
        unsaved = [setup for setup in setups if setup.id not in self._saved_setups]
        nccl_setups.add(self.folder.path, unsaved)
        self._saved_setups.update(setup.id for setup in unsaved)


def _rounds(planned: PlannedJob, rows: dict[str, Row]) -> Iterator[PointsByGroup]:
    """Yield the job's rounds, and the further sizes that their results call for."""
    refinements = planned.job.refine if planned.operation.refine else 0
    for round_ in planned.rounds:
        yield round_
        so_far = round_
        for _ in range(refinements):
            more = [_refined(planned, points, rows) for points in so_far]
            yield more
            so_far = [old + new for old, new in zip(so_far, more, strict=True)]


def _still_to_run(round_: PointsByGroup, rows: dict[str, Row]) -> PointsByGroup:
    """Return each group's points at the steps where any group lacks a row.

    A group that has its row runs again too, so that the others are measured under the same load.
    """
    steps = {step for points in round_ for step, point in enumerate(points) if point.id not in rows}
    return [[point for step, point in enumerate(points) if step in steps] for points in round_]


def _refined(planned: PlannedJob, points: list[Point], rows: dict[str, Row]) -> list[Point]:
    """Return the further points that the operation asks for, on the same ranks and repeat."""
    assert planned.operation.refine
    job = planned.operation.refine(planned.job, [rows[point.id] for point in points])
    more = planned.operation.plan(job, points[0].rank_map) if job else ()
    return [
        point.replace(repeat=points[0].repeat, operation_family=points[0].operation_family)
        for point in more
    ]
