"""What a training job's traces come to: its distinct collectives, and the groups they ran in."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from runner.model import limits
from runner.model.columns import Row
from runner.model.groups import ALL, Ranks
from runner.model.traffic import Counts

REPLAY = "replay"  # the operation
NEEDS_A_TRACE = "a replay needs trace=FILE: a profiler trace, or a folder of each rank's"
_TEXT = re.compile(r"(?:(\d+)-(\d+)(?::([1-9]\d*))?|(\d+(?:,\d+)*)) of ([1-9]\d*)")


@dataclass(frozen=True)
class JobGroup:
    """One of a job's process groups. Where like ones tile the job, the first stands for them."""

    members: Ranks
    world: int

    @classmethod
    def of(cls, members: Ranks, world: int) -> Self:
        group = cls(members, world)
        return cls(tuple(rank - members[0] for rank in members), world) if group.tiles else group

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = _TEXT.fullmatch(text)
        if not found or max(int(found[5]), int(found[2] or 0)) > limits.TRACED_RANKS:
            return None
        first, last, stride, listed, world = found.groups()
        spaced = () if listed else range(int(first), int(last) + 1, int(stride or 1))
        members = tuple(spaced or map(int, filter(None, (listed or "").split(","))))
        return cls(members, int(world)) if members and max(members) < int(world) else None

    def __str__(self) -> str:
        """The column `job_group`, with a range as Slurm writes one: `0-56:8 of 64`."""
        first, last, stride = self.members[0], self.members[-1], self.stride
        if stride and first != last:
            return f"{first}-{last}{f':{stride}' * (stride > 1)} of {self.world}"
        return f"{','.join(map(str, self.members))} of {self.world}"

    @property
    def size(self) -> int:
        return len(self.members)

    @cached_property
    def stride(self) -> int | None:
        """The distance between its ranks, if that is even."""
        distances = {b - a for a, b in zip(self.members, self.members[1:], strict=False)} or {1}
        return min(distances) if len(distances) == 1 and min(distances) > 0 else None

    @property
    def tiles(self) -> bool:
        """Whether it is one dimension of a mesh of all ranks."""
        if not self.stride:
            return False
        span = self.stride * self.size
        return self.world % span == 0 and self.members[0] % span < self.stride

    @property
    def kind(self) -> str:
        if self.size == self.world:
            return ALL
        return "listed" if not self.tiles else "block" if self.stride == 1 else "stride"

    def siblings(self) -> tuple[Ranks, ...]:
        """Itself, and the other groups of its dimension."""
        if not (self.tiles and self.stride):
            return (self.members,)
        span = self.stride * self.size
        firsts = (rank for rank in range(self.world) if rank % span < self.stride)
        return tuple(tuple(range(first, first + span, self.stride)) for first in firsts)

    def resized(self, world: int) -> "JobGroup":
        """In a job of another size. The outermost dimension takes up the change, as far as it can.

        Data parallelism is usually that one, while a model's own groups keep their size.
        """
        if world == self.world:
            return self
        stride = self.stride if self.tiles and self.stride else 1
        divisors = [number for number in range(1, world + 1) if world % number == 0]
        if stride * self.size == self.world:
            stride = max(d for d in divisors if d <= max(1, min(stride, world // 2)))
            size = world // stride
        else:
            least = divisors[:2][-1] if self.size > 1 else 1  # so that something still moves
            size = max(d for d in divisors if d <= max(self.size, least))
            stride = max(d for d in divisors if d <= stride and world // size % d == 0)
        return JobGroup(tuple(range(0, size * stride, stride)), world)


class Times(NamedTuple):
    """Seconds a call, over all calls on all ranks. They include the wait for late ranks."""

    least: float
    p25: float
    median: float
    p75: float
    most: float
    charged: float  # the mean, with time in several calls at once divided among those
    samples: int


@dataclass(frozen=True)
class Traced:
    """A distinct collective."""

    operation: str
    dtype: str | None
    nbytes: int  # the whole buffer, as nccl-tests counts
    group: JobGroup
    groups: tuple[Ranks, ...]  # the siblings, but for those that are known not to issue it
    occurrences: int  # on each rank
    backend: str
    times: Times | None = None
    counts: Counts | None = None  # of a typical call of an uneven all-to-all
    late_rank: int | None = None
    late_s: float | None = None  # that the others wait for it in a call; None if it cannot be told
    remark: str | None = None


@dataclass(frozen=True)
class Trace:
    stem: str
    world: int
    collectives: tuple[Traced, ...]
    gpu: str | None = None
    steps: int | None = None  # that the profiler marked
    step_s: float | None = None

    @cached_property
    def name(self) -> str:
        """The column's text. A new recording gets another, so its rows do not pass for the old."""
        return f"{self.stem}-{hashlib.sha256(repr(self.collectives).encode()).hexdigest()[:6]}"

    def columns(self, traced: Traced) -> Row:
        """What a row says of the job, whether it is imported, replayed or predicted."""
        times = traced.times
        return {
            "trace": self.name,
            "job_group": str(traced.group),
            "occurrences": traced.occurrences,
            "job_time_s": times and times.median,
            "job_total_s": times and times.charged * traced.occurrences,
            "job_steps": self.steps,
            "job_step_s": self.step_s,
            "job_hardware": "CPU" if traced.backend == "gloo" else self.gpu,
            "late_rank": traced.late_rank,
            "late_s": traced.late_s,
        }
