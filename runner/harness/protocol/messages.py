"""What passes between the supervisor and its workers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runner.model.case import Case
from runner.model.job import Timing
from runner.model.machine import Reading
from runner.model.nccl_setup import NcclSetup
from runner.model.point import Point
from runner.model.rank_map import Process

START_UP, CLEAN_UP = "start-up", "clean-up"
STAGES = (START_UP, "set-up", "checking", "warm-up", "timing", CLEAN_UP)
# Importing torch from a slow disk, or freeing much pinned memory, can take this many seconds.
START_UP_TIMEOUT = 300.0

# A worker shares three int64 counters with its zygote, at these indices. The worker writes its
# count of heartbeats and its stage. The zygote writes the last gate that the worker may pass.
TICKS, STAGE, OPEN_GATE = range(3)

# Groups that run at once pass three gates for each point, so that all are timed under the
# others' load: before its set-up, before its samples and after them.
GATES = 3


class Meeting(NamedTuple):
    """The store in which workers find each other under a launcher."""

    host: str
    port: int
    prefix: str  # of the workers' keys in the store
    towards: str  # an address on the network that joins the nodes
    nodes: int


@dataclass(frozen=True)
class Task:
    """Points that one set of workers measures in turn."""

    operation: str
    prepare: Callable[[Any, Any], Case]
    points: list[Point]
    timing: Timing
    timeout: float
    env: Mapping[str, str | None]  # library settings; None unsets a setting
    log: str | None = None  # the file for whatever the workers print
    check_every: int | None = None
    in_step: bool = False  # other groups run at the same time, and all wait for each other
    meeting: Meeting | None = None  # set only under a launcher


@dataclass(frozen=True)
class Start:
    """Fork a worker for each rank in `tasks`. A worker whose task is None surveys its machine."""

    attempt: int
    tasks: Mapping[int, Task | None]
    timeout: float
    report_every: float = 0.0  # the least seconds between a worker's reports of progress


@dataclass(frozen=True)
class Open:
    """Let the workers pass every gate up to this one."""

    attempt: int
    gate: int


@dataclass(frozen=True)
class Stop:
    """Kill the workers, then answer `Idle`."""

    attempt: int
    rank: int


@dataclass(frozen=True)
class Assign:
    """Start workers under a launcher. Each process fetches only the task that lists its rank."""

    attempt: int
    workers: Sequence[Sequence[int]] | None  # the ranks of each task; None for the survey
    timeout: float
    report_every: float


@dataclass(frozen=True)
class Exit:
    attempt: int
    code: int
    farewell: str | None


@dataclass(frozen=True)
class Pulse:
    """Rank 0 is alive."""

    node: str


Command = Assign | Open | Stop | Exit | Pulse  # from rank 0 to a launcher's other processes


@dataclass(frozen=True)
class Idle:
    """The zygote has ended all its workers."""


@dataclass(frozen=True)
class Heard:
    """A launcher's process is alive and has read a `Stop`."""


@dataclass(frozen=True)
class Rejected:
    """A launcher's process did not accept a message in the store. Rank 0 then ends the run."""

    cause: str


@dataclass(frozen=True)
class Arrived:
    gate: int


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
    timed_out: bool = False


@dataclass(frozen=True)
class Measured:
    """One process's samples.

    `times` holds the seconds per call. `late` holds the part of each time that passed before the
    process entered the call.
    """

    times: list[float]
    late: list[float]
    calls: int
    control: float | None
    wrong: int | None
    checks: int
    nbytes: int
    flops: float
    bus_factor: float | None
    remark: str | None = None
    graph_calls: int | None = None
    readings: Sequence[Reading] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)
    nccl_setup: NcclSetup | None = None  # as far as this process knows it


EventBody = Idle | Heard | Rejected | Arrived | Progress | Refused | Failed | Measured | Process


class Event(NamedTuple):
    attempt: int | None  # None if the event concerns whichever attempt is running
    rank: int  # the process's rank among all of the run's processes
    body: EventBody
