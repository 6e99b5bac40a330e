"""Prepare a copy's point: its buffers, the timed copies, any background load, and the check."""

import operator
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from runner.gpu import runtime
from runner.gpu.program import Call, Program, on
from runner.harness import data
from runner.harness.case import Case
from runner.harness.context import CPU, Context
from runner.harness.point import Point
from runner.transfers import background, modes, relay, traffic
from runner.transfers.memory import byte_period, host_bytes
from runner.transfers.modes import Copy
from runner.transfers.traffic import BLOCKING, HOST, Route


def prepare(point: Point, context: Context) -> Case:
    assert point.variant and point.src and point.dst and point.requested_bytes
    scenes = traffic.by_label(context.job.operation, point.variant, point.ranks)
    scene, size = scenes[Route(point.src, point.dst)], point.requested_bytes
    sized = [(route, size) for route in scene.timed]
    sized += [(route, max(size, background.LEAST_BYTES)) for route in scene.background]
    context.require(
        sum((_needs(route, nbytes, point, context) for route, nbytes in sized), Counter())
    )
    copies = [_allocate(route, nbytes, point, context) for route, nbytes in sized]
    context.cleanup.callback(copies.clear)
    for number, copy in enumerate(copies):
        data.fill(copy.source, byte_period(number))
    context.streams.synchronize()
    timed, loads = copies[: len(scene.timed)], copies[len(scene.timed) :]
    device, launches, call = _call(timed, point, context)
    if loads:
        context.cleanup.enter_context(
            background.running([_apart(c, point, context) for c in loads])
        )

    def poison() -> None:
        for copy in timed:
            data.poison(copy.destination)
            if copy.bounce is not None:
                data.poison(copy.bounce)

    def check() -> int:
        # Between GPUs, read back through the host: a broken peer path can fail without an error.
        through_host = point.operation == "device_to_device"
        return sum(
            data.count_wrong(copy.destination, byte_period(number), through_host=through_host)
            for number, copy in enumerate(timed)
        )

    return Case(call, size * len(timed), poison, check, device=device, launches=launches)


def _bounces(route: Route, point: Point) -> bool:
    return HOST not in route and point.transfer in ("pageable", "pinned")


def _needs(route: Route, nbytes: int, point: Point, context: Context) -> Counter[torch.device]:
    needs = Counter({CPU: nbytes * (HOST in route or _bounces(route, point))})
    if point.transfer == "staged":
        needs[CPU] += min(relay.MOST_BUFFER_BYTES, relay.DEPTH * nbytes)
    for rank in route.ranks:
        needs[context.device(rank)] += nbytes
    return needs


def _allocate(route: Route, nbytes: int, point: Point, context: Context) -> Copy:
    node = context.site.numa_node(context.job, route.ranks[0])
    pinned = point.transfer in ("pinned", "kernel")

    def memory(end: str) -> torch.Tensor:
        if end == HOST:
            return host_bytes(nbytes, pinned, node)
        return torch.empty(nbytes, dtype=torch.uint8, device=context.device(int(end)))

    bounce = memory(HOST) if _bounces(route, point) else None
    copy = Copy(memory(route.src), memory(route.dst), bounce, node)
    if HOST not in route and point.transfer in ("peer", "kernel"):
        runtime.enable_peer_access(copy.source.device, copy.destination.device)
        runtime.enable_peer_access(copy.destination.device, copy.source.device)
    return copy


def _call(
    copies: list[Copy], point: Point, context: Context
) -> tuple[torch.device | None, int | None, Call]:
    """One call that starts all `copies` together."""
    assert point.transfer
    if context.site.on_cpu:
        (copy,) = copies
        return None, None, partial(copy.destination.copy_, copy.source)
    if len(copies) > 1 and point.transfer in BLOCKING:
        pool = context.cleanup.enter_context(ThreadPoolExecutor(len(copies)))
        apart = [_apart(copy, point, context) for copy in copies]
        return None, None, lambda: list(pool.map(operator.call, apart))
    program = context.program(copies[0].device)
    trunks = [program.origin, *(context.streams.take(copy.device) for copy in copies[1:])]
    with program.branch(program.origin, trunks):
        for copy, trunk in zip(copies, trunks, strict=True):
            modes.add(program, copy, point.transfer, trunk, point.streams or 1)
    call = program.finish(point.graph)
    return program.origin.device, program.launches, call


def _apart(copy: Copy, point: Point, context: Context) -> Call:
    """A copy on a stream of its own and a wait for it, for another thread to run."""
    assert point.transfer
    program = Program(context.streams.take(copy.device), context.streams)
    modes.add(program, copy, point.transfer, program.origin, point.streams or 1)
    program.add(program.origin.synchronize)
    return partial(on, program.origin, program.finish(graph=False))
