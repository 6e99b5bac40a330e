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

# Why a call is left out. Each text completes the warning "left out 3 ...".
POINT_TO_POINT = "sends and receives, which are no collectives"
UNSIZED = "collectives without sizes"
MALFORMED = "entries that are not understood"
MALFORMED_ERRORS = (LookupError, TypeError, ValueError, AttributeError, OverflowError)

_WHOLE_NUMBER = re.compile(r"(\d{1,15})(?:\.0+)?")
# A name is searched for these in order, since NCCL's barrier is named all_reduce_barrier.
_OPERATIONS = (
    BARRIER.name,
    *("all_to_all", "reduce_scatter", "all_reduce", "all_gather"),
    *("broadcast", "gather", "scatter", "reduce", "send", "recv"),
)


class Call(NamedTuple):
    """A call without its time. A training job repeats equal calls in every step."""

    operation: str
    backend: str
    dtype: str | None = None  # as the file spells it
    given: int = 0  # the input's elements
    returned: int = 0  # the output's elements, or 0 if the file does not say
    group: Ranks | str | None = None  # its ranks, or only its name; None is the default group
    splits: tuple[int, ...] = ()  # the slices of an all-to-all's input, in any unit
    guessed: bool = False  # the file does not name the group, and the job has several


@dataclass
class RankTrace:
    path: Path
    rank: int | None = None
    world: int | None = None
    gpu: str | None = None
    # Each call's occurrences in seconds: start, duration, start, duration. A duration may be NaN.
    calls: dict[Call, "array[float]"] = field(default_factory=dict)
    steps: list[float] = field(default_factory=list)  # the duration of each training step
    left_out: Counter[str] = field(default_factory=Counter)  # how many calls, for each reason
    has_starts: bool = True  # False if a start is only the time at which the call was queued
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
    """Return our name for any of PyTorch's, such as `nccl:_all_gather_base` or `allreduce_`."""
    bare = name.rpartition(":")[2].replace("_", "").lower()
    return next((each for each in _OPERATIONS if each.replace("_", "") in bare), None)


def elements(shapes: Any) -> int:
    """Return how many elements tensors of these shapes have together."""
    return count(sum(math.prod(map(count, shape)) for shape in shapes))


def count(value: Any) -> int:
    """Return the value as an int. Raise ValueError if it is negative or beyond any buffer."""
    if not 0 <= int(value) <= limits.SIZE_BYTES:
        raise ValueError("out of range")
    return int(value)


def integers(listed: Any) -> tuple[int, ...]:
    """Return the numbers in a list or in its text, up to the `...` where PyTorch cut it short."""
    return tuple(map(int, _WHOLE_NUMBER.findall(str(listed).partition("...")[0])))


def whole(value: Any) -> int | None:
    """Return a whole number as an int, or else None. A tool that rewrites JSON may make 4 a 4.0."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int) else None


def group_name(value: Any) -> str:
    number = whole(value)
    return str(value if number is None else number)


def rank_in_name(path: Path) -> int | None:
    """Return the number after "rank" in the file's name, or the number that ends the name."""
    found = re.search(r"(?i)rank\D?(\d{1,7})|(\d{1,7})(?:\.json)?(?:\.gz)?$", path.name)
    return int(found[1] or found[2]) if found else None
