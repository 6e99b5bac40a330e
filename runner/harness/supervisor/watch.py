"""Follow one group's workers until all have answered, one fails or none makes progress."""

import time
from collections import deque

from runner.harness.protocol.messages import START_UP, Arrived, Failed, Measured, Progress, Refused
from runner.model.point import Point

# A rank that dies makes its peers fail, and their reports can arrive first. Wait this many
# seconds for the report of the death itself.
_GRACE = 0.6


class Watch:
    def __init__(self, point: Point, timeout: float) -> None:
        self.workers = {worker: rank for rank, worker in enumerate(point.workers)}
        self.gate = 0  # the last that the group has arrived at
        self._point, self._timeout, self._deadline = point, timeout, 0.0
        self._answers: list[deque[Measured | Refused]] = [deque() for _ in self.workers]
        self._progress = [Progress(0, START_UP, False)] * len(self.workers)
        self._failures: list[tuple[int, Failed]] = []
        self._given_up = False

    def begin(self) -> None:
        """The next point."""
        self._deadline = time.monotonic() + (_GRACE if self._failures else self._timeout)

    def hear(self, worker: int, body: object) -> None:
        if self._given_up:
            return
        rank, advanced = self.workers.get(worker, 0), True
        if isinstance(body, Failed):
            self._failures.append((rank, body))
            self._deadline = min(self._deadline, time.monotonic() + _GRACE)
        elif isinstance(body, Progress):
            advanced = body.ticks != self._progress[rank].ticks
            self._progress[rank] = body
        elif isinstance(body, Arrived):
            self.gate = body.gate
        elif isinstance(body, Measured | Refused):
            self._answers[rank].append(body)
        if advanced and not self._failures:
            self._deadline = time.monotonic() + self._timeout

    def over(self) -> bool:
        if all(self._answers):
            return True
        self._given_up = time.monotonic() > self._deadline
        return self._given_up

    def answers(self) -> list[Measured | Refused] | None:
        """Each worker's for the point that is over, unless it has failed."""
        return None if self._given_up else [own.popleft() for own in self._answers]

    def verdict(self) -> tuple[str, str, str]:
        """Status, reason and stage of the failure that ended the watch."""
        if self._failures:
            # A dead rank makes the others fail too; one that raised stays alive, so it does not.
            rank, failure = min(self._failures, key=lambda item: not item[1].died)
            reason = f"during {failure.stage}, {self._name([rank])} {failure.what}"
            return "timeout" if failure.timed_out else "error", reason, failure.stage
        least = min(progress.ticks for progress in self._progress)
        behind = [rank for rank, progress in enumerate(self._progress) if progress.ticks == least]
        behind = [rank for rank, own in enumerate(self._progress) if own.stopped] or behind
        stage = self._progress[behind[0]].stage
        reason = f"during {stage}, {self._name(behind)} made no progress for {self._timeout:g} s"
        return "timeout", reason, stage

    def _name(self, ranks: list[int]) -> str:
        point = self._point
        if point.ranks > 1 and len(ranks) == point.processes:
            everyone = f"rank 0 to {point.ranks - 1}"
            return f"the worker of {everyone}" if point.processes == 1 else f"all of {everyone}"
        more = f" and {len(ranks) - 8} more" if len(ranks) > 8 else ""
        return ", ".join(map(point.topology.name, ranks[:8])) + more
