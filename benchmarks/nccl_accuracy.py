"""NCCL's all-reduce on one rank, beside nccl-tests (the cost of a call, not an interconnect)"""

import shutil
import subprocess

from benchmarks.common import MIB, in_turns, on_first_gpu, product, show
from benchmarks.one_launch import output_of
from runner.model.units import format_size, format_time

SMALL = 1 << 10
SIZES = {SMALL: (0.15, 5000), MIB: (0.15, 5000), 256 * MIB: (0.02, 200)}  # tolerance, iterations


def nccl_tests():
    """Out of place. Each size has a run of its own, or it would take turns between buffers."""
    times = {}
    for size, (_, iterations) in SIZES.items():
        command = f"all_reduce_perf -b {size} -e {size} -g 1 -w 200 -n {iterations}".split()
        lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
        cells = next(line.split() for line in lines if line.split()[:1] == [str(size)])
        times["nccl-tests", size] = float(cells[5]) / 1e6
    return times


def ours():
    every = "gpus=1", f"sizes={list(SIZES)}", "strategy=nccl,library", "repeats=3"
    return product(*every, by=["strategy", "size_bytes"])


def bare_loop():
    return {("a bare loop", SMALL): output_of("loops", "nccl", SMALL)}


def main(machine):
    if machine.rocm or machine.no_nccl4py:
        return print(f"  skipped: {machine.no_nccl4py or 'needs an NVIDIA GPU'}")
    found = shutil.which("all_reduce_perf")
    with on_first_gpu():
        peers = [nccl_tests] if found else []
        times = in_turns(*peers, ours, bare_loop)

    def agree(size, one, other, tolerance):
        a, b = times[one, size], times[other, size]
        what = f"{format_size(size)}: {one} / {other}"
        show(what, format_time(a), format_time(b), a / b, 1 - tolerance, 1 + tolerance)

    for size, (tolerance, _) in SIZES.items() if found else ():
        agree(size, "nccl", "nccl-tests", tolerance)
    if not found:
        print("  nccl-tests is skipped: all_reduce_perf is not on PATH")
    agree(SMALL, "library", "a bare loop", 0.1)
