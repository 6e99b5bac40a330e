"""Prepare a copy's point: its buffers, the timed copies, any background load, and the check."""

import operator
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from runner.gpu import peers
from runner.gpu.program import Call, Program, Stream, on
from runner.harness.worker import data
from runner.harness.worker.context import CPU, Context
from runner.model.case import Case
from runner.operations.copies import background
from runner.operations.copies.plan import CopyPoint
from runner.operations.copies.traffic import HOST, LEAST_LOAD_BYTES, Route
from runner.operations.transfers import blocks
from runner.operations.transfers.copy import Copy
from runner.operations.transfers.memory import byte_period, host_bytes


def prepare(point: CopyPoint, context: Context) -> Case:
    assert point.requested_bytes and point.size_bytes
    size = point.requested_bytes
    sized = [(route, size) for route in point.timed]
    sized += [(route, max(size, LEAST_LOAD_BYTES)) for route in point.background]
    needs: Counter[torch.device] = Counter()
    for route, nbytes in sized:
        needs += _needs(route, nbytes, point, context)
    context.require(needs)
    copies = [_allocate(route, nbytes, point, context) for route, nbytes in sized]
    context.cleanup.callback(copies.clear)
    if point.mode and point.mode.peers == "direct":
        ends = [(copy.source.device, copy.destination.device) for copy in copies]
        peers.connect_only(pair for pair in ends if CPU not in pair)
    for number, copy in enumerate(copies):
        data.fill(copy.source, byte_period(number))
    context.streams.synchronize()
    timed = copies[: len(point.timed)]
    loads = copies[len(point.timed) :]
    device, launches, call = _call(timed, point, context)
    if loads:
        apart = [_apart(copy, point, context) for copy in loads]
        loaded = background.running(apart, call, blocking=launches is None)
        call = context.cleanup.enter_context(loaded)

    def poison() -> None:
        for copy in timed:
            data.poison(copy.destination)
            if copy.bounce is not None:
                data.poison(copy.bounce)

    def check() -> int:
        # Between GPUs, read back through the host: a broken peer path can fail without an error.
        through_host = any(len(set(route.ranks)) == 2 for route in point.timed)
        return sum(
            _count_wrong(copy, byte_period(number), through_host)
            for number, copy in enumerate(timed)
        )

    return Case(
        call, nbytes=point.size_bytes, poison=poison, check=check, device=device, launches=launches
    )


def _count_wrong(copy: Copy, period: torch.Tensor, through_host: bool) -> int:
    if copy.blocks is None:
        return data.count_wrong(copy.destination, period, through_host=through_host)
    wrong = copy.blocks.count_wrong(copy.destination, period, through_host)
    return wrong + data.count_wrong(copy.source, period, through_host=through_host)


def _buffer_bytes(nbytes: int, point: CopyPoint) -> int:
    """Return the size of the memory at each end of a copy of `nbytes`."""
    return blocks.pool_bytes(nbytes, point.block_bytes) if point.block_bytes else nbytes


def _bounces(route: Route, point: CopyPoint) -> bool:
    return HOST not in route and point.mode is not None and point.mode.peers == "bounce"


def _needs(route: Route, nbytes: int, point: CopyPoint, context: Context) -> Counter[torch.device]:
    nbytes = _buffer_bytes(nbytes, point)
    needs = Counter({CPU: 0})
    if HOST in route or _bounces(route, point):
        needs[CPU] += nbytes
    if point.mode:
        needs[CPU] += point.mode.buffer_bytes(nbytes)
    for rank in route.ranks:
        needs[context.device(rank)] += nbytes
    return needs


def _allocate(route: Route, nbytes: int, point: CopyPoint, context: Context) -> Copy:
    node = point.buffer_nodes[route.ranks[0]]
    pinned = point.mode is not None and point.mode.pinned
    room = _buffer_bytes(nbytes, point)

    def memory(end: str) -> torch.Tensor:
        if end == HOST:
            return host_bytes(room, pinned, node)
        return torch.empty(room, dtype=torch.uint8, device=context.device(int(end)))

    return Copy(
        memory(route.src),
        memory(route.dst),
        bounce=memory(HOST) if _bounces(route, point) else None,
        node=node,
        reads=point.reads,
        blocks=blocks.scattered(nbytes, point.block_bytes) if point.block_bytes else None,
        sms=point.sms,
    )


def _call(
    copies: list[Copy], point: CopyPoint, context: Context
) -> tuple[torch.device | None, int | None, Call]:
    """Return the case's device and launches, and one call that starts all `copies` together."""
    if point.mode is None:
        (copy,) = copies
        if copy.blocks:
            return None, None, copy.blocks.host_copier(copy.source, copy.destination)
        return None, None, partial(copy.destination.copy_, copy.source)
    if len(copies) > 1 and point.mode.blocking:
        pool = context.cleanup.enter_context(ThreadPoolExecutor(len(copies)))
        apart = [_apart(copy, point, context) for copy in copies]
        return None, None, lambda: list(pool.map(operator.call, apart))
    program = context.program(copies[0].device)
    parents = [program.origin, *(context.streams.take(copy.device) for copy in copies[1:])]
    with program.branch(program.origin, parents):
        for copy, parent in zip(copies, parents, strict=True):
            _queue(program, copy, parent, point)
    call = program.finish(point.graph)
    return program.origin.device, program.launches, call


def _apart(copy: Copy, point: CopyPoint, context: Context) -> Call:
    """Return a call for another thread, which copies on a stream of its own and waits for it."""
    program = Program(context.streams.take(copy.device), context.streams)
    _queue(program, copy, program.origin, point)
    program.add(program.origin.synchronize)
    return partial(on, program.origin, program.finish(graph=False))


def _queue(program: Program, copy: Copy, stream: Stream, point: CopyPoint) -> None:
    """Queue `copy` after `stream`, which belongs to `copy.device`."""
    assert point.mode and point.streams
    pieces = len(copy.pieces(point.streams))  # a small copy has fewer pieces than streams
    others = [program.streams.take(stream.device) for _ in range(pieces - 1)]
    point.mode.add(program, copy, [stream, *others])
