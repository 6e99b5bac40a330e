"""What an operation hands to the timing loop."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Case:
    """A point made ready to run. It neither times nor prints.

    With a `device`, `call` may return early if all its work, on any GPU, ends before the next
    thing queued on that device's current stream.
    """

    call: Callable[[], object]
    nbytes: int
    poison: Callable[[], object] | None = None  # make outputs wrong and inputs right
    check: Callable[[], int] | None = None  # wrong elements, of the ranks in this process
    flops: float = 0
    bus_factor: float | None = None
    device: torch.device | None = None
    launches: int | None = None  # queued by a call; None if it waits for the GPU itself
    repeatable: bool = True  # False if a call feeds on the last one's result
    once: bool = False  # only the first call is of interest
    streams: Sequence[torch.cuda.Stream] = ()  # others that `call` queues work on, and never joins
    batch: Callable[[int], Callable[[], object]] | None = None  # makes a graph of so many calls
    repetitions: int = 1  # within a call, of what the row's time is for
    columns: Mapping[str, object] = field(default_factory=dict)  # what only preparing could tell
    remark: str | None = None
