"""Plan the copies: every route that a variant involves, in one transfer mode."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from runner.model import families, limits
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.plugins import Deferred
from runner.model.point import Point
from runner.model.rank_map import RankMap
from runner.model.units import format_size
from runner.operations.copies import traffic
from runner.operations.copies.traffic import HOST, Route, Traffic
from runner.operations.transfers import modes
from runner.operations.transfers.modes import TransferMode

_ACCEPTS: dict[str, Callable[[TransferMode], bool]] = {
    "host_to_device": lambda mode: mode.host,
    "device_to_host": lambda mode: mode.host,
    "device_local": lambda mode: mode.peers == "direct",
    "device_to_device": lambda mode: mode.peers is not None,
}
_ABOUT = {
    "host_to_device": "copy from host memory to each GPU",
    "device_to_host": "copy from each GPU to host memory",
    "device_local": "copy within each GPU",
    "device_to_device": "copy between each ordered pair of ranks",
}


@dataclass(frozen=True, kw_only=True)
class CopyPoint(Point):
    src: str | None = None
    dst: str | None = None
    transfer: str | None = None
    streams: int | None = None
    block_bytes: int | None = None
    sms: int | None = None
    numa_node: int | None = None
    timed: tuple[Route, ...] = ()
    background: tuple[Route, ...] = ()
    buffer_nodes: tuple[int | None, ...] = ()  # for each rank, the NUMA node of its host buffers

    @property
    def mode(self) -> TransferMode | None:
        """The transfer mode, or None on the CPU."""
        return modes.known().get(self.transfer or "")

    @property
    def reads(self) -> bool:
        """Whether the receiving GPU drives the copy."""
        return str(self.variant).endswith(traffic.READ)

    @property
    def used_ranks(self) -> Sequence[int]:
        routes = (*self.timed, *self.background)
        return sorted({rank for route in routes for rank in route.ranks}) or [0]


def plan(job: Job, rank_map: RankMap) -> Iterator[Point]:
    variant = job.variant or "alone"
    patterns = list(traffic.patterns(job.operation, variant, rank_map.ranks))
    if not patterns:
        yield CopyPoint.of(job, rank_map, variant=variant).refuse("a pair needs gpus=2 or more")
        return
    asked_for = traffic.chooser(job, [route for pattern in patterns for route in pattern.timed])
    for pattern in patterns:
        if not any(map(asked_for, pattern.timed)):
            continue
        point = _point(job, rank_map, variant, pattern)
        for size in rank_map.sizes(job):
            if job.block_size:
                yield from (_in_blocks(point, size, block) for block in job.block_size)
            else:
                yield point.replace(requested_bytes=size, size_bytes=size * len(point.timed))


def _in_blocks(point: CopyPoint, size: int, block_bytes: int) -> CopyPoint:
    """Return the point for as many whole blocks as `size` holds."""
    count = size // block_bytes
    point = point.replace(
        requested_bytes=size,
        size_bytes=count * block_bytes * len(point.timed) or None,
        block_bytes=block_bytes,
    )
    if not count:
        return point.refuse("the size is less than one block")
    largest = max(size, traffic.LEAST_LOAD_BYTES) if point.background else size
    if largest // block_bytes > limits.BLOCKS:
        return point.refuse(
            f"a copy of {format_size(largest)} has more than the limit of {limits.BLOCKS:,} blocks"
        )
    return point


def _point(job: Job, rank_map: RankMap, variant: str, pattern: Traffic) -> CopyPoint:
    routes = [*pattern.timed, *pattern.background]
    src, dst = pattern.label
    point = CopyPoint.of(
        job,
        rank_map,
        operation=pattern.operation,
        variant=variant,
        src=src,
        dst=dst,
        timed=tuple(pattern.timed),
        background=tuple(pattern.background),
        buffer_nodes=tuple(rank_map.numa_node(job, rank) for rank in range(rank_map.ranks)),
    )
    automatic = job.transfer.name == "auto"
    between_gpus = HOST not in routes[0]
    if rank_map.on_cpu and automatic and variant == "alone":
        if job.block_size:
            return point.replace(transfer=modes.MEMORY)
        if between_gpus and src != dst:
            threads = job.threads or rank_map.machine.cores
            return point.replace(transfer=modes.MEMORY, threads=threads)
    pairs = [route.ranks for route in routes] if between_gpus and not rank_map.on_cpu else []
    no_peer_access = _why_no_peer_access(rank_map, pairs)
    best = "peer" if point.reads or (between_gpus and no_peer_access is None) else "pinned"
    bounces = between_gpus and best == "pinned"
    if job.block_size and not bounces and not rank_map.machine.no_triton:
        best = "kernel"
    mode = modes.known()[best if automatic else job.transfer.name]
    sms = job.sms if mode.kernel else None
    point = point.replace(transfer=mode.name, streams=job.streams, sms=sms)
    if rank_map.on_cpu:
        return point.refuse(rank_map.needs_gpu())
    touches_host = not between_gpus or mode.peers in ("bounce", "relay")
    nodes = {point.buffer_nodes[route.ranks[0]] for route in pattern.timed}
    driving = [rank for route in pattern.timed for rank in _driving_ranks(route, mode, point.reads)]
    no_graph = rank_map.no_graph_across(driving)
    graph = job.graph
    if graph is None:
        launches_many = mode.kernel or job.streams > 1 or len(pattern.timed) > 1
        # A server's table differs from copy to copy, so a graph could not hold its blocks' calls.
        calls_for_blocks = bool(job.block_size) and not mode.kernel
        can_capture = mode.graphs and not mode.blocking and not no_graph
        graph = launches_many and can_capture and not calls_for_blocks
    point = point.replace(
        graph=graph,
        numa_node=nodes.pop() if touches_host and len(nodes) == 1 else None,
        link_gb_s=_link(rank_map, pattern, mode),
    )
    if mode.threaded and not between_gpus:
        point = point.replace(threads=job.threads or max(1, rank_map.machine.cores // len(routes)))
    if not _ACCEPTS[job.operation](mode):
        return point.refuse(f"{job.operation} takes transfer={_names(_ACCEPTS[job.operation])}")
    if job.block_size:
        point = point.refuse(_why_no_blocks(mode, between_gpus))
    if point.sms and point.sms < job.streams:
        return point.refuse(f"streams={job.streams} needs a multiprocessor for each; raise sms")
    if point.reads and not _can_read(mode):
        return point.refuse(f"variant={variant} takes transfer={_names(_can_read)}")
    if no_peer_access and mode.peers == "direct":
        advice = "" if point.reads or job.block_size else "; use transfer=pinned"
        return point.refuse(no_peer_access + advice)
    if mode.blocking and point.graph:
        return point.refuse(
            f"{mode.name} copies need the host, so they cannot be part of a CUDA graph"
        )
    if point.graph and not mode.graphs:
        return point.refuse(f"a CUDA graph cannot hold transfer={mode.name}")
    if point.graph:
        point = point.refuse(no_graph)
    return point.refuse(mode.unavailable(rank_map.machine))


def _names(is_fit: Callable[[TransferMode], bool]) -> str:
    return ", ".join(name for name, mode in modes.known().items() if is_fit(mode))


def _can_read(mode: TransferMode) -> bool:
    return mode.peers == "direct" and not mode.writes_only


def _why_no_blocks(mode: TransferMode, between_gpus: bool) -> str | None:
    def is_fit(other: TransferMode) -> bool:
        return other.scatters and (other.peers == "direct" if between_gpus else other.host)

    if is_fit(mode):
        return None
    if between_gpus:
        return f"blocks between GPUs need peer access, and transfer={_names(is_fit)}"
    return f"block_size takes transfer={_names(is_fit)}"


def _driving_ranks(route: Route, mode: TransferMode, reads: bool) -> list[int]:
    """Return the ranks whose GPUs queue the work of a copy."""
    if mode.peers == "bounce":
        return route.ranks
    return [route.ranks[-1] if reads else route.ranks[0]]


def _why_no_peer_access(rank_map: RankMap, pairs: Sequence[Sequence[int]]) -> str | None:
    gpus = [[rank_map.gpu(rank) for rank in pair] for pair in pairs]
    for one, other in gpus:
        if not rank_map.machine.can_address(one, other):
            return f"GPU {one} cannot address GPU {other}"
    return rank_map.machine.why_too_many_peers(gpus)


def _link(rank_map: RankMap, pattern: Traffic, mode: TransferMode) -> float | None:
    """Return the nominal rate of the link that a single copy crosses, if that is known."""
    if len(pattern.timed) > 1:
        return None
    gpus = [rank_map.gpu(rank) for rank in pattern.timed[0].ranks]
    if len(gpus) == 1:
        return rank_map.machine_of(pattern.timed[0].ranks[0]).link_gb_s(gpus[0], None)
    return rank_map.machine.link_gb_s(gpus[0], gpus[1]) if mode.peers == "direct" else None


def _default_ranks(operation: str, gpus: int) -> int:
    least = 2 if operation == "device_to_device" else 1
    return max(gpus, least)


OPERATIONS = [
    Operation(
        name=name,
        about=about,
        plan=plan,
        prepare=Deferred("runner.operations.copies.prepare", "prepare"),
        variants=traffic.VARIANTS[name],
        default_ranks=partial(_default_ranks, name),
        family=families.COPIES,
        overlaps=True,
    )
    for name, about in _ABOUT.items()
]
