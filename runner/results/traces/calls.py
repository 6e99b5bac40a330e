"""One rank's calls, as a trace or a dump lists them."""

import math
import re
from array import array
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from runner.model import limits
from runner.model.collectives import BARRIER
from runner.model.groups import Ranks

POINT_TO_POINT = "sends and receives, which are no collectives"
UNSIZED = "collectives without sizes"
MALFORMED = "entries that are not understood"

_WHOLE_NUMBER = re.compile(r"(\d{1,15})(?:\.0+)?")
# The first that a name holds decides: NCCL's barrier is named all_reduce_barrier.
_OPERATIONS = (
    BARRIER.name,
    *("all_to_all", "reduce_scatter", "all_reduce", "all_gather"),
    *("broadcast", "gather", "scatter", "reduce", "send", "recv"),
)


class Call(NamedTuple):
    """What like calls have in common."""

    operation: str
    backend: str
    dtype: str | None = None  # as the file spells it
    given: int = 0  # elements
    returned: int = 0  # elements, or 0 if the file does not say
    group: Ranks | str | None = None  # its ranks, or only its name; None is the default group
    splits: tuple[int, ...] = ()  # of an all-to-all's input, in any unit
    guessed: bool = False  # the file does not name the group, and the job has several


@dataclass
class RankTrace:
    path: Path
    rank: int | None = None
    world: int | None = None
    gpu: str | None = None
    # For each call its start and its duration in seconds, in turn. A duration may be NaN.
    calls: dict[Call, "array[float]"] = field(default_factory=dict)
    steps: list[float] = field(default_factory=list)  # their seconds
    left_out: Counter[str] = field(default_factory=Counter)
    has_starts: bool = True  # False if they are only the times at which calls were queued
    broken: bool = False  # the file ends early

    def add(self, call: Call, start: float, seconds: float = math.nan) -> None:
        seconds = seconds if math.isfinite(seconds) else math.nan
        if call.operation in ("send", "recv"):
            self.left_out[POINT_TO_POINT] += 1
        elif call.operation == BARRIER.name:
            call = call._replace(dtype=None, given=0, returned=0)
            self.calls.setdefault(call, array("d")).extend((start, seconds))
        elif call.dtype:
            self.calls.setdefault(call, array("d")).extend((start, seconds))
        else:
            self.left_out[UNSIZED] += 1


@lru_cache(maxsize=1024)
def operation_of(name: str) -> str | None:
    """From any of PyTorch's spellings: `nccl:_all_gather_base`, `allreduce_coalesced`."""
    bare = name.rpartition(":")[2].replace("_", "").lower()
    return next((each for each in _OPERATIONS if each.replace("_", "") in bare), None)


def elements(shapes: Any) -> int:
    """Of a list of tensors' shapes."""
    return count(sum(math.prod(map(count, shape)) for shape in shapes))


def count(value: Any) -> int:
    if not 0 <= int(value) <= limits.SIZE_BYTES:
        raise ValueError("out of range")
    return int(value)


def integers(listed: Any) -> tuple[int, ...]:
    """From a list or its text. Of one that PyTorch cut with `...`, only the start."""
    return tuple(map(int, _WHOLE_NUMBER.findall(str(listed).partition("...")[0])))


def whole(value: Any) -> int | None:
    """A number as an int, if it is whole. A tool that rewrites JSON may turn 4 into 4.0."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int) else None


def group_name(value: Any) -> str:
    return str(value if whole(value) is None else whole(value))


def rank_in_name(path: Path) -> int | None:
    found = re.search(r"(?i)rank\D?(\d{1,7})|(\d{1,7})(?:\.json)?(?:\.gz)?$", path.name)
    return found and int(found[1] or found[2])
