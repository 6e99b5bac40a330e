"""Plan the pointer chases: a point for each memory and each GPU that reads it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

from runner.model import families
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.plugins import Deferred
from runner.model.point import Point
from runner.model.rank_map import RankMap
from runner.operations.copies import traffic
from runner.operations.copies.traffic import HOST, Route

_TO_THE_HOST = "host_device_latency"


@dataclass(frozen=True, kw_only=True)
class LatencyPoint(Point):
    src: str | None = None  # where the chain lies
    dst: str | None = None  # the rank that follows the chain
    transfer: str = "kernel"
    streams: int = 1
    numa_node: int | None = None

    @property
    def used_ranks(self) -> Sequence[int]:
        """The rank that follows the chain comes first, since its process runs the point."""
        if self.src and self.dst:
            return list(reversed(Route(self.src, self.dst).ranks))
        return [0]


def plan(job: Job, rank_map: RankMap) -> Iterator[Point]:
    ranks = [str(rank) for rank in range(rank_map.ranks)]
    to_the_host = job.operation == _TO_THE_HOST
    pairs = [(HOST, rank) for rank in ranks] if to_the_host else permutations(ranks, 2)
    point = LatencyPoint.of(job, rank_map, variant="alone")
    point = point.refuse(rank_map.needs_gpu()).refuse(rank_map.machine.no_triton)
    if job.transfer.name not in ("auto", point.transfer):
        point = point.replace(transfer=job.transfer.name)
        point = point.refuse("a kernel follows the pointers; leave out transfer")
    if job.streams > 1:
        point = point.replace(streams=job.streams).refuse("one chain takes one stream")
    routes = [Route(*pair) for pair in pairs]
    if not routes:
        yield point.refuse("a pair needs gpus=2 or more")
    for route in filter(traffic.chooser(job, routes), routes):
        routed = point.replace(src=route.src, dst=route.dst)
        if to_the_host:
            routed = routed.replace(numa_node=rank_map.numa_node(job, int(route.dst)))
        elif not routed.refused:
            owner, reader = map(rank_map.gpu, route.ranks)
            if not rank_map.machine.can_address(reader, owner):
                routed = routed.refuse(f"GPU {reader} cannot address GPU {owner}")
        yield routed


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
