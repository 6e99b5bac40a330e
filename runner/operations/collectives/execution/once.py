"""`launch=once`: a rank's whole part of the schedule is one kernel."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
import triton

from runner.gpu import graphs
from runner.gpu.kernels import schedule as kernel
from runner.gpu.kernels import signals
from runner.gpu.program import Call, Stream, on, run_all
from runner.harness.worker.context import Context
from runner.operations.collectives.execution import Bound, Work
from runner.operations.collectives.execution.grid import REGISTERS, grid_of
from runner.operations.collectives.execution.tables import Tables


def lay_out(work: Work, context: Context, launches: Sequence[Sequence[int]]) -> Tables[Work]:
    """Return the kernel's tables. `launches` lists the ranks of each launch, in all processes."""
    rank_map = context.rank_map
    if rank_map.on_cpu:  # in Triton's interpreter
        return Tables(work, grid_of(work, cores=1, ranks_on_a_gpu=1), launches)
    own = [context.rank] if work.point.process_per_rank else range(rank_map.ranks)
    gpus = [torch.cuda.get_device_properties(context.device(rank)) for rank in own]
    cores = min(context.group.gather(min(gpu.multi_processor_count for gpu in gpus)))
    return Tables(work, grid_of(work, cores, rank_map.ranks_on_a_gpu, gpus[0].warp_size), launches)


def launcher(
    tables: Tables[Work],
    launch: int,
    mailbox: torch.Tensor,
    arenas: Sequence[int],
    mailboxes: Sequence[int],
    context: Context,
) -> Call:
    """Return a callable that queues the launch with the number `launch` on the current stream.

    `mailbox` is that launch's mailbox. `arenas` and `mailboxes` hold the addresses of all of them.
    Synchronise before the first call, since the kernel may read its table ahead of its stream.
    """
    grid = tables.grid
    device = mailbox.device
    table = torch.from_numpy(tables.table(launch, arenas, mailboxes)).to(device)
    state = torch.zeros(
        len(table) * grid.stripes, kernel.STATE.value, dtype=torch.int64, device=device
    )
    context.cleanup.callback(signals.raise_if_abandoned, state[:, kernel.ABANDONED.value])
    steps = len(tables.work.lowered.steps)
    span = triton.cdiv(grid.tiles, grid.stripes) * steps + 2
    patience = int(context.timeout * signals.POLLS_PER_SECOND)
    flags = mailbox.view(torch.int64)
    ptx = signals.has_ptx(device)
    early = signals.starts_early(device)
    # The next call's programs wait beside this call's, so there must be room for both.
    invites = int(2 * tables.most_programs <= grid.room)
    arguments = [table, flags, state, table.shape[1], grid.tiles, steps, span, patience, invites]
    arguments += [0] * 5  # these describe a job's tensors
    constants = tables.constants() | {"PTX": ptx, "EARLY": early}
    arguments += [constants[name] for name in kernel.run.arg_names[len(arguments) :]]
    options = {"num_warps": grid.warps}
    if ptx:
        options |= {"maxnreg": REGISTERS, "launch_pdl": early}
    # Load the kernel now, by launching an empty grid. Loading it later may wait for the running
    # kernels, which would be waiting for this one.
    compiled = kernel.run[(0,)](*arguments, **options)
    # A compiled kernel launches several times faster. Triton's interpreter makes none.
    return partial((compiled or kernel.run)[grid.stripes, len(table), 1], *arguments)


def bound(
    tables: Tables[Work],
    launches: Mapping[Stream, Call],
    arenas: dict[int, torch.Tensor],
    context: Context,
) -> Bound:
    streams = list(launches)
    context.streams.synchronize()  # wait until the tables and the empty mailboxes are in place
    context.group.barrier()
    context.cleanup.callback(run_all, [stream.synchronize for stream in streams])
    call: Call
    if tables.work.point.graph:
        batch = partial(graphs.EachStream, launches)
        call = batch(1)
    else:
        batch = None
        on_their_streams = [partial(on, stream, launch) for stream, launch in launches.items()]
        call = partial(run_all, on_their_streams)
    current = torch.cuda.current_stream(streams[0].device)
    others = [stream for stream in streams if stream != current]
    return Bound(
        call,
        arenas,
        device=current.device,
        launches=1,
        streams=others,
        batch=batch,
        columns=tables.grid.columns,
    )
