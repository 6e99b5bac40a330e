"""Run a job's points in fresh workers and turn whatever happens into rows. It measures nothing."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace

from runner.harness import rows
from runner.harness.messages import STAGES, Failed, Measured, Progress, Refused, Task
from runner.harness.pool import START_UP_TIMEOUT, Pool, PoolError
from runner.model.point import Point
from runner.model.topology import Process

# A rank that dies makes its peers fail, and their reports can arrive first. Wait this many
# seconds for the report of the death itself.
_GRACE = 0.6
_START_UP_TRIES = 2


def survey(pool: Pool) -> list[Process]:
    """Ask a worker in each process what its machine has."""
    pool.start(None, 1, START_UP_TIMEOUT)
    processes: dict[int, Process] = {}
    deadline = time.monotonic() + START_UP_TIMEOUT
    while len(processes) < pool.size:
        event = pool.receive(deadline)
        if event is None:
            raise PoolError(f"the GPU driver did not answer in {START_UP_TIMEOUT:g} s")
        if isinstance(event.body, Failed):
            raise PoolError(f"rank {event.rank} {event.body.what} while looking for devices")
        if isinstance(event.body, Process):
            processes[event.rank] = event.body
    return [processes[rank] for rank in sorted(processes)]


def supervise(pool: Pool, task: Task) -> Iterator[rows.Outcome]:
    """An outcome for every point, as soon as it is known. A failure costs only its own point."""
    yield from (rows.unmeasured(p, "unsupported", p.reason) for p in task.points if p.refused)
    waiting = deque(point for point in task.points if not point.refused)
    failed_starts = 0
    while waiting:
        watch = _Watch(pool, waiting[0], task.timeout)
        pool.start(replace(task, points=list(waiting)), waiting[0].processes, task.timeout)
        while waiting and (answers := watch.next_answers()):
            yield rows.answered(waiting.popleft(), answers)
        if waiting:
            status, reason, stage = watch.verdict()
            failed_starts = failed_starts + 1 if stage == STAGES[0] else 0
            for _ in range(len(waiting) if failed_starts == _START_UP_TRIES else 1):
                yield rows.unmeasured(waiting.popleft(), status, reason)


class _Watch:
    """Follows one set of workers until all have answered, one fails or none makes progress."""

    def __init__(self, pool: Pool, point: Point, timeout: float) -> None:
        self.pool, self.timeout = pool, timeout
        self.ranks, self.processes = point.ranks, point.processes
        self.answers: dict[int, deque[Measured | Refused]] = defaultdict(deque)
        self.progress = {rank: Progress(0, STAGES[0], False) for rank in range(self.processes)}
        self.failures: list[tuple[int, Failed]] = []

    def next_answers(self) -> list[Measured | Refused] | None:
        deadline = time.monotonic() + (_GRACE if self.failures else self.timeout)
        while not all(self.answers[rank] for rank in range(self.processes)):
            event = self.pool.receive(deadline)
            if event is None:
                return None
            body, advanced = event.body, True
            if isinstance(body, Failed):
                self.failures.append((event.rank, body))
                deadline = min(deadline, time.monotonic() + _GRACE)
            elif isinstance(body, Progress):
                advanced = body.ticks != self.progress[event.rank].ticks
                self.progress[event.rank] = body
            elif isinstance(body, Measured | Refused):
                self.answers[event.rank].append(body)
            if advanced and not self.failures:
                deadline = time.monotonic() + self.timeout
        return [self.answers[rank].popleft() for rank in range(self.processes)]

    def verdict(self) -> tuple[str, str, str]:
        """Status, reason and stage of the failure that ended the watch."""
        if self.failures:
            # A dead rank makes the others fail too; one that raised stays alive, so it does not.
            rank, failure = min(self.failures, key=lambda item: not item[1].died)
            reason = f"during {failure.stage}, {self._name([rank])} {failure.what}"
            return "timeout" if failure.timed_out else "error", reason, failure.stage
        least = min(progress.ticks for progress in self.progress.values())
        behind = [rank for rank, progress in self.progress.items() if progress.ticks == least]
        behind = [rank for rank, progress in self.progress.items() if progress.stopped] or behind
        stage = self.progress[behind[0]].stage
        reason = f"during {stage}, {self._name(behind)} made no progress for {self.timeout:g} s"
        return "timeout", reason, stage

    def _name(self, ranks: list[int]) -> str:
        if self.ranks > 1 and len(ranks) == self.processes:
            everyone = f"rank 0 to {self.ranks - 1}"
            return f"the worker of {everyone}" if self.processes == 1 else f"all of {everyone}"
        more = f" and {len(ranks) - 8} more" if len(ranks) > 8 else ""
        return ", ".join(f"rank {rank}" for rank in ranks[:8]) + more
