"""launch=auto against the better launch, with all ranks on one GPU (its memory, no interconnect)"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from unittest.mock import patch

from benchmarks import quick_points
from benchmarks.common import on_first_gpu, show
from runner.model.units import format_size, format_time
from tests.helpers import virtual
from tests.helpers.support import measure_here

COMMON = "gpus=2,8", "device.separate=true,false", "sizes=[4KiB,256KiB,1MiB,4MiB,16MiB,128MiB]"
SWEEPS = (
    (
        "operation=all_reduce",
        "strategy=all2all,fused,halving_doubling,hierarchical,naive,ring,tree",
    ),
    ("operation=all_gather,reduce_scatter,all_to_all", "strategy=naive,ring,fused"),
)


def output_of(module, *arguments, **variables):
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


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


def _tasks(machine, launches):
    commands = [(*COMMON, *sweep, f"launch={launches}") for sweep in SWEEPS]
    return [task for command in commands for task in quick_points.tasks(machine, *command)]


def _curve(point):
    streams = "a stream each" if point.separate else "one stream"
    return f"{point.strategy} {point.operation} x{point.ranks}, {streams}"


def show_auto(machine):
    """Print each curve's size at which `auto` is furthest behind."""
    tasks = _tasks(machine, "once,per_step")
    times = defaultdict(dict)
    with on_first_gpu():
        quick_points.compile_kernels(tasks)
        with quick_points.fresh_process() as there:
            for task in tasks:
                (point,) = task.points
                seconds = there(quick_points.seconds, task)
                times[_curve(point), point.size_bytes][point.launch] = seconds
    curves = defaultdict(list)
    for task in _tasks(machine, "auto"):
        (point,) = task.points
        both = times[_curve(point), point.size_bytes]
        chosen, best = both[point.launch], min(both.values())
        curves[_curve(point)].append((chosen / best, point.size_bytes, chosen, best))
    for curve, outcomes in curves.items():
        ratio, size, chosen, best = max(outcomes)
        what = f"{curve}, {format_size(size)}"
        show(what, format_time(chosen), format_time(best), ratio, most=1.05)


def main(machine):
    show_auto(machine)
    with tempfile.TemporaryDirectory() as folder:
        if library := virtual.build(folder):
            seconds = output_of("one_launch", **virtual.variables(library, 8))
            what = "8 virtual devices: host time a call / 10 µs"
            show(what, format_time(seconds), "10 µs", seconds / 10e-6, most=1)
        else:
            print(f"  host time skipped: {virtual.NEEDS}")


if __name__ == "__main__":
    print(host_seconds())
