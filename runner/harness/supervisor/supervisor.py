"""Run a job's points in fresh workers and turn whatever happens into rows. It measures nothing."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from runner.harness.protocol.messages import GATES, START_UP, START_UP_TIMEOUT, Failed, Task
from runner.harness.supervisor import rows
from runner.harness.supervisor.pool import Pool, PoolError
from runner.harness.supervisor.watch import Watch
from runner.model.errors import brief
from runner.model.point import Point
from runner.model.rank_map import Process

_START_UP_TRIES = 2
_LOOK_SECONDS = 0.05  # between two looks at all groups' deadlines


def survey(pool: Pool) -> list[Process]:
    """Ask a worker in each process what its machine has."""
    pool.stop()
    pool.start([], START_UP_TIMEOUT)
    processes: dict[int, Process] = {}
    deadline = time.monotonic() + START_UP_TIMEOUT
    while len(processes) < pool.size:
        event = pool.receive(deadline)
        if event is None:
            rank = min(set(range(pool.size)) - processes.keys())
            where = f" of rank {rank}" if pool.size > 1 else ""
            raise PoolError(f"the GPU driver{where} did not answer in {START_UP_TIMEOUT:g} s")
        if isinstance(event.body, Failed):
            what = brief(event.body.what, 500)
            raise PoolError(f"rank {event.rank} {what} while looking for devices")
        if isinstance(event.body, Process):
            processes[event.rank] = event.body
    return pool.introduce([processes[rank] for rank in sorted(processes)])


@dataclass
class _Group:
    task: Task
    waiting: deque[Point]
    failed_starts: int = 0

    def give_up_next(self, status: str, reason: str) -> rows.Outcome:
        return rows.unmeasured(self.waiting.popleft(), status, reason)

    def give_up_all(self, status: str, reason: str) -> list[rows.Outcome]:
        return [self.give_up_next(status, reason) for _ in range(len(self.waiting))]

    def lost_nodes(self, pool: Pool) -> str:
        """Return the names of the lost nodes that the next point needs, or an empty text."""
        if not pool.lost:
            return ""
        names = [pool.lost[rank] for rank in self.waiting[0].workers if rank in pool.lost]
        return ", ".join(dict.fromkeys(names))


def supervise(pool: Pool, tasks: Sequence[Task]) -> Iterator[list[rows.Outcome]]:
    """Yield an outcome for every point as soon as it is known. A failure costs only its point.

    Each task belongs to one group. All groups run their first points at once, then their second.
    """
    points = (point for task in tasks for point in task.points)
    yield [rows.unmeasured(point, "unsupported", point.reason) for point in points if point.refused]
    groups = [_Group(task, deque(p for p in task.points if not p.refused)) for task in tasks]
    while groups := [group for group in groups if group.waiting]:
        pool.stop()
        for group in groups:
            if nodes := group.lost_nodes(pool):
                yield group.give_up_all("error", f"node {nodes} was lost")
        if running := [group for group in groups if group.waiting]:
            yield from _with_one_set_of_workers(pool, running)


def _with_one_set_of_workers(pool: Pool, groups: list[_Group]) -> Iterator[list[rows.Outcome]]:
    """Run points until a group fails, or until a group's next point needs other processes."""
    steps = min(map(_steps_with_the_same_workers, groups))
    tasks = [
        replace(group.task, points=list(group.waiting)[:steps], in_step=len(groups) > 1)
        for group in groups
    ]
    pool.start(tasks, tasks[0].timeout)
    watches = [Watch(task.points[0], task.timeout) for task in tasks]
    for step in range(steps):
        began = rows.now()
        _follow(pool, watches, step)
        answers = [watch.answers() for watch in watches]
        outcomes = []
        for group, group_answers in zip(groups, answers, strict=True):
            if group_answers:
                group.failed_starts = 0
                outcomes.append(rows.answered(group.waiting.popleft(), group_answers))
        yield _started(began, outcomes)
        if all(answers):
            continue
        pool.call_the_roll()
        for group, watch, group_answers in zip(groups, watches, answers, strict=True):
            if not group_answers:
                yield _started(began, _failure(pool, group, watch))
        return


def _steps_with_the_same_workers(group: _Group) -> int:
    first = group.waiting[0].workers
    return sum(1 for _ in takewhile(lambda point: point.workers == first, group.waiting))


def _follow(pool: Pool, watches: list[Watch], step: int) -> None:
    """Wait until every group has answered for its point or has failed. Open gates on the way."""
    owners = {worker: watch for watch in watches for worker in watch.workers}
    running = set(watches)
    gate = GATES * step
    for watch in watches:
        watch.begin()
    if len(watches) > 1:
        pool.open(gate)
    while running := {watch for watch in running if not watch.over()}:
        arrived = min(watch.gate for watch in running)
        if arrived > gate:
            gate = arrived
            pool.open(gate)
        deadline = time.monotonic() + _LOOK_SECONDS
        while event := pool.receive(deadline):
            deadline = 0.0  # after the first event, take only the events that have already come
            if event.attempt is None and not pool.launcher:
                # Without a launcher there is one zygote, and its death ends every group's workers.
                for watch in watches:
                    watch.hear(event.rank, event.body)
            elif event.rank in owners:
                owners[event.rank].hear(event.rank, event.body)


def _failure(pool: Pool, group: _Group, watch: Watch) -> list[rows.Outcome]:
    """Give up the group's failed point, or all its points if its workers keep failing to start."""
    status, reason, stage = watch.failure()
    if nodes := group.lost_nodes(pool):
        status = "error"
        reason = f"during {stage}, node {nodes} was lost"
    if stage == START_UP:
        group.failed_starts += 1
    else:
        group.failed_starts = 0
    if group.failed_starts == _START_UP_TRIES:
        return group.give_up_all(status, reason)
    return [group.give_up_next(status, reason)]


def _started(began: str, outcomes: list[rows.Outcome]) -> list[rows.Outcome]:
    """Stamp the rows with the supervisor's time `began`, since the nodes' clocks may differ."""
    for outcome in outcomes:
        outcome.row["started_at"] = began
    return outcomes
