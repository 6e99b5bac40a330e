"""A point is one row to be: everything that will run, with no `auto` left in it."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

from runner.results.columns import AXES, SIZE_AXES
from runner.results.folder import cell


@dataclass(frozen=True)
class Point:
    """Fields are the columns of the same name. An axis that does not apply stays None."""

    experiment: str
    operation: str
    placement: str
    ranks: int
    hosts: int
    timing: str
    hardware: str
    source: str = "busbench"
    variant: str | None = None
    strategy: str | None = None
    transfer: str | None = None
    executor: str | None = None
    backend: str | None = None
    graph: bool = False
    dtype: str | None = None
    in_place: bool = False
    src: str | None = None
    dst: str | None = None
    streams: int | None = None
    threads: int | None = None
    requested_bytes: int | None = None
    size_bytes: int | None = None
    n: int | None = None
    reduce_op: str | None = None
    root: int | None = None
    numa_node: int | None = None
    tf32: bool | None = None
    flush_l2: bool | None = None
    library_env: str | None = None
    straggler_rank: int | None = None
    straggler_delay_s: float | None = None
    host_names: str | None = None
    link_gb_s: float | None = None
    repeat: int = 0
    reason: str | None = None
    refused: bool = field(default=False, compare=False)

    def but(self, **changes: Any) -> "Point":
        return replace(self, **changes)

    def refuse(self, reason: str | None) -> "Point":
        """This point as an `unsupported` row, unless there is no reason or it already is one."""
        return self if self.refused or not reason else self.but(reason=reason, refused=True)

    @property
    def id(self) -> str:
        """The same in every run of this point. The letter stops spreadsheets seeing a number."""
        axes = "|".join(cell(getattr(self, axis, None)) for axis in (*AXES, *SIZE_AXES))
        return "p" + hashlib.sha256(axes.encode()).hexdigest()[:14]

    @property
    def processes(self) -> int:
        return self.ranks if self.executor in ("mapped", "distributed") else 1
