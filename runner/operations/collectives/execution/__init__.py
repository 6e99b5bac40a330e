"""The executors' code: each module's `bind` turns a lowered schedule into a callable."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from runner.model.case import Case
from runner.operations.collectives.point import CollectivePoint
from runner.schedules.lowering import Lowered, Move, Place
from runner.schedules.verifier import Verified


@dataclass
class Computation:
    """A schedule at one size, with its arithmetic."""

    schedule: Verified
    lowered: Lowered
    dtype: torch.dtype
    reduce_op: str

    def divisor(self, move: Move) -> int:
        return self.schedule.ranks if move.final and self.reduce_op == "avg" else 1


class Work(Computation):
    """What an executor is to run: the computation of a point."""

    def __init__(
        self, point: CollectivePoint, schedule: Verified, lowered: Lowered, dtype: torch.dtype
    ) -> None:
        super().__init__(schedule, lowered, dtype, point.reduce_op or "sum")
        self.point = point


@dataclass(frozen=True)
class Bound:
    """What an executor returns. All fields but `arenas` mean the same as in `Case`."""

    call: Callable[[], object]
    arenas: dict[int, torch.Tensor]  # of the ranks that this process fills and checks
    device: torch.device | None = None
    launches: int | None = None
    streams: Sequence[torch.cuda.Stream] = ()
    batch: Callable[[int], Callable[[], object]] | None = None
    columns: Mapping[str, object] = field(default_factory=dict)
    remark: str | None = None

    def case(self, nbytes: int, **more: Any) -> Case:
        own = {name: value for name, value in vars(self).items() if name != "arenas"}
        return Case(nbytes=nbytes, **own, **more)


def view(arenas: dict[int, torch.Tensor], place: Place, length: int) -> torch.Tensor:
    return arenas[place.rank][place.start : place.start + length]
