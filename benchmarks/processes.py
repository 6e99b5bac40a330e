"""All-reduce on the CPU, float32, a process per core"""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

from benchmarks.common import in_turns, product, show
from benchmarks.loops import SIZES
from runner.model.units import format_size, format_time

LOOP = [sys.executable, "-m", "benchmarks.loops"]


def peer(name, command):
    lines = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    times = json.loads(next(line for line in reversed(lines.splitlines()) if line.endswith("]")))
    return {(name, size): seconds for size, seconds in zip(SIZES, times, strict=True)}


def main(machine):
    ranks = max(2, machine.cores)
    common, by = ("device=cpu", f"gpus={ranks}"), ["strategy", "size_bytes"]
    sides = [
        lambda: product(
            *common, f"sizes={list(SIZES)}", "executor=mapped", "strategy=fused", by=by
        ),
        lambda: peer("Gloo", [*LOOP, "gloo", str(ranks)]),
        lambda: product(
            *common, f"sizes={SIZES[-1]}", "executor=distributed", "strategy=library,ring", by=by
        ),
    ]
    if shutil.which("mpirun") and find_spec("mpi4py"):
        as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
        sides.insert(
            1,
            lambda: peer(
                "Open MPI",
                ["mpirun", *as_root, "--use-hwthread-cpus", "-n", str(ranks), *LOOP, "mpi"],
            ),
        )
    else:
        print("  Open MPI is skipped: it needs mpirun and mpi4py")
    times = in_turns(*sides, rounds=3 if ranks > 4 else 5)

    def compare(size, first, second, **target):
        a, b = times[first, size], times[second, size]
        what = f"{ranks} ranks, {format_size(size)}: {first} / {second}"
        what = what.replace("fused", "mapped fused").replace("ring", "distributed ring")
        show(what, format_time(a), format_time(b), a / b, **target)

    for size in SIZES:
        compare(size, "Gloo", "fused", least=3)
    if ("Open MPI", SIZES[0]) in times:
        compare(SIZES[0], "fused", "Open MPI", most=3)
        for size in SIZES[1:]:
            compare(size, "Open MPI", "fused", least=2)
    compare(SIZES[-1], "library", "Gloo", most=1.1)
    compare(SIZES[-1], "ring", "Gloo", most=1.3)
