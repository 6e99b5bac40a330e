"""Several cases as one, which the timing loop then checks and times like any other."""

import operator
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from runner.gpu.program import Call, on, run_all
from runner.gpu.streams import branched
from runner.harness.context import Context
from runner.model.case import Case


def in_sequence(cases: Sequence[Case]) -> Case:
    """For cases on the CPU or on one device's current stream, which then orders them."""
    devices = {case.device for case in cases if case.device and case.device.type == "cuda"}
    if len(devices) > 1:
        raise ValueError("cases in a sequence must end on one device")
    counts = [case.launches for case in cases if case.launches is not None]
    launches = sum(counts) if len(counts) == len(cases) else None
    call = partial(run_all, [*map(_rejoining, cases)])
    return _joined(cases, call, next(iter(devices), None), launches)


def side_by_side(
    context: Context, device: torch.device, prepares: Sequence[Callable[[], Case]]
) -> Case:
    """Each case is prepared on a stream of its own on `device`. A call ends when all have.

    At most one may be a collective with `launch=once`: each expects the whole GPU to hold it.
    """
    if device.type == "cpu":
        cases = [prepare() for prepare in prepares]
        return _in_threads(context, cases, [case.call for case in cases])
    cases, streams = [], [context.streams.take(device) for _ in prepares]
    for prepare, stream in zip(prepares, streams, strict=True):
        with context.streams.as_home(stream):
            cases.append(prepare())
    if any(case.launches is None for case in cases):  # one would hold up the others' launches
        calls = [
            partial(on, stream, partial(run_all, [_rejoining(case), stream.synchronize]))
            for case, stream in zip(cases, streams, strict=True)
        ]
        return _in_threads(context, cases, calls)
    program = context.program(device)
    with program.branch(program.origin, streams):
        for case, stream in zip(cases, streams, strict=True):
            program.launch(stream, _rejoining(case))
    launches = sum(case.launches or 0 for case in cases)
    return _joined(cases, program.finish(graph=False), device, launches)


def _rejoining(case: Case) -> Call:
    """The case's call, with all its work ending on the current stream."""
    return branched(case.streams)(case.call) if case.streams else case.call


def _in_threads(context: Context, cases: Sequence[Case], calls: Sequence[Call]) -> Case:
    pool = context.cleanup.enter_context(ThreadPoolExecutor(len(calls)))
    return _joined(cases, lambda: list(pool.map(operator.call, calls)), None, None)


def _joined(
    cases: Sequence[Case], call: Call, device: torch.device | None, launches: int | None
) -> Case:
    """It counts as checked only if every case is."""
    checks = [case.check for case in cases if case.check]
    return Case(
        call,
        sum(case.nbytes for case in cases),
        poison=partial(run_all, [case.poison for case in cases if case.poison]),
        check=(lambda: sum(check() for check in checks)) if len(checks) == len(cases) else None,
        flops=sum(case.flops for case in cases),
        device=device,
        launches=launches,
        repeatable=all(case.repeatable for case in cases),
    )
