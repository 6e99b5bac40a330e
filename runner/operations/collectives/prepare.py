"""Prepare a collective's point: buffers, the call, and the check."""

import warnings
from collections.abc import Callable

import torch

from runner.harness import data
from runner.harness.context import Context
from runner.model import coverage
from runner.model.case import Case
from runner.operations.collectives import executors, library
from runner.operations.collectives.execution import Bound, Work
from runner.operations.collectives.layout import Layout
from runner.operations.collectives.point import CollectivePoint
from runner.schedules.lowering import lower
from runner.schedules.strategy import unpack


def prepare(point: CollectivePoint, context: Context) -> Case:
    assert point.size_bytes
    layout, ranks = Layout.of(point), point.ranks
    collective = layout.collective
    dtype = data.torch_dtype(point.dtype)
    if point.schedule is None:
        bound, inputs, outputs = _library(layout, dtype, context)
    else:
        schedule = unpack(point.schedule.data)
        lowered = lower(schedule, layout.block, dtype.itemsize, not point.one_launch, point.counts)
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
            for start, length, origins, source in layout.pieces(rank):
                expected = pattern.period(origins, source)
                wrong += data.count_wrong(output[start:][:length], expected, tolerance)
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
    layout: Layout, dtype: torch.dtype, context: Context
) -> tuple[Bound, dict[int, slice], dict[int, slice]]:
    point, collective, rank = layout.point, layout.collective, context.group.rank
    taken, output, extent = layout.for_a_library(rank)
    device = context.device(rank)
    # Gloo works on a copy of the whole buffer for some collectives.
    spare = (point.size_bytes or 0) if point.backend == "gloo" and collective.split else 0
    context.require({device: extent * dtype.itemsize + spare})
    arena = torch.empty(extent, dtype=dtype, device=device)
    call: Callable[[], object] = library.caller(layout, arena[taken], arena[output], context)
    return Bound(call, {rank: arena}, device, launches=1), {rank: taken}, {rank: output}
