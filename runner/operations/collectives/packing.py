"""Give a point its strategy's schedule: verified, rewritten for the point, and packed."""

import pickle
from functools import lru_cache

from runner.model import limits
from runner.model.errors import Unsupported
from runner.model.job import Job
from runner.model.topology import Topology
from runner.model.units import counted
from runner.operations.collectives.point import CollectivePoint, Packed
from runner.schedules import in_place, pushing
from runner.schedules import strategy as strategies
from runner.schedules.strategy import Nodes, Strategy
from runner.schedules.verifier import ScheduleError

_ON_VIRTUAL_NODES = "nodes= only groups the ranks of one machine, so no network is measured"


def with_schedule(point: CollectivePoint, strategy: Strategy, job: Job) -> CollectivePoint:
    """Return the point with its schedule. It must have its transfer mode and its size."""
    name = point.operation
    if name not in strategy.functions():
        others = [s.name for s in strategies.shipped().values() if name in Strategy(s).functions()]
        return point.refuse(f"{point.strategy} has no {name}; use {', '.join(others)} or library")
    arguments = strategy.arguments(name, job.strategy_arguments)
    point = point.replace(strategy_params=strategies.describe(arguments) or None)
    if point.ranks > limits.RANKS_IN_A_SCHEDULE:
        return point.refuse(
            f"schedules go up to {limits.RANKS_IN_A_SCHEDULE} ranks; use strategy=library"
        )
    nodes: Nodes = point.rank_map.nodes
    if job.nodes and job.nodes != point.hosts and strategy.takes_nodes(name):
        # Only the strategy learns of these nodes. The row's `hosts` stays 1.
        point = point.replace(virtual_nodes=job.nodes)
        if reason := _why_not_divided(point, job.nodes):
            return point.refuse(reason)
        point = point.remark(_ON_VIRTUAL_NODES)
        nodes = strategies.equal_nodes(point.ranks, job.nodes)
    elif job.wiring and not job.nodes and point.hosts == 1 and strategy.takes_nodes(name):
        nodes = job.wiring.nodes
        point = point.replace(virtual_nodes=len(nodes) if len(nodes) > 1 else None)
    takes_topology = strategy.takes_topology(name, arguments)
    if takes_topology and not job.wiring:
        return point.refuse(
            f"{point.strategy} needs the machine's links; add topology=, such as topology=dgx1"
        )
    takes_size = strategy.takes_size(name, arguments)
    if takes_size and not point.size_bytes:
        return point  # it is refused for its size
    try:
        packed = _packed(
            strategy,
            name,
            nodes=nodes,
            root=point.root or 0,
            arguments=pickle.dumps(arguments),
            size_bytes=point.size_bytes if takes_size else None,
            topology=job.wiring if takes_topology else None,
            writes_only=point.mode is not None and point.mode.writes_only,
            is_in_place=point.in_place and not point.refused,
        )
    except Unsupported as reason:
        return point.refuse(str(reason) or "the strategy declines these ranks")
    return point.replace(schedule=packed)


def _why_not_divided(point: CollectivePoint, nodes: int) -> str | None:
    if point.hosts > 1:
        return f"nodes={nodes} divides one machine, and these ranks are on {point.hosts} real nodes"
    if point.ranks % nodes:
        return f"nodes={nodes} does not divide {counted(point.ranks, 'rank')} evenly"
    return None


@lru_cache(maxsize=256)
def _packed(
    strategy: Strategy,
    name: str,
    nodes: Nodes,
    root: int,
    arguments: bytes,
    size_bytes: int | None,
    topology: Topology | None,
    writes_only: bool,
    is_in_place: bool,
) -> Packed:
    """The arguments are pickled, since a cache cannot take lists."""
    schedule = strategy.verified(
        name, nodes, root, pickle.loads(arguments), size_bytes, topology, is_in_place
    )
    if is_in_place:
        try:
            schedule = in_place.rewritten(schedule)
        except ScheduleError as error:
            raise Unsupported(f"this {name} overwrites its input in place: {error}") from None
        if not schedule.steps:
            raise Unsupported("in place, one rank has nothing to do")
    if writes_only:
        schedule = pushing.without_remote_reads(schedule)
    steps = schedule.operations
    working = sum(len({op.rank for op in step}) for step in steps)
    reads = [[slot for op in step for slot in op.sources] for step in steps]
    writes = ((op.rank, slot) for step in steps for op in step for slot in op.destinations)
    return Packed(
        strategies.pack(schedule),
        steps=len(steps),
        busy=working / (len(steps) * schedule.ranks),
        relays=any(slot.buffer != "input" for slots in reads for slot in slots),
        rereads=any(len(set(slots)) < len(slots) for slots in reads),
        pushes=any(slot.rank != rank for rank, slot in writes),
    )
