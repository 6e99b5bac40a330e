"""Follow one group's workers until all have answered, one fails or none makes progress."""

import time
from collections import deque
from typing import NamedTuple

from runner.harness.protocol.messages import START_UP, Arrived, Failed, Measured, Progress, Refused
from runner.model.point import Point

# A rank that dies makes its peers fail, and their reports can arrive first. Wait this many
# seconds for the report of the death itself.
_GRACE = 0.6
_GRACE_ON_GPUS = 5.0  # a killed process closes its sockets first, and frees its GPU long after


class Failure(NamedTuple):
    status: str
    reason: str
    stage: str


class Watch:
    def __init__(self, point: Point, timeout: float) -> None:
        # Maps each worker's rank in the whole run to its rank in the group.
        self.workers = {worker: rank for rank, worker in enumerate(point.workers)}
        self.gate = 0  # the last gate that the group has arrived at
        self._point = point
        self._timeout = timeout
        self._deadline = 0.0
        self._answers: list[deque[Measured | Refused]] = [deque() for _ in self.workers]
        self._progress = [Progress(ticks=0, stage=START_UP, stopped=False)] * len(self.workers)
        self._failures: list[tuple[int, Failed]] = []
        self._given_up = False

    def begin(self) -> None:
        """Set the deadline for the next point."""
        self._deadline = time.monotonic() + (self._grace() if self._failures else self._timeout)

    def _grace(self) -> float:
        """Return the seconds to wait, after a failure, for the report of what caused it."""
        has_death = any(failed.died for _, failed in self._failures)
        a_death_may_follow = not has_death and len(self._failures) < len(self.workers)
        if a_death_may_follow and self._point.placement != "cpu":
            return _GRACE_ON_GPUS
        return _GRACE

    def hear(self, worker: int, body: object) -> None:
        if self._given_up:
            return
        rank = self.workers.get(worker, 0)
        advanced = True
        if isinstance(body, Failed):
            self._failures.append((rank, body))
            self._deadline = min(self._deadline, time.monotonic() + self._grace())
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
        """Take each worker's answer for the point that is over. Return None if the point failed."""
        if self._given_up:
            return None
        return [answers.popleft() for answers in self._answers]

    def failure(self) -> Failure:
        """Return the failure that ended the watch."""
        if self._failures:
            # A rank that dies makes the others fail too, so a death is the cause. A rank that
            # raises stays alive and harms no other.
            deaths = [(rank, failed) for rank, failed in self._failures if failed.died]
            rank, failed = (deaths or self._failures)[0]
            status = "timeout" if failed.timed_out else "error"
            reason = f"during {failed.stage}, {self._name([rank])} {failed.what}"
            return Failure(status, reason, failed.stage)
        stuck = self._stuck_ranks()
        stage = self._progress[stuck[0]].stage
        reason = f"during {stage}, {self._name(stuck)} made no progress for {self._timeout:g} s"
        return Failure("timeout", reason, stage)

    def _stuck_ranks(self) -> list[int]:
        """Return the ranks that a signal has stopped, or else the ranks furthest behind."""
        stopped = [rank for rank, progress in enumerate(self._progress) if progress.stopped]
        if stopped:
            return stopped
        least = min(progress.ticks for progress in self._progress)
        return [rank for rank, progress in enumerate(self._progress) if progress.ticks == least]

    def _name(self, ranks: list[int]) -> str:
        point = self._point
        if point.ranks > 1 and len(ranks) == point.processes:
            everyone = f"rank 0 to {point.ranks - 1}"
            return f"the worker of {everyone}" if point.processes == 1 else f"all of {everyone}"
        more = f" and {len(ranks) - 8} more" if len(ranks) > 8 else ""
        return ", ".join(map(point.rank_map.name, ranks[:8])) + more
