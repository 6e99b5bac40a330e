"""The ways to take one sample: the host's clock, or CUDA events behind a gate."""

import math
import time
from functools import cache, partial

import torch

from runner.gpu.program import Call, run_all
from runner.gpu.streams import branched
from runner.harness.worker.context import Context
from runner.model.case import Case
from runner.model.columns import Row
from runner.model.errors import Unsupported
from runner.model.point import Point

_SAMPLE_SECONDS = 0.005  # a sample lasts long enough to hide the wait at its end
GATE_LAUNCHES = 32  # more can fill the driver's queue, and then the host blocks behind the gate
GRAPH_CALLS = 1024  # the most calls that a graph holds
_GATE_CYCLES = 400_000  # the gate first stays shut for a fifth of a millisecond
_GATE_CYCLES_MOST = 4_000_000_000

Sample = tuple[float, float]  # the seconds per call, and the part of them spent arriving late


class HostClock:
    """Times calls made back to back and one wait after them. `timing=call` makes one call."""

    def __init__(self, case: Case, point: Point, context: Context) -> None:
        self.call = case.call
        self.reset = case.reset
        self.group = context.group
        self.heartbeat = context.heartbeat
        self.batch = cache(case.batch) if case.batch else None
        self.wait: Call = lambda: None
        if case.device is not None and case.device.type == "cuda":
            self.wait = torch.cuda.current_stream(case.device).synchronize
        if case.streams:
            self.wait = partial(run_all, [self.wait, *(s.synchronize for s in case.streams)])
        self.straggling = bool(point.straggler_delay_s)
        self.delay = point.straggler_delay_s if point.straggler_rank == self.group.rank else None
        self.most_calls = 1 if point.timing == "call" or case.reset else None
        self.least_seconds = _SAMPLE_SECONDS
        self.stride = 1  # calls between two heartbeats

    def sample(self, calls: int) -> Sample:
        runs = self.runs(calls)
        self.heartbeat.beat()
        self.group.barrier()
        if self.straggling:
            return self._straggle(calls)
        if self.reset:
            return self._each_after(self.reset, calls)
        return self.timed(runs) / calls, 0.0

    def timed(self, runs: list[tuple[Call, range]]) -> float:
        """Return the seconds that `runs` and the final wait take."""
        beat, wait = self.heartbeat.beat, self.wait
        *first, (last_call, last) = runs
        start = time.perf_counter()
        for call, run in first:
            for _ in run:
                call()
            beat()
        for _ in last:
            last_call()
        wait()
        return time.perf_counter() - start

    def checked(self, case: Case) -> Case:
        """Return the case in the form in which its checks must run it."""
        return case

    def columns(self) -> Row:
        """Return what the clock has measured besides the samples."""
        return {}

    def runs(self, calls: int) -> list[tuple[Call, range]]:
        """Split a sample into runs, between which the heartbeat beats.

        A run is a callable, and a range that counts how often to call it.
        """
        if self.batch and calls > 1 and not self.straggling:
            counts = (min(GRAPH_CALLS, calls - done) for done in range(0, calls, GRAPH_CALLS))
            return [(self.batch(count), range(1)) for count in counts]
        starts = range(0, calls, self.stride)
        return [(self.call, range(min(self.stride, calls - done))) for done in starts]

    def _each_after(self, reset: Call, calls: int) -> Sample:
        seconds = 0.0
        for _ in range(calls):
            reset()
            seconds += self.timed([(self.call, range(1))])
            self.heartbeat.beat()
        return seconds / calls, 0.0

    def _straggle(self, calls: int) -> Sample:
        inside = 0.0
        start = time.perf_counter()
        for _ in range(calls):
            if self.delay:
                time.sleep(self.delay)
            entered = time.perf_counter()
            self.call()
            self.wait()
            inside += time.perf_counter() - entered
            self.heartbeat.beat()
        total = time.perf_counter() - start
        return total / calls, (total - inside) / calls


class DeviceClock(HostClock):
    """Times calls with CUDA events, after queueing them all behind a gate.

    The gate is a kernel that spins for a set time, so it opens by itself whatever the host does. A
    sample counts only if the gate was still shut when the sample's last call had been queued.
    """

    def __init__(self, case: Case, point: Point, context: Context) -> None:
        super().__init__(case, point, context)
        if case.device is None or case.launches is None:
            raise Unsupported(
                "this waits on the host in each call, so it cannot be gated; use timing=call"
            )
        self.most_calls = 1 if point.flush_l2 else GATE_LAUNCHES // max(case.launches, 1)
        runs = context.timing.iterations or 1
        if case.batch:
            runs = math.ceil(runs / GRAPH_CALLS)
        if case.launches * runs > GATE_LAUNCHES:
            raise Unsupported(
                f"a gate holds {GATE_LAUNCHES} launches and a call takes {case.launches}; "
                "use graph=true, fewer timing.iterations or another timing"
            )
        self.device = case.device
        self.streams = case.streams
        self.cycles = _GATE_CYCLES
        self.flush_buffers = []
        if point.flush_l2:
            self.flush_buffers = [
                torch.empty(_l2_bytes(device) * 2, dtype=torch.uint8, device=device)
                for device in context.streams.devices()
            ]

    def sample(self, calls: int) -> Sample:
        launches = [call for call, run in self.runs(calls) for _ in run]
        while self.cycles < _GATE_CYCLES_MOST:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            for flush_buffer in self.flush_buffers:
                flush_buffer.zero_()
                torch.cuda.current_stream(flush_buffer.device).synchronize()
            self.heartbeat.beat()
            self.group.barrier()
            with torch.cuda.device(self.device):
                torch.cuda._sleep(self.cycles)
                if self.group.size > 1 and not self.flush_buffers:
                    # The ranks' gates open at different instants. An untimed call lines them up.
                    self.call()
                start.record()
                with branched(self.streams):
                    run_all(launches)
                end.record()
            opened_early = start.query()
            end.synchronize()
            if not self.group.is_true_anywhere(opened_early):
                return start.elapsed_time(end) / 1e3 / calls, 0.0
            self.cycles *= 2
        raise Unsupported("the calls could not be queued behind a gate; use another timing")


def _l2_bytes(device: torch.device) -> int:
    return int(torch.cuda.get_device_properties(device).L2_cache_size)
