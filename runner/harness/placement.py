"""Where a job's ranks go. Ranks are not devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from runner import limits
from runner.config.schema import Config
from runner.errors import UsageError
from runner.harness.machine import Machine
from runner.harness.point import Point
from runner.units import counted

CAVEATS = {
    "cpu": "measures host memory and software, not an interconnect",
    "shared": "measures the shared GPU's memory and launches, not an interconnect",
}


@dataclass(frozen=True)
class Seat:
    """A process that can run ranks: the only one, or one of those that torchrun started."""

    machine: Machine
    node: int = 0
    local_rank: int = 0


@dataclass(frozen=True)
class Site:
    machine: Machine  # rank 0's
    placement: str
    gpus: tuple[int | None, ...]  # each rank's GPU, as its own process numbers them
    host_names: tuple[str, ...]
    hardware: str
    launched: bool  # by torchrun

    @property
    def ranks(self) -> int:
        return len(self.gpus)

    @property
    def on_cpu(self) -> bool:
        return self.placement == "cpu"

    def gpu(self, rank: int) -> int:
        index = self.gpus[rank]
        assert index is not None
        return index

    def needs_gpu(self) -> str | None:
        """The reason why GPU work cannot run here, if it cannot."""
        if self.on_cpu:
            return f"needs a GPU: {self.machine.no_gpu or 'leave out device=cpu'}"
        return None

    def numa_node(self, job: Config, rank: int) -> int | None:
        """Where host memory for copies from and to `rank` belongs."""
        if self.on_cpu:
            return None
        return (
            self.machine.gpus[self.gpu(rank)].numa_node if job.numa_node is None else job.numa_node
        )

    def sizes(self, job: Config) -> list[int]:
        return list(job.sizes or (self.on_cpu and job.sweep.cpu_sizes) or job.sweep.sizes)

    def point(self, job: Config, **axes: Any) -> Point:
        """A point with the axes that every operation has."""
        hosts = len(self.host_names)
        point = Point(
            experiment=job.experiment,
            operation=job.operation,
            placement=self.placement,
            ranks=self.ranks,
            hosts=hosts,
            timing=job.timing.name,
            hardware=self.hardware,
            host_names=" ".join(self.host_names) if hosts > 1 else None,
            flush_l2=job.timing.flush_l2 if job.timing.name == "device" else None,
            backend="cpu" if self.on_cpu else "cuda",
        ).but(**axes)
        if point.placement == "cpu":
            point = point.but(hardware=self.machine.cpu)
            if point.timing == "device":
                return point.refuse("timing=device uses CUDA events; on the CPU use timing=call")
        return point


def place(job: Config, seats: Sequence[Seat], default_ranks: int, launched: bool) -> Site:
    names = {seat.node: seat.machine.host for seat in seats}
    if launched:
        if job.gpus not in (None, len(seats)):
            raise UsageError(
                f"gpus={job.gpus} was asked for; torchrun started {counted(len(seats), 'rank')} "
                f"on {counted(len(names), 'node')}. Check --nnodes and --nproc-per-node, and that "
                "all nodes use one rendezvous address; or leave gpus out"
            )
    else:
        ranks = job.gpus or default_ranks
        if ranks > limits.RANKS_ON_ONE_MACHINE:
            raise UsageError(
                f"gpus={ranks} is above the limit of {limits.RANKS_ON_ONE_MACHINE} on one machine"
            )
        seats = [Seat(seats[0].machine, 0, rank) for rank in range(ranks)]
    for key, rank in (("root", job.root), ("src", job.src), ("dst", job.dst)):
        _check_rank(key, rank, len(seats))
    _check_rank("straggler.rank", job.straggler.rank, len(seats))
    machine, hosts = seats[0].machine, tuple(names.values())
    if job.numa_node not in (None, *machine.numa_nodes):
        raise UsageError(
            f"numa_node={job.numa_node}: the nodes with memory are {machine.numa_nodes}"
        )
    wanted = job.device.name
    bare = next((seat.machine for seat in seats if not seat.machine.gpus), None)
    if wanted == "cpu" or (wanted == "auto" and bare):
        return Site(machine, "cpu", (None,) * len(seats), hosts, machine.cpu, launched)
    if bare:
        raise UsageError(f"device={wanted} needs a GPU, and {bare.no_gpu}. Or use device=cpu")
    indices = tuple(seat.local_rank % len(seat.machine.gpus) for seat in seats)
    used = [seat.machine.gpus[index] for seat, index in zip(seats, indices, strict=True)]
    distinct = len({gpu.uuid for gpu in used})
    if wanted == "cuda" and distinct < len(seats):
        raise UsageError(
            f"device=cuda needs a GPU for each of {len(seats)} ranks and found {distinct}. "
            f"Use gpus={distinct}, or device=cuda_shared to let ranks share"
        )
    placement = "dedicated" if distinct == len(seats) else "shared"
    hardware = " + ".join(dict.fromkeys(gpu.name for gpu in used))
    return Site(machine, placement, indices, hosts, hardware, launched)


def _check_rank(key: str, rank: int | None, ranks: int) -> None:
    if rank is not None and rank >= ranks:
        raise UsageError(f"{key}={rank} is not one of the ranks 0 to {ranks - 1}")
