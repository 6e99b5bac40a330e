"""A soak: repeat a run's points until its time is up. No row of an earlier pass stays in memory."""

import time
from collections.abc import Iterator
from itertools import count

from runner.engine.measure.loop import Loop
from runner.engine.measure.progress import Observer
from runner.engine.plan.planning import Plan
from runner.model.columns import Row
from runner.model.units import format_duration


class Soak:
    def __init__(self, duration: float, seconds_before: object) -> None:
        """`seconds_before` is how long a resumed soak has run, as environment.json says."""
        self.duration = duration
        self._began = time.monotonic()
        if isinstance(seconds_before, int | float):
            self._began -= seconds_before

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def further_passes(
        self, loop: Loop, plan: Plan, rows: dict[str, Row], observer: Observer
    ) -> Iterator[None]:
        """Measure pass after pass, and yield after each. `rows` then holds only that pass's rows.

        The soak ends early when a node is lost, or when a pass has measured nothing.
        """
        last_repeat = max(row["repeat"] or 0 for row in rows.values())
        for repeat in count(last_repeat + 1):
            measured_any = any(row["status"] in ("ok", "wrong") for row in rows.values())
            if self.seconds >= self.duration or loop.pool.lost or not measured_any:
                return
            rows.clear()
            so_far = f"{format_duration(self.seconds)} of {format_duration(self.duration)}"
            observer.message(f"pass {repeat + 1}, after {so_far}")
            observer.expect(len(plan.points))
            jobs = (planned.in_repeat(repeat) for planned in plan.jobs)
            loop.measure(jobs, rows, deadline=self._began + self.duration)
            yield
