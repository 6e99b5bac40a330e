"""The one timing loop: check, warm up, sample until the spread is small, check again."""

import gc
import math
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from runner.harness.protocol.messages import Measured
from runner.harness.protocol.quartiles import quartiles
from runner.harness.worker import threads
from runner.harness.worker.clocks import GRAPH_CALLS, DeviceClock, HostClock, Sample
from runner.harness.worker.context import Context
from runner.harness.worker.overlap import OverlapClock
from runner.harness.worker.validation import Checker, Wrong
from runner.machine.telemetry import Monitor
from runner.model import limits
from runner.model.case import Case
from runner.model.machine import Reading
from runner.model.point import Point

_WARM_UP_SECONDS = 0.02
_BEAT_SECONDS = 0.02
_CONTROL_STEPS = 1000
_FIRST_ROUND = 5
_SLOW_CALL_SECONDS = 0.2  # from here on three samples do
_ENOUGH_SAMPLES = 1000
_SMALL_BYTES = 16 << 20
_LEAST_GRAPH_CALLS = 32  # of small ones; launching a graph on eight GPUs then costs a call little


def measure(case: Case, point: Point, context: Context) -> Measured:
    usual = DeviceClock if point.timing == "device" else HostClock
    clock = (OverlapClock if point.overlap else usual)(case, point, context)
    checker = Checker(clock.checked(case), clock, context)
    samples: list[Sample] = []
    controls: list[float] = []
    calls, monitor = 1, Monitor(context.gpu_uuids(point))
    readings: list[Reading] = []
    if case.once:
        context.heartbeat.enter("timing")
        samples = [clock.sample(1)]
        readings = monitor.read()
    else:
        with suppress(Wrong):
            checker.before()
            gc.disable()
            try:
                calls, samples = _sample(clock, checker, point, context, controls)
            finally:
                gc.enable()
                readings = monitor.read()  # while the GPUs are still as the samples left them
            checker.after()
    in_a_graph = 1 if point.straggler_delay_s else min(calls, GRAPH_CALLS)
    ignored = context.check_every and not checker.checks
    return Measured(
        times=[sample[0] / case.repetitions for sample in samples],
        late=[sample[1] for sample in samples],
        calls=calls,
        graph_calls=in_a_graph if case.batch else None,
        control=statistics.fmean(controls) if controls else None,
        wrong=checker.wrong,
        checks=checker.checks,
        # Users' code may give NumPy's numbers, and a message takes only Python's own.
        nbytes=int(case.nbytes),
        flops=float(case.flops),
        bus_factor=None if case.bus_factor is None else float(case.bus_factor),
        readings=readings,
        remark="check_every has no effect: this has no check" if ignored else case.remark,
        columns={**case.columns, **clock.columns()},
    )


def _sample(
    clock: HostClock, checker: Checker, point: Point, context: Context, controls: list[float]
) -> tuple[int, list[Sample]]:
    settings, group = context.timing, context.group
    context.heartbeat.enter("warm-up")
    if settings.warmup is None and (point.threads or 1) > 1:
        threads.settle(context.topology.machine.cores // group.size, context.timeout)
    estimate = _warm_up(clock, context)
    clock.stride = max(1, int(_BEAT_SECONDS / estimate))
    calls = settings.iterations or _calls(clock.least_seconds / estimate, checker.case, point)
    fixed = settings.samples or (settings.iterations and _FIRST_ROUND)
    if clock.most_calls == 1 and (point.timing == "call" or point.flush_l2):
        fixed = settings.samples or min(settings.iterations or 0, limits.SAMPLES)
    calls = min(calls, clock.most_calls or calls)

    def take(count: int) -> list[Sample]:
        taken = []
        for _ in range(count):
            taken.append(clock.sample(calls))
            checker.between(calls)
        controls.append(_control())
        return taken

    context.gates.pass_under_load(partial(clock.sample, calls))
    context.heartbeat.enter("timing")
    controls.append(_control())
    samples = take(fixed) if fixed else _until_steady(take, estimate, checker, context)
    context.gates.pass_under_load(partial(clock.sample, calls))
    return calls, samples


def _until_steady(
    take: Callable[[int], list[Sample]], estimate: float, checker: Checker, context: Context
) -> list[Sample]:
    settings, group = context.timing, context.group
    samples: list[Sample] = []
    slowest: list[float] = []
    count, start = 3 if estimate > _SLOW_CALL_SECONDS else _FIRST_ROUND, time.perf_counter()
    while True:
        taken = take(count)
        spent = time.perf_counter() - start - checker.seconds
        # Every rank decides from the same numbers, so all stop together.
        *times, spent = group.maximum([*(s[0] for s in taken), spent])
        samples += taken
        slowest += times
        low, median, high = quartiles(slowest)
        steady = high - low <= settings.spread * median and spent >= settings.budget / 6
        affordable = int((settings.budget - spent) / spent * len(samples))
        count = min(len(samples), affordable, _ENOUGH_SAMPLES - len(samples))
        if steady or count < 1:
            return samples


def _calls(enough: float, case: Case, point: Point) -> int:
    """For a sample, where `timing.iterations` does not say."""
    calls = math.ceil(enough)
    if not case.batch or point.overlap:
        return calls
    least = _LEAST_GRAPH_CALLS if case.streams and case.nbytes <= _SMALL_BYTES else 1
    # One graph a sample: others that wait in their streams make every fence in a kernel slower.
    return min(max(calls, least), GRAPH_CALLS)


def _control() -> float:
    """Seconds for a fixed loop, which tell a host that is slow just now from slower software.

    A busy neighbour on a shared core slows whole points evenly, which their spread cannot show.
    """
    times = []
    for _ in range(3):
        start, total = time.perf_counter(), 0
        for number in range(_CONTROL_STEPS):
            total += abs(number)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _warm_up(clock: HostClock, context: Context) -> float:
    """Returns the seconds that a call takes, the same on every rank."""
    settings, group = context.timing, context.group
    if settings.warmup is not None:
        if settings.warmup:
            seconds = HostClock.sample(clock, settings.warmup)[0]
        elif settings.iterations:
            seconds = _BEAT_SECONDS
        else:
            seconds = HostClock.sample(clock, 1)[0]  # to size the samples by
        return group.maximum([seconds])[0]
    calls = 1
    while True:
        seconds = group.maximum([HostClock.sample(clock, calls)[0]])[0]
        if seconds * calls >= _WARM_UP_SECONDS / 2:
            return seconds
        clock.stride = calls = max(2 * calls, min(8 * calls, int(_WARM_UP_SECONDS / seconds)))
