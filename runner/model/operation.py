"""An operation's record: what it can do, and the two functions that do it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from runner.model.case import Case
from runner.model.columns import Row
from runner.model.job import Job
from runner.model.point import Point
from runner.model.rank_map import Process, RankMap


@dataclass(frozen=True)
class Operation:
    """`plan` runs in the supervisor, which has no torch. `prepare` runs in the workers.

    `prepare` takes one of the planned points and a `Context`, and must be picklable.
    """

    name: str
    about: str
    plan: Callable[[Job, RankMap], Iterable[Point]]
    prepare: Callable[[Any, Any], Case]
    variants: tuple[str, ...] = ()
    # One of `model.families`. Without one, results/upgrade.py gives each row its family.
    family: str | None = field(default=None, kw_only=True)
    default_ranks: Callable[[int], int] = lambda gpus: max(gpus, 1)
    spans_hosts: bool = False
    overlaps: bool = False  # it can run beside computation
    # Splits a job into jobs that each need other groups of ranks. It takes the job, the processes,
    # and whether a launcher started them.
    split: Callable[[Job, Sequence[Process], bool], list[Job]] = lambda job, *_: [job]
    # Takes a job and its rows so far. Returns a job for further points worth measuring, or None.
    refine: Callable[[Job, Sequence[Row]], Job | None] | None = None
