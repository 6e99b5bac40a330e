"""A point describes one measurement, which becomes one row. No `auto` is left in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from runner.model import axes
from runner.model.columns import COLUMNS, SCHEMA_VERSION, Row, point_id
from runner.model.job import Job
from runner.model.rank_map import RankMap

_COMMON = [axis for axis in axes.DECLARED.values() if axis.common]
_EMPTY_ROW: Row = dict.fromkeys(COLUMNS) | {"schema_version": SCHEMA_VERSION}


@dataclass(frozen=True, kw_only=True)
class Point:
    """The axes that all operations have. A family's subclass adds its own parameters.

    A field that is named after a column fills it. An axis that does not apply stays None.
    """

    rank_map: RankMap = field(repr=False)
    experiment: str
    operation: str
    placement: str
    ranks: int
    hosts: int
    timing: str
    hardware: str
    backend: str
    source: str = "busbench"
    operation_family: str | None = None
    host_names: str | None = None
    group: str | None = None
    group_index: int | None = None
    alone: bool | None = None
    sharing: str | None = None
    variant: str | None = None
    overlap: str | None = None
    graph: bool = False
    in_place: bool = False
    threads: int | None = None
    flush_l2: bool | None = None
    requested_bytes: int | None = None
    size_bytes: int | None = None
    straggler_rank: int | None = None
    straggler_delay_s: float | None = None
    link_gb_s: float | None = None
    repeat: int = 0
    # The columns that have no field, such as tags. `point.NAME` reads these too.
    other_axes: Mapping[str, Any] = field(default_factory=dict)
    process_per_rank: bool = False
    reason: str | None = None  # why the point is refused, or else the remarks on it
    refused: bool = False  # it does not run, and its row is `unsupported`

    @classmethod
    def of(cls, job: Job, rank_map: RankMap, **fields: Any) -> Self:
        """Return a point of `job`, with the common axes filled in."""
        hosts = len(rank_map.host_names)
        common: dict[str, Any] = {
            "experiment": job.experiment,
            "operation": job.operation,
            "placement": rank_map.placement,
            "ranks": rank_map.ranks,
            "hosts": hosts,
            "timing": job.timing.name,
            "hardware": rank_map.hardware,
            "host_names": " ".join(rank_map.host_names) if hosts > 1 or rank_map.group else None,
            "group": rank_map.group,
            "group_index": rank_map.group_index,
            "flush_l2": job.timing.flush_l2 if job.timing.name == "device" else None,
            "backend": "cpu" if rank_map.on_cpu else "cuda",
            "other_axes": {axis.name: getattr(job, axis.set_by) for axis in _COMMON}
            | axes.tag_cells(job.tags),
        }
        point = cls(rank_map=rank_map, **common | fields)
        if point.placement == "cpu":
            point = point.replace(hardware=rank_map.machine.cpu)
            if point.timing == "device":
                return point.refuse("timing=device uses CUDA events; on the CPU use timing=call")
        return point

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def refuse(self, reason: str | None) -> Self:
        """Return the point as refused for `reason`. None changes nothing; a first refusal stays."""
        if self.refused or not reason:
            return self
        return self.replace(reason=reason, refused=True)

    def remark(self, text: str) -> Self:
        """Return the point with `text` added to its row's `reason`, unless it is refused."""
        if self.refused:
            return self
        return self.replace(reason=f"{self.reason}; {text}" if self.reason else text)

    def columns(self) -> Row:
        """Return the point's row, before anything is measured."""
        own = {name: value for name, value in vars(self).items() if name in COLUMNS}
        return {**_EMPTY_ROW, **own, **self.other_axes}

    @cached_property
    def id(self) -> str:
        return point_id(self.columns())

    @property
    def processes(self) -> int:
        return self.ranks if self.process_per_rank else 1

    @property
    def used_ranks(self) -> Sequence[int]:
        """The ranks whose devices the point needs."""
        return range(self.ranks)

    @property
    def workers(self) -> tuple[int, ...]:
        """The numbers of the processes that run the point."""
        members = self.rank_map.members
        return members if self.process_per_rank else (members[self.used_ranks[0]],)

    @property
    def through_torch(self) -> bool:
        """False if the point opens a communicator itself, and not through torch.distributed."""
        return True

    @property
    def over_sockets(self) -> bool:
        """Whether NCCL must take the ranks for different hosts, since they share a GPU."""
        return False

    @property
    def variables(self) -> Mapping[str, str]:
        """The environment variables that the point's workers set before CUDA starts."""
        return {}

    @property
    def default_variables(self) -> Mapping[str, str]:
        """More of them, which the workers set only where the user has not."""
        return {}

    if not TYPE_CHECKING:  # so that a misspelt field is still a type error

        def __getattr__(self, name: str) -> Any:
            try:
                return vars(self)["other_axes"][name]
            except KeyError:
                raise AttributeError(f"the point has no {name}") from None
