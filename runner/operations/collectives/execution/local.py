"""One process drives all ranks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import torch

from runner.gpu import peers, runtime
from runner.gpu.program import Call, Program, Stream, run_all
from runner.harness.worker.context import CPU, Context
from runner.operations.collectives.execution import Bound, Work, arithmetic, lanes
from runner.operations.transfers.memory import host_bytes
from runner.schedules import ordering
from runner.schedules.lowering import Place
from runner.schedules.staging import StagedStep


def bind(work: Work, context: Context) -> Bound:
    if context.rank_map.on_cpu:
        return _on_cpu(work, context)
    if work.point.one_launch:
        return _once(work, context)
    return _per_step(work, context)


def _on_cpu(work: Work, context: Context) -> Bound:
    extents = work.lowered.extents
    itemsize = work.dtype.itemsize
    context.require({CPU: sum(extents) * itemsize})
    arenas = {rank: torch.empty(extent, dtype=work.dtype) for rank, extent in enumerate(extents)}

    def address(place: Place) -> int:
        return arenas[place.rank].data_ptr() + place.start * itemsize

    steps = [moves for moves in work.lowered.steps if moves]
    if work.point.by_kernel:  # in Triton's interpreter
        calls = [lanes.kernel(work, moves, address, CPU) for moves in steps]
    else:
        calls = [call for moves in steps for call in arithmetic.calls(work, moves, arenas)]
    return Bound(partial(run_all, calls), arenas)


def _ranks_by_stream(work: Work) -> list[list[int]]:
    """Return the ranks of each stream. Ranks on one GPU share a stream and its launches.

    With `device.separate=true`, every rank has a stream of its own.
    """
    together: dict[int | None, list[int]] = defaultdict(list)
    for rank, gpu in enumerate(work.point.rank_map.gpus):
        together[rank if work.point.separate else gpu].append(rank)
    return list(together.values())


def _allocate(
    work: Work, context: Context, extents: Sequence[int], more: Counter[torch.device]
) -> dict[int, torch.Tensor]:
    """Allocate every rank's arena, once it is known that the arenas fit beside `more` bytes."""
    devices = [context.device(rank) for rank in range(work.point.ranks)]
    needs = more.copy()
    for device, extent in zip(devices, extents, strict=True):
        needs[device] += extent * work.dtype.itemsize
    context.require(needs)
    arenas = {
        rank: torch.empty(extent, dtype=work.dtype, device=devices[rank])
        for rank, extent in enumerate(extents)
    }
    if work.point.mode and work.point.mode.peers == "direct" and len(set(devices)) > 1:
        peers.connect_only((devices[a], devices[b]) for a, b in ordering.partners(work.schedule))
    return arenas


def _once(work: Work, context: Context) -> Bound:
    from runner.operations.collectives.execution import once

    together = _ranks_by_stream(work)
    devices = [context.device(ranks[0]) for ranks in together]
    tables = once.lay_out(work, context, together)
    needs: Counter[torch.device] = Counter()
    for device, nbytes in zip(devices, tables.mailbox_bytes, strict=True):
        needs[device] += nbytes
    arenas = _allocate(work, context, work.lowered.extents, needs)
    mailboxes = []
    for device, nbytes in zip(devices, tables.mailbox_bytes, strict=True):
        with torch.cuda.device(device):
            allocation = runtime.Allocation(nbytes, polled=True)
        context.cleanup.callback(allocation.free)
        mailboxes.append(torch.as_tensor(allocation, device=device).zero_())
    bases = [arena.data_ptr() for arena in arenas.values()]
    addresses = [mailbox.data_ptr() for mailbox in mailboxes]
    launches: dict[Stream, Call] = {}
    for number, device in enumerate(devices):
        stream = context.streams.home(device)
        sharing = devices.count(device)
        if sharing > 1:
            earlier = devices[:number].count(device)
            stream = context.streams.concurrent(device, sharing)[earlier]
        with torch.cuda.device(device):
            launch = once.launcher(tables, number, mailboxes[number], bases, addresses, context)
        launches[stream] = launch
    torch.cuda.set_device(devices[0])
    return once.bound(tables, launches, arenas, context)


def _per_step(work: Work, context: Context) -> Bound:
    point = work.point
    devices = [context.device(rank) for rank in range(point.ranks)]
    steps, extents = lanes.steps_and_extents(work)
    together = _ranks_by_stream(work)
    assert point.mode
    if point.mode.peers == "bounce":
        bounces = [_most_in_flight(steps, ranks) * work.dtype.itemsize for ranks in together]
    else:
        bounces = [0] * len(together)
    arenas = _allocate(work, context, extents, Counter({CPU: sum(bounces)}))
    program = context.program(devices[0])
    bases = [arena.data_ptr() for arena in arenas.values()]
    all_lanes: list[lanes.Lane] = []
    for ranks, nbytes in zip(together, bounces, strict=True):
        stream = context.streams.take(devices[ranks[0]]) if all_lanes else program.origin
        node = context.rank_map.machine.nearest_node(stream.device.index)
        bounce = host_bytes(nbytes, point.mode.pinned, node) if nbytes else None
        own = {rank: arenas[rank] for rank in ranks}
        lane = lanes.Lane(
            work, program, stream, arenas=own, bases=bases, devices=devices, bounce=bounce
        )
        all_lanes.append(lane)
    context.cleanup.callback(all_lanes.clear)  # until then the lanes keep the bounce buffers alive
    _queue(work, program, steps, all_lanes)
    context.streams.synchronize()  # wait until the pointer tables have reached their devices
    call = program.finish(point.graph)
    return Bound(call, arenas, device=devices[0], launches=program.launches)


def _most_in_flight(steps: list[StagedStep], ranks: list[int]) -> int:
    """Return the most elements that `ranks` fetch at once or send at once."""
    return max(
        sum(hop.length for hop in hops) for step in steps for hops in lanes.own_hops(step, ranks)
    )


def _queue(
    work: Work, program: Program, steps: list[StagedStep], all_lanes: list[lanes.Lane]
) -> None:
    """Add the steps, each lane waiting only for the lanes and steps whose data it touches."""
    lane_of = {rank: lane for lane in all_lanes for rank in lane.arenas}
    waits = ordering.waits(work.schedule) if len(all_lanes) > 1 else []
    marks: dict[tuple[lanes.Lane, int], torch.cuda.Event] = {}
    with program.branch(program.origin, [lane.stream for lane in all_lanes]):
        for number, step in enumerate(steps):
            for lane in all_lanes:
                if waits:
                    for other, tick in _awaited_lanes(lane, waits[number], lane_of).items():
                        program.wait([lane.stream], marks[other, tick])
                lane.add(step)
                if waits and number < len(steps) - 1:
                    marks[lane, ordering.tick_after(number)] = program.mark(lane.stream)


def _awaited_lanes(
    lane: lanes.Lane, waits: list[ordering.Waits], lane_of: dict[int, lanes.Lane]
) -> dict[lanes.Lane, int]:
    """Return the other lanes that `lane` must wait for in a step, each with its latest tick."""
    latest: Counter[lanes.Lane] = Counter()
    for rank in lane.arenas:
        for other, tick in waits[rank].items():
            latest[lane_of[other]] = max(latest[lane_of[other]], tick)
    # Every lane has entered the call once the streams have branched, so that tick needs no wait.
    return {
        other: tick
        for other, tick in latest.items()
        if other is not lane and tick > ordering.ENTERED
    }
