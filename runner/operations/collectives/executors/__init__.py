"""Who runs a schedule's ranks. Every module here lists its executors in `EXECUTORS`.

The supervisor imports these modules, so they import torch only from `bind` on.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from runner.model import plugins

if TYPE_CHECKING:
    from runner.harness.worker.context import Context
    from runner.operations.collectives.execution import Bound, Work


@dataclass(frozen=True)
class Executor:
    name: str
    about: str
    bind: Callable[[Work, Context], Bound]
    process_per_rank: bool
    # Hops are sends and receives of torch.distributed, which also reach other hosts. Otherwise
    # they follow the transfer mode.
    library: bool = False


def known() -> dict[str, Executor]:
    return plugins.collect(__name__, "EXECUTORS")
