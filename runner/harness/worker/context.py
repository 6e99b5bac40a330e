"""What a worker offers an operation while it prepares one point."""

import gc
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from runner.gpu.program import Program
from runner.gpu.streams import Streams
from runner.harness.worker.gates import Gates
from runner.harness.worker.group import Group
from runner.harness.worker.heartbeat import Heartbeat
from runner.machine import host
from runner.model.errors import Unsupported
from runner.model.job import Timing
from runner.model.point import Point
from runner.model.rank_map import RankMap
from runner.model.units import format_size

CPU = torch.device("cpu")
# A point may take this share of the free memory. The rest is for checks, libraries and page tables.
_USABLE_SHARE = 0.95


class _Claim(NamedTuple):
    """The bytes that one process needs of one memory."""

    memory: str  # identifies the memory across processes
    name: str  # names the memory in a message
    free: int
    nbytes: int


@dataclass
class Context:
    rank_map: RankMap
    timing: Timing
    timeout: float
    group: Group
    heartbeat: Heartbeat
    streams: Streams
    cleanup: ExitStack
    check_every: int | None = None
    gates: Gates = field(default_factory=Gates)

    @property
    def rank(self) -> int:
        return self.group.rank

    @property
    def process_group(self) -> "torch.distributed.ProcessGroup | None":
        """The value for `group=` in torch.distributed's calls. None is the default group."""
        return self.group.data  # type: ignore[no-any-return]

    def device(self, rank: int) -> torch.device:
        """Return a rank's device, ready for use."""
        if self.rank_map.on_cpu:
            return CPU
        device = torch.device("cuda", self.rank_map.gpu(rank))
        self.streams.home(device)
        return device

    def devices(self, point: Point) -> list[torch.device]:
        """Return the devices that this worker drives in `point`."""
        return list(dict.fromkeys(map(self.device, self._ranks(point))))

    def gpu_uuids(self, point: Point) -> list[str]:
        """Return the UUIDs of the GPUs that this worker drives in `point`."""
        if point.placement == "cpu":
            return []
        indices = {self.rank_map.gpu(rank) for rank in self._ranks(point)}
        return [_uuid(index) for index in sorted(indices)]

    def program(self, device: torch.device) -> Program:
        """Make `device` the current device, and return an empty program on its current stream."""
        torch.cuda.set_device(device)
        return Program(self.streams.home(device), self.streams)

    def require(self, needs: Mapping[torch.device, int], mapped: int = 0) -> None:
        """Refuse the point, on every rank, unless all processes' `needs` (bytes) fit together.

        `mapped` is other processes' host memory that this one will map as well.
        """
        self.group.barrier()  # everyone has let go of the last point's memory
        claims = [_claim(device, nbytes) for device, nbytes in needs.items() if nbytes]
        if (space := host.free_address_space()) is not None:
            name = f"rank {self.group.rank}'s address space (ulimit -v)"
            claims.append(_Claim(name, name, free=space, nbytes=needs.get(CPU, 0) + mapped))
        everyones = [_Claim(*claim) for theirs in self.group.gather(claims) for claim in theirs]
        totals: Counter[str] = Counter()
        for claim in everyones:
            totals[claim.memory] += claim.nbytes
        for claim in everyones:
            needed = totals[claim.memory]
            if needed > claim.free * _USABLE_SHARE:
                raise Unsupported(
                    f"needs {needed} bytes ({format_size(needed)}) of {claim.name}; "
                    f"{claim.free} bytes ({format_size(claim.free)}) are free"
                )

    def release(self) -> None:
        self.cleanup.close()
        self.streams.synchronize()
        self.streams.recycle()
        gc.collect()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()

    def _ranks(self, point: Point) -> Sequence[int]:
        return [self.rank] if point.process_per_rank else point.used_ranks


def _claim(device: torch.device, nbytes: int) -> _Claim:
    if device.type == "cpu":
        return _Claim(host.boot_id(), "host memory", host.free_memory(), nbytes)
    free, _ = torch.cuda.mem_get_info(device)
    return _Claim(_uuid(device), f"GPU {device.index}'s memory", free, nbytes)


def _uuid(device: torch.device | int) -> str:
    return str(torch.cuda.get_device_properties(device).uuid)
