"""A process per rank, each reaching into the others' buffers. Counters keep them in order."""

from collections.abc import Callable

import torch

from runner.gpu import runtime
from runner.harness.worker.context import CPU, Context
from runner.harness.worker.shared import Counters, share
from runner.operations.collectives.execution import Bound, Computation, Work, arithmetic, lanes
from runner.schedules import ordering

_FLAG_BYTES = 32


def bind(work: Work, context: Context) -> Bound:
    if work.point.one_launch:
        return _once(work, context)
    if context.rank_map.on_cpu:
        return _on_cpu(work, context)
    return _per_step(work, context)


def _on_cpu(work: Work, context: Context) -> Bound:
    rank = context.group.rank
    gather = context.group.gather
    sizes = [max(extent, 1) * work.dtype.itemsize for extent in work.lowered.extents]
    context.require({CPU: sizes[rank]}, mapped=sum(sizes) - sizes[rank])
    arenas = {
        owner: torch.frombuffer(segment, dtype=work.dtype)
        for owner, segment in enumerate(share(sizes[rank], gather))
    }
    return Bound(stepper(work, rank, arenas, Counters(rank, gather)), {rank: arenas[rank]})


def stepper(
    work: Computation,
    rank: int,
    arenas: dict[int, torch.Tensor],
    counters: Counters,
    threads: int | None = None,
) -> Callable[[], None]:
    """Return a callable that runs a rank's steps on the CPU. Several may share the counters."""
    own = counters.own
    wait = counters.wait
    phases = []  # one for each step, and a last one for leaving the call
    for number, waits in enumerate(ordering.waits(work.schedule)):
        moves = work.lowered.steps[number] if number < len(work.lowered.steps) else []
        own_moves = [move for move in moves if move.rank == rank]
        calls = arithmetic.calls(work, own_moves, arenas, threads)
        awaited = [(counters.cells[other], tick) for other, tick in waits[rank].items()]
        phases.append((ordering.tick_after(number) - 1, awaited, calls))

    def call() -> None:
        base = own[0]  # the ticks of all earlier calls
        for reached, awaited, calls in phases:
            own[0] = base + reached
            for cell, tick in awaited:
                if cell[0] < base + tick:
                    wait(cell, base + tick)
            for run in calls:
                run()

    return call


def _once(work: Work, context: Context) -> Bound:
    from runner.operations.collectives.execution import once

    rank = context.rank
    device = context.device(rank)
    tables = once.lay_out(work, context, [[each] for each in range(work.point.ranks)])
    nbytes = max(work.lowered.extents[rank], 1) * work.dtype.itemsize
    context.require({device: nbytes + tables.mailbox_bytes[rank]})
    memory, bases = _map_everyone(nbytes, device, context)
    mailbox, mailboxes = _map_everyone(tables.mailbox_bytes[rank], device, context, polled=True)
    launch = once.launcher(tables, rank, mailbox, bases, mailboxes, context)
    arenas = {rank: memory.view(work.dtype)}
    if device == CPU:  # in Triton's interpreter
        return Bound(launch, arenas, columns=tables.grid.columns)
    return once.bound(tables, {context.streams.home(device): launch}, arenas, context)


def _per_step(work: Work, context: Context) -> Bound:
    from runner.gpu.kernels import flags, signals

    group = context.group
    rank = group.rank
    device = context.device(rank)
    steps, extents = lanes.steps_and_extents(work)
    nbytes = max(extents[rank], 1) * work.dtype.itemsize
    context.require({device: nbytes})
    program = context.program(device)
    memory, bases = _map_everyone(nbytes, device, context)
    # Each rank has a board, on which every other rank has a flag that shows its latest tick.
    _, boards = _map_everyone(group.size * _FLAG_BYTES, device, context, polled=True)
    arena = memory.view(work.dtype)
    lane = lanes.Lane(work, program, program.origin, {rank: arena}, bases)
    state = torch.zeros(2, dtype=torch.int64, device=device)
    table = ordering.waits(work.schedule)
    watchers: dict[int, list[int]] = {}  # the ranks that wait for each of this rank's ticks
    for row in table:
        for other, waits in enumerate(row):
            if rank in waits:
                watchers.setdefault(waits[rank], []).append(other)
    advance = len(table)  # the first exchange of a call moves the count on by a call's ticks
    for number, row in enumerate(table):
        reached = ordering.tick_after(number) - 1
        raised = [boards[other] + rank * _FLAG_BYTES for other in watchers.get(reached, [])]
        awaited = {boards[rank] + other * _FLAG_BYTES: tick for other, tick in row[rank].items()}
        if raised or awaited:
            exchange = flags.launcher(state, advance, reached, raised, awaited, context.timeout)
            program.launch(program.origin, exchange)
            advance = 0
        if number < len(steps):
            lane.add(steps[number])
    context.streams.synchronize()
    group.barrier()
    call = program.finish(work.point.graph)
    context.cleanup.callback(signals.raise_if_abandoned, state[1])
    # All ranks report the same number of launches, so that they put as many calls behind a gate.
    most = int(group.maximum([program.launches or 0])[0])
    return Bound(call, {rank: arena}, device=device, launches=most)


def _map_everyone(
    nbytes: int, device: torch.device, context: Context, polled: bool = False
) -> tuple[torch.Tensor, list[int]]:
    """Allocate zeroed memory on every rank. Return this rank's memory and every rank's address."""
    group = context.group
    if device == CPU:
        views = [torch.frombuffer(each, dtype=torch.uint8) for each in share(nbytes, group.gather)]
        context.cleanup.callback(views.clear)  # until then the views keep the segments mapped
        return views[group.rank], [view.data_ptr() for view in views]
    torch.cuda.set_device(device)
    allocation = runtime.Allocation(nbytes, polled)
    memory = torch.as_tensor(allocation, device=device).zero_()
    bases = [
        memory.data_ptr() if owner == group.rank else runtime.open_handle(handle)
        for owner, handle in enumerate(group.gather(allocation.handle()))
    ]

    def unmap() -> None:
        context.streams.synchronize()
        for owner, base in enumerate(bases):
            if owner != group.rank:
                runtime.close_handle(base)
        group.barrier()  # memory may be freed only once nobody has it mapped
        allocation.free()

    context.cleanup.callback(unmap)
    return memory, bases
