"""Reporting on large tables, on two cores"""

import itertools
import os
import random
import subprocess
import tempfile
import time

from benchmarks.common import show
from tests.helpers.support import COLLECTIVES, COMMAND, SCHEDULES, made_up, save


def rows(count):
    noise = random.Random(0)
    axes = (
        range(1000),
        COLLECTIVES.split(","),
        ("float32", "bfloat16"),
        (2, 4, 8, 16),
        SCHEDULES.split(","),
        range(10, 30),
    )
    for repeat, operation, dtype, ranks, strategy, power in itertools.islice(
        itertools.product(*axes), count
    ):
        seconds = (1e-5 * ranks + 2**power / 1e11) * noise.uniform(0.9, 1.1) * len(strategy)
        yield made_up(
            2**power,
            seconds,
            operation=operation,
            dtype=dtype,
            ranks=ranks,
            strategy=strategy,
            repeat=repeat,
        )


def cost(count):
    """Seconds and peak bytes of `report`."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as folder:
        save(folder, rows(count))
        start = time.perf_counter()
        command = ["taskset", "-c", ",".join(map(str, cores)), *COMMAND, "report", folder]
        process, peak = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:  # rusage would count this process's memory at the fork
            with open(f"/proc/{process.pid}/status") as status:
                peak = max(
                    [peak, *(int(line.split()[1]) << 10 for line in status if "VmHWM" in line)]
                )
            time.sleep(0.05)
        assert process.returncode == 0
        return time.perf_counter() - start, peak


def main(machine):
    (seconds, peak), (more_seconds, more_peak) = cost(100_000), cost(1_000_000)
    show("100,000 rows: time / limit", f"{seconds:.1f} s", "30 s", seconds / 30, most=1)
    show("100,000 rows: memory / limit", f"{peak / 1e9:.2f} GB", "1 GB", peak / 1e9, most=1)
    show(
        "1,000,000 / 100,000 rows: time",
        f"{more_seconds:.1f} s",
        f"{seconds:.1f} s",
        more_seconds / seconds,
        most=10,
    )
    show(
        "1,000,000 / 100,000 rows: memory",
        f"{more_peak / 1e9:.2f} GB",
        f"{peak / 1e9:.2f} GB",
        more_peak / peak,
        most=10,
    )
