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
_FIRST_SAMPLES = 5
_SLOW_CALL_SECONDS = 0.2  # a slower call begins with only three samples
_ENOUGH_SAMPLES = 1000
_SMALL_BYTES = 16 << 20
# A graph holds at least this many small calls, so that launching it on eight GPUs adds little to
# each call.
_LEAST_GRAPH_CALLS = 32


def measure(case: Case, point: Point, context: Context) -> Measured:
    clock = _clock(case, point, context)
    checker = Checker(clock.checked(case), clock, context)
    samples: list[Sample] = []
    controls: list[float] = []
    calls = 1
    monitor = Monitor(context.gpu_uuids(point))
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
    remark = case.remark
    if context.check_every and not checker.checks:
        remark = "check_every has no effect: this has no check"
    return Measured(
        times=[seconds / case.repetitions for seconds, _ in samples],
        late=[late for _, late in samples],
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
        remark=remark,
        columns={**case.columns, **clock.columns()},
    )


def _clock(case: Case, point: Point, context: Context) -> HostClock:
    if point.overlap:
        return OverlapClock(case, point, context)
    if point.timing == "device":
        return DeviceClock(case, point, context)
    return HostClock(case, point, context)


def _sample(
    clock: HostClock, checker: Checker, point: Point, context: Context, controls: list[float]
) -> tuple[int, list[Sample]]:
    """Warm up and sample. Return the calls in a sample and the samples, and fill `controls`."""
    settings = context.timing
    group = context.group
    context.heartbeat.enter("warm-up")
    if settings.warmup is None and (point.threads or 1) > 1:
        threads.settle(context.rank_map.machine.cores // group.size, context.timeout)
    estimate = _warm_up(clock, context)
    clock.stride = max(1, int(_BEAT_SECONDS / estimate))
    calls = settings.iterations or _calls(clock.least_seconds / estimate, checker.case, point)
    if clock.most_calls:
        calls = min(calls, clock.most_calls)
    fixed = _fixed_samples(clock, point, context)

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


def _fixed_samples(clock: HostClock, point: Point, context: Context) -> int | None:
    """Return the number of samples that the settings ask for, or None to sample until steady."""
    settings = context.timing
    if settings.samples:
        return settings.samples
    if not settings.iterations:
        return None
    if clock.most_calls == 1 and (point.timing == "call" or point.flush_l2):
        return min(settings.iterations, limits.SAMPLES)  # each iteration is a sample
    return _FIRST_SAMPLES


def _until_steady(
    take: Callable[[int], list[Sample]], estimate: float, checker: Checker, context: Context
) -> list[Sample]:
    settings = context.timing
    group = context.group
    samples: list[Sample] = []
    slowest: list[float] = []
    count = 3 if estimate > _SLOW_CALL_SECONDS else _FIRST_SAMPLES
    start = time.perf_counter()
    while True:
        taken = take(count)
        spent = time.perf_counter() - start - checker.seconds
        # Every rank decides from the same numbers, so all stop together.
        *times, spent = group.maximum([*(seconds for seconds, _ in taken), spent])
        samples += taken
        slowest += times
        low, median, high = quartiles(slowest)
        steady = high - low <= settings.spread * median and spent >= settings.budget / 6
        affordable = int((settings.budget - spent) / spent * len(samples))
        count = min(len(samples), affordable, _ENOUGH_SAMPLES - len(samples))
        if steady or count < 1:
            return samples


def _calls(enough: float, case: Case, point: Point) -> int:
    """Return the number of calls in a sample, for when `timing.iterations` is not set."""
    calls = math.ceil(enough)
    if not case.batch or point.overlap:
        return calls
    least = _LEAST_GRAPH_CALLS if case.streams and case.nbytes <= _SMALL_BYTES else 1
    # A sample is one graph. Further graphs that wait in their streams would make every fence in a
    # kernel slower.
    return min(max(calls, least), GRAPH_CALLS)


def _control() -> float:
    """Return the seconds that a fixed loop takes. They tell a busy host from slower software.

    A busy neighbour on a shared core slows whole points evenly, which their spread cannot show.
    """
    times = []
    for _ in range(3):
        total = 0
        start = time.perf_counter()
        for number in range(_CONTROL_STEPS):
            total += abs(number)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _warm_up(clock: HostClock, context: Context) -> float:
    """Warm up, and return the seconds that a call takes, which are the same on every rank."""
    settings = context.timing
    group = context.group
    if settings.warmup is not None:
        if settings.warmup:
            seconds = HostClock.sample(clock, settings.warmup)[0]
        elif settings.iterations:
            seconds = _BEAT_SECONDS  # with no call to go by, beat after every call
        else:
            seconds = HostClock.sample(clock, 1)[0]  # to size the samples by
        return group.maximum([seconds])[0]
    calls = 1
    while True:
        seconds = group.maximum([HostClock.sample(clock, calls)[0]])[0]
        if seconds * calls >= _WARM_UP_SECONDS / 2:
            return seconds
        enough = int(_WARM_UP_SECONDS / seconds)
        calls = max(2 * calls, min(8 * calls, enough))
        clock.stride = calls
