"""One launch a rank: 8 ranks on one GPU, a stream each (its memory, not an interconnect)"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from unittest.mock import patch

from benchmarks.common import MIB, on_first_gpu, product, show
from runner.model.units import format_size, format_time
from tests.helpers import virtual
from tests.helpers.support import measure_here, plan

SMALL = {4 << 10: 1.5, 64 << 10: 1.5, MIB: 1.25}  # and the most that the ring may take
LARGE = 16 * MIB, 256 * MIB
SIZES = ",".join(map(str, (*SMALL, *LARGE)))
COMMAND = "gpus=8", "device.separate=true", "strategy=ring,fused", f"sizes=[{SIZES}]"


def output_of(module, *arguments, **variables):
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def handwritten():
    times = output_of("handwritten_ring", *SMALL, CUDA_DEVICE_MAX_CONNECTIONS="32")
    return dict(zip(SMALL, times, strict=True))


def host_seconds():
    """What the host spends on a call of the ring, in samples as `timing=steady` takes them."""
    from runner.harness.worker.clocks import HostClock

    spent, sample = [], HostClock.sample

    def watched(clock, calls):
        launches = [call for call, run in clock.runs(calls) for _ in run]
        start = time.perf_counter()
        for launch in launches:
            launch()
        spent.append((time.perf_counter() - start) / calls)
        clock.wait()
        return sample(clock, calls)

    with patch.object(HostClock, "sample", watched):
        (row,) = measure_here("gpus=8", "device=cuda", "sizes=4KiB", "timing.samples=3")
    return statistics.median(spent[-row["samples"] :])


def main(machine):
    with on_first_gpu():
        before = handwritten()
        by = ["strategy", "size_bytes", "launch"]
        times = product(*COMMAND, "launch=once,per_step", "repeats=3", by=by)
        baseline = {size: min(before[size], seconds) for size, seconds in handwritten().items()}

    def ratio(what, size, one, other, **target):
        show(f"{format_size(size)}: {what}", *map(format_time, (one, other)), one / other, **target)

    for size, most in SMALL.items():
        ratio("ring / hand-written", size, times["ring", size, "once"], baseline[size], most=most)
    for point in plan(*COMMAND, machine=replace(machine, gpus=machine.gpus[:1])).points.values():
        key = point.strategy, point.size_bytes
        per_step, once = times[*key, "per_step"], times[*key, "once"]
        least = 2 if key == ("fused", 64 << 10) else 0.971 * (point.launch == "once")
        what = f"{point.strategy} per_step / once (auto: {point.launch})"
        ratio(what, point.size_bytes, per_step, once, least=least)
    with tempfile.TemporaryDirectory() as folder:
        if library := virtual.build(folder):
            seconds = output_of("one_launch", **virtual.variables(library, 8))
            what = "8 virtual devices: host time a call / 10 µs"
            show(what, format_time(seconds), "10 µs", seconds / 10e-6, most=1)
        else:
            print(f"  host time skipped: {virtual.NEEDS}")


if __name__ == "__main__":
    print(host_seconds())
