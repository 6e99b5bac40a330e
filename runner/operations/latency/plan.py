"""Plan the pointer chases: a point for each memory and each GPU that reads it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

from runner.model import families
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.plugins import Deferred
from runner.model.point import Point
from runner.model.topology import Topology
from runner.operations.copies import traffic
from runner.operations.copies.traffic import HOST, Route

_TO_THE_HOST = "host_device_latency"


@dataclass(frozen=True, kw_only=True)
class LatencyPoint(Point):
    src: str | None = None  # where the chain lies
    dst: str | None = None  # the rank that follows it
    transfer: str = "kernel"
    streams: int = 1
    numa_node: int | None = None

    @property
    def used_ranks(self) -> Sequence[int]:
        return Route(self.src, self.dst).ranks[::-1] if self.src and self.dst else [0]


def plan(job: Job, topology: Topology) -> Iterator[Point]:
    ranks = [str(rank) for rank in range(topology.ranks)]
    to_the_host = job.operation == _TO_THE_HOST
    pairs = [(HOST, rank) for rank in ranks] if to_the_host else permutations(ranks, 2)
    point = LatencyPoint.of(job, topology, variant="alone")
    point = point.refuse(topology.needs_gpu()).refuse(topology.machine.no_triton)
    if job.transfer.name not in ("auto", point.transfer):
        point = point.replace(transfer=job.transfer.name)
        point = point.refuse("a kernel follows the pointers; leave out transfer")
    if job.streams > 1:
        point = point.replace(streams=job.streams).refuse("one chain takes one stream")
    if not (routes := [Route(*pair) for pair in pairs]):
        yield point.refuse("a pair needs gpus=2 or more")
    for route in filter(traffic.chooser(job, routes), routes):
        own = point.replace(src=route.src, dst=route.dst)
        if to_the_host:
            own = own.replace(numa_node=topology.numa_node(job, int(route.dst)))
        elif not own.refused:
            owner, reader = map(topology.gpu, route.ranks)
            if not topology.machine.can_address(reader, owner):
                own = own.refuse(f"GPU {reader} cannot address GPU {owner}")
        yield own


_PREPARE = Deferred("runner.operations.latency.prepare", "prepare")
OPERATIONS = [
    Operation(
        _TO_THE_HOST,
        "one load by each GPU from host memory",
        plan,
        _PREPARE,
        family=families.LATENCY,
    ),
    Operation(
        "device_to_device_latency",
        "one load by each rank from each other's memory",
        plan,
        _PREPARE,
        family=families.LATENCY,
        default_ranks=lambda gpus: max(gpus, 2),
    ),
]
