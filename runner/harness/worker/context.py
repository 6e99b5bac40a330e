"""What a worker offers an operation while it prepares one point."""

import gc
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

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
from runner.model.topology import Topology
from runner.model.units import format_size

CPU = torch.device("cpu")
_HEADROOM = 0.95  # of the free memory; the rest is for checking, libraries and page tables


@dataclass
class Context:
    topology: Topology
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
        """For `group=` in torch.distributed's calls. None is the default group."""
        return self.group.data  # type: ignore[no-any-return]

    def device(self, rank: int) -> torch.device:
        """A rank's device, made ready for use."""
        if self.topology.on_cpu:
            return CPU
        device = torch.device("cuda", self.topology.gpu(rank))
        self.streams.home(device)
        return device

    def devices(self, point: Point) -> list[torch.device]:
        """Those that this worker drives in `point`."""
        return list(dict.fromkeys(map(self.device, self._ranks(point))))

    def gpu_uuids(self, point: Point) -> list[str]:
        """Of the GPUs among those."""
        ranks = () if point.placement == "cpu" else self._ranks(point)
        return [_uuid(index) for index in sorted({self.topology.gpu(rank) for rank in ranks})]

    def program(self, device: torch.device) -> Program:
        """An empty program on `device`'s current stream. The device becomes the current one."""
        torch.cuda.set_device(device)
        return Program(self.streams.home(device), self.streams)

    def require(self, needs: Mapping[torch.device, int], mapped: int = 0) -> None:
        """Refuse the point, on every rank, unless all processes' `needs` (bytes) fit together.

        `mapped` is other processes' host memory that this one will map as well.
        """
        self.group.barrier()  # everyone has let go of the last point's memory
        claims = [(*self._pool(device), nbytes) for device, nbytes in needs.items() if nbytes]
        if (space := host.free_address_space()) is not None:
            name = f"rank {self.group.rank}'s address space (ulimit -v)"
            claims.append((name, name, space, needs.get(CPU, 0) + mapped))
        everyone = [claim for theirs in self.group.gather(claims) for claim in theirs]
        needed: Counter[str] = Counter()
        for key, _, _, nbytes in everyone:
            needed[key] += nbytes
        for key, name, free, _ in everyone:
            if needed[key] > free * _HEADROOM:
                raise Unsupported(
                    f"needs {needed[key]} bytes ({format_size(needed[key])}) of {name}; "
                    f"{free} bytes ({format_size(free)}) are free"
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

    def _pool(self, device: torch.device) -> tuple[str, str, int]:
        """A memory's identity across processes, its name, and its free bytes."""
        if device.type == "cpu":
            return host.boot_id(), "host memory", host.free_memory()
        return _uuid(device), f"GPU {device.index}'s memory", torch.cuda.mem_get_info(device)[0]


def _uuid(device: torch.device | int) -> str:
    return str(torch.cuda.get_device_properties(device).uuid)
