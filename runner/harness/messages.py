"""What passes between the supervisor and its workers."""

from dataclasses import dataclass
from typing import NamedTuple

from runner.config.schema import Config
from runner.harness.placement import Seat, Site
from runner.harness.point import Point

STAGES = ("start-up", "set-up", "checking", "warm-up", "timing", "clean-up")


@dataclass(frozen=True)
class Task:
    job: Config
    site: Site
    points: list[Point]
    log: str | None = None  # where workers' own output goes


@dataclass(frozen=True)
class Start:
    """Fork a worker for each of `ranks`. With no task they describe their machine."""

    attempt: int
    ranks: tuple[int, ...]
    task: Task | None
    timeout: float


@dataclass(frozen=True)
class Stop:
    """Kill the workers, then answer `Idle`."""

    attempt: int
    rank: int


@dataclass(frozen=True)
class Idle:
    pass


@dataclass(frozen=True)
class Progress:
    ticks: int
    stage: str
    stopped: bool  # by a signal or a debugger


@dataclass(frozen=True)
class Refused:
    reason: str


@dataclass(frozen=True)
class Failed:
    stage: str
    what: str
    died: bool = False


@dataclass(frozen=True)
class Measured:
    """One process's samples, in seconds a call. `late` is the part spent before entering it."""

    times: list[float]
    late: list[float]
    calls: int
    control: float | None
    wrong: int | None
    nbytes: int
    flops: float
    bus_factor: float | None


class Event(NamedTuple):
    attempt: int | None  # None: it concerns whichever attempt is running
    rank: int
    body: Idle | Progress | Refused | Failed | Measured | Seat
