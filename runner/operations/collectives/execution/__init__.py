"""The executors' code: each module's `bind` turns a lowered schedule into a callable."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from runner.model.case import Case
from runner.operations.collectives.point import CollectivePoint
from runner.schedules.lowering import Lowered, Move, Place
from runner.schedules.verifier import Verified


@dataclass(frozen=True)
class Work:
    """What an executor is to run."""

    point: CollectivePoint
    schedule: Verified
    lowered: Lowered
    dtype: torch.dtype

    @property
    def reduce_op(self) -> str:
        return self.point.reduce_op or "sum"

    def divisor(self, move: Move) -> int:
        return self.point.ranks if move.final and self.reduce_op == "avg" else 1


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
