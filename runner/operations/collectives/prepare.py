"""Prepare a collective's point: buffers, the call, and the check."""

import warnings
from collections.abc import Callable

import torch

from runner.harness import data
from runner.harness.context import Context
from runner.model import coverage
from runner.model.case import Case
from runner.model.collectives import COLLECTIVES
from runner.operations.collectives import executors, library
from runner.operations.collectives.execution import Bound, Work
from runner.operations.collectives.point import CollectivePoint
from runner.schedules.lowering import lower, padded
from runner.schedules.strategy import unpack


def prepare(point: CollectivePoint, context: Context) -> Case:
    assert point.size_bytes
    collective, ranks, root = COLLECTIVES[point.operation], point.ranks, point.root or 0
    dtype = data.torch_dtype(point.dtype)
    block = collective.block_length(point.size_bytes, ranks, dtype.itemsize)
    if point.schedule is None:
        bound, inputs, outputs = _library(point, block, dtype, context)
    else:
        schedule = unpack(point.schedule.data)
        lowered = lower(schedule, block, dtype.itemsize, merge=not point.one_launch)
        context.heartbeat.beat()
        executor = executors.known()[point.executor]
        bound = executor.bind(Work(point, schedule, lowered, dtype), context)
        inputs, outputs = dict(enumerate(lowered.inputs)), dict(enumerate(lowered.outputs))
    if point.in_place:  # calls feed on each other's results, which soon overflow
        warnings.filterwarnings("ignore", "overflow|invalid value", RuntimeWarning)
    pattern = data.pattern(ranks, dtype, point.reduce_op)
    tolerance = coverage.tolerance(ranks, point.dtype, point.reduce_op)

    def poison() -> None:
        for rank, arena in bound.arenas.items():
            data.poison(arena[: inputs[rank].start])
            data.poison(arena[inputs[rank].stop :])
            data.fill(arena[inputs[rank]], pattern.period([rank]))

    def check() -> int:
        wrong = 0
        for rank, arena in bound.arenas.items():
            output = arena[outputs[rank]]
            for place, (origins, part) in enumerate(collective.gives(rank, ranks, root)):
                expected = pattern.period(origins, part * block)
                wrong += data.count_wrong(output[place * block :][:block], expected, tolerance)
        return wrong

    elements = point.size_bytes // dtype.itemsize
    return Case(
        bound.call,
        point.size_bytes,
        poison,
        check,
        flops=(ranks - 1) * elements * collective.reduces,
        bus_factor=collective.bus_factor(ranks),
        device=bound.device,
        launches=bound.launches,
        repeatable=not (point.in_place and collective.reduces),
        streams=bound.streams,
        batch=bound.batch,
    )


def _library(
    point: CollectivePoint, block: int, dtype: torch.dtype, context: Context
) -> tuple[Bound, dict[int, slice], dict[int, slice]]:
    collective, rank = COLLECTIVES[point.operation], context.group.rank
    position = rank, point.ranks, point.root or 0
    lengths = collective.takes(*position) * block, len(collective.gives(*position)) * block
    starts = [0, padded(lengths[0], dtype.itemsize)]
    if point.in_place:
        starts = [at * block for at in collective.in_place_offsets(*position)]
    taken, output = (slice(at, at + length) for at, length in zip(starts, lengths, strict=True))
    extent = max(taken.stop, output.stop)
    device = context.device(rank)
    # Gloo works on a copy of the whole buffer for some collectives.
    spare = (point.size_bytes or 0) if point.backend == "gloo" and collective.split else 0
    context.require({device: extent * dtype.itemsize + spare})
    arena = torch.empty(extent, dtype=dtype, device=device)
    call: Callable[[], object] = library.caller(point, arena[taken], arena[output], context)
    return Bound(call, {rank: arena}, device, launches=1), {rank: taken}, {rank: output}
