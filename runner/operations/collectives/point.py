"""A collective's parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.model import limits
from runner.model.collectives import BARRIER, COLLECTIVES, Collective
from runner.model.dtypes import ITEMSIZE
from runner.model.traffic import Counts
from runner.operations.libraries import LibraryPoint
from runner.operations.transfers import modes
from runner.operations.transfers.modes import TransferMode
from runner.schedules.strategy import NCCL, SYMM_MEM


class Packed(NamedTuple):
    """A schedule on its way to the workers, and what planning needs to know of it."""

    data: bytes
    steps: int
    busy: float  # the share of the ranks that work in an average step
    relays: bool  # some step reads what another wrote
    rereads: bool = False  # some step reads a slot twice
    pushes: bool = False  # some rank writes to another's memory


@dataclass(frozen=True, kw_only=True)
class CollectivePoint(LibraryPoint):
    strategy: str
    executor: str
    by_library: bool  # a library runs the collective, and no schedule does
    dtype: str | None
    reduce_op: str | None
    root: int | None
    strategy_params: str | None = None
    virtual_nodes: int | None = None
    schedule: Packed | None = field(default=None, repr=False)  # None for the library
    launch: str | None = None
    buffers: str | None = None  # None for plain buffers
    skew: float | None = None
    matrix: str | None = None
    topology: str | None = None  # only its name, since workers need no links
    bound_s: float | None = None
    counts: Counts | None = field(default=None, repr=False)  # of an uneven collective

    @property
    def collective(self) -> Collective:
        return COLLECTIVES.get(self.operation, BARRIER)

    @property
    def itemsize(self) -> int:
        assert self.dtype
        return ITEMSIZE[self.dtype]

    @property
    def through_torch(self) -> bool:
        return not (self.by_library and self.strategy == NCCL)

    @property
    def by_symm_mem(self) -> bool:
        return self.by_library and self.strategy == SYMM_MEM

    @property
    def mode(self) -> TransferMode | None:
        """The transfer mode, or None where the CPU or a library moves the data."""
        return modes.known().get(self.transfer or "")

    @property
    def by_kernel(self) -> bool:
        return self.mode is not None and self.mode.kernel

    @property
    def one_launch(self) -> bool:
        return self.launch == "once"

    @property
    def separate(self) -> bool:
        """Whether ranks that share a GPU get a stream each."""
        return self.variant == "separate"

    @property
    def variables(self) -> Mapping[str, str]:
        variables = dict(super().variables)
        if self.separate:
            variables["CUDA_DEVICE_MAX_CONNECTIONS"] = str(limits.HARDWARE_QUEUES)
        if self.by_symm_mem and self.sharing:
            variables["TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES"] = "1"
        return variables
