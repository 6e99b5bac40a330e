"""Which device and node each rank is on. Ranks are not devices: they may share one."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from runner.model.errors import UsageError
from runner.model.job import Job, TooManySizes
from runner.model.machine import Machine

CAVEATS = {
    "cpu": "measures host memory and software, not an interconnect",
    "shared": "measures the shared GPU's memory and launches, not an interconnect",
}
# How ranks share a GPU: as streams of one process, as processes under MPS, or as processes that
# the driver runs in turns.
STREAMS, MPS, TURNS = "streams", "mps", "turns"
SOCKETS = "sockets"  # the `transfer` of an NCCL that is too old to use its kernels under MPS


@dataclass(frozen=True)
class Process:
    """A process that can run ranks: the only one, or one of those that a launcher started."""

    machine: Machine
    node: int = 0
    local_rank: int = 0
    address: str | None = None  # the network address from which it reaches the launcher's store
    # The GPUs that the driver shows it. Slurm's control groups narrow this list, while
    # CUDA_VISIBLE_DEVICES narrows only the machine's.
    permitted_gpus: frozenset[str] = frozenset()
    trusts: frozenset[str] = frozenset()  # the identities of the code and settings it accepts


def of_nodes(processes: Iterable[Process]) -> list[Machine]:
    """Return each node's machine, with every GPU that one of its processes sees."""
    found: dict[int, Machine] = {}
    for process in processes:
        machine = found.setdefault(process.node, process.machine)
        known = {gpu.uuid for gpu in machine.gpus}
        if more := [gpu for gpu in process.machine.gpus if gpu.uuid not in known]:
            found[process.node] = replace(machine, gpus=[*machine.gpus, *more])
    return list(found.values())


@dataclass(frozen=True)
class RankMap:
    """Where the ranks of one group are. Within the group, ranks count from 0."""

    machine: Machine  # rank 0's
    placement: str
    gpus: tuple[int | None, ...]  # each rank's GPU, as its own process numbers them
    nodes: tuple[tuple[int, ...], ...]  # the ranks on each node
    host_names: tuple[str, ...]
    hardware: str
    launched: bool  # its ranks are a launcher's processes
    members: tuple[int, ...]  # each rank's process, as the whole job numbers them
    group: str | None = None  # None for all of the job's ranks
    group_index: int | None = None
    views: tuple[Machine, ...] = ()  # each rank's machine, if on one node they see different GPUs
    # The MPS server for processes that share a GPU: one that the run starts, or the user's.
    mps: Literal["private", "running"] | None = None
    sharers: int | None = None  # the most ranks of all groups that use one GPU at the same time

    @property
    def ranks(self) -> int:
        return len(self.gpus)

    @property
    def on_cpu(self) -> bool:
        return self.placement == "cpu"

    @property
    def ranks_on_a_gpu(self) -> int:
        """The most ranks that share one GPU."""
        if self.placement == "dedicated":
            return 1  # `gpus` may still repeat: a launcher can show each process its GPU as GPU 0
        on_nodes = (Counter(self.gpus[rank] for rank in ranks) for ranks in self.nodes)
        return self.sharers or max(max(counts.values()) for counts in on_nodes)

    @property
    def multiprocessors_for_a_rank(self) -> int:
        """A rank's share of the smallest of rank 0's GPUs."""
        return min(gpu.multiprocessors for gpu in self.machine.gpus) // self.ranks_on_a_gpu

    @property
    def capability(self) -> float:
        """The lowest CUDA compute capability among rank 0's GPUs. It is unlimited on ROCm."""
        return min(gpu.capability or math.inf for gpu in self.machine.gpus)

    @property
    def coherent_without_synchronising(self) -> bool:
        """Whether a rank can rely on flags to see what another wrote to ordinary memory.

        HIP keeps ordinary memory coherent between GPUs only at a synchronisation.
        """
        if self.on_cpu or not self.machine.rocm:
            return True
        return self.ranks == 1 or (self.placement == "shared" and len(set(self.gpus)) == 1)

    def gpu(self, rank: int) -> int:
        index = self.gpus[rank]
        assert index is not None
        return index

    def machine_of(self, rank: int) -> Machine:
        """Return the machine whose GPUs `gpu(rank)` counts. The group must be on one node."""
        return self.views[rank] if self.views else self.machine

    def name(self, rank: int) -> str:
        """Return the rank's name for messages, with its node if that is not obvious."""
        if not (self.group or len(self.nodes) > 1):
            return f"rank {rank}"
        return f"rank {rank} of {self.node_of(rank)}"

    def node_of(self, rank: int) -> str:
        nodes = zip(self.host_names, self.nodes, strict=True)
        return next(name for name, ranks in nodes if rank in ranks)

    def needs_gpu(self) -> str | None:
        """Return why GPU work cannot run here, or None if it can."""
        if self.on_cpu:
            return f"needs a GPU: {self.machine.no_gpu or 'leave out device=cpu'}"
        return None

    def no_graph_across(self, ranks: Iterable[int]) -> str | None:
        """Return why one graph cannot hold work on these ranks' GPUs, or None if it can."""
        if self.machine.rocm and len({self.gpus[rank] for rank in ranks}) > 1:
            return "ROCm would run a graph across GPUs on the queues of one; leave out graph=true"
        return None

    def numa_node(self, job: Job, rank: int) -> int | None:
        """Return the NUMA node for the host memory of copies from and to `rank`."""
        if self.on_cpu:
            return None
        nearest = self.machine_of(rank).nearest_node(self.gpu(rank))
        return nearest if job.numa_node is None else job.numa_node

    def sizes(self, job: Job) -> list[int]:
        """Return the sizes to measure here, in bytes: those of `sizes=`, or else the sweep's."""
        if job.sizes:
            return list(job.sizes)
        sizes = job.sweep.sizes
        if self.on_cpu and job.sweep.cpu_sizes:
            sizes = job.sweep.cpu_sizes
        if self.placement == "shared" and job.sweep.shared_sizes:
            sizes = job.sweep.shared_sizes
        if isinstance(sizes, TooManySizes):
            raise UsageError(sizes.message)
        return list(sizes)
