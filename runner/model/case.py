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

    With a `device`, `call` may return before its work is done. All of that work, on any GPU, must
    then end before the next thing that is queued on the device's current stream begins.

    `reset` runs before every call and is not timed. It restores the state that a call starts from.
    """

    call: Callable[[], object]
    nbytes: int
    poison: Callable[[], object] | None = None  # makes the outputs wrong and the inputs right
    check: Callable[[], int] | None = None  # counts the wrong elements of this process's ranks
    reset: Callable[[], object] | None = field(default=None, kw_only=True)
    flops: float = 0
    bus_factor: float | None = None
    device: torch.device | None = None
    launches: int | None = None  # how many a call queues; None if it waits for the GPU itself
    repeatable: bool = True  # False if a call takes the previous call's result as its input
    once: bool = False  # only the first call is of interest
    streams: Sequence[torch.cuda.Stream] = ()  # other streams that `call` uses and never joins
    batch: Callable[[int], Callable[[], object]] | None = None  # makes a graph of so many calls
    repetitions: int = 1  # how often a call repeats the work that the row's time is for
    columns: Mapping[str, object] = field(default_factory=dict)  # known only after preparing
    remark: str | None = None
