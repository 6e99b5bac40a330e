"""`check`, `diagnose` and `report` on a year of nightly runs of 512 nodes, on two cores

One node is at half rate from the 300th night on, and another was for twenty nights in spring.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.common import show
from tests.helpers.support import COMMAND, environment

NODES, NIGHTS = 512, 365
SLOW, REPAIRED = 137, 7


def shares():
    every = np.ones((NODES, NIGHTS))
    every[SLOW, 300:], every[REPAIRED, 100:120] = 0.5, 0.5
    return every


def whole_runs(folder):
    """The cluster preset's real planner and files make the last night.

    An earlier night is a link to its table, with a digest of its own. Commands read no more of a
    night that is history.
    """
    from runner.commands.check import judge_folder
    from runner.results import digest
    from tests.helpers import made_up_cluster

    def share(point):
        return 0.5 if point.hosts <= 2 and f"n{SLOW}" in point.host_names.split() else 1

    last = made_up_cluster.run(folder / "last", made_up_cluster.nodes(NODES), share=share)
    judge_folder(last)
    latest, random = digest.read(last / "results.csv"), np.random.default_rng(0)
    relative = shares() / shares()[:, -1:]
    for night in range(NIGHTS - 1):
        factors = {f"n{node:03}": relative[node, night] for node in range(NODES)}
        tests = [
            digest.Rates(
                test.axes,
                {
                    place: float(rate * factors.get(place, 1) * random.normal(1, 0.02))
                    for place, rate in test.gb_s.items()
                },
            )
            for test in latest.tests
        ]
        then = latest.started_at - timedelta(days=NIGHTS - 1 - night)
        table = folder / f"{then:%Y-%m-%d}" / "results.csv"
        table.parent.mkdir()
        os.link(last / "results.csv", table)
        earlier = msgspec.structs.replace(latest, started_at=then, ended_at=then, tests=tests)
        digest.write(earlier, table)


def bare_tables(folder):
    """A table for each night, with one all-reduce on each node, and no digest."""
    from tests.helpers.simulated_nights import nights

    table = nights(np.random.default_rng(0), shares()).table.assign(repeat=0)
    for started, rows in table.groupby("started_at"):
        (folder / started[:10]).mkdir()
        rows.to_csv(folder / started[:10] / "results.csv", index=False)


YEARS = {
    "whole_runs": "+experiment=cluster each night",
    "bare_tables": "one row a node each night, without digests",
}


def timed(arguments, folder):
    """Return the command's output, seconds and peak memory."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [*COMMAND, *arguments],
            cwd=folder,
            env=environment(),
            stdout=output,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        return output.read(), time.perf_counter() - start, usage.ru_maxrss << 10


def main(machine):
    for name, title in YEARS.items():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, "-m", __name__, name, f"{folder}/year"], check=True)
            print(f"  {title}")
            for command in ("check --json", "diagnose --out page", "report --out page"):
                output, seconds, peak = timed([*command.split(), "year"], folder)
                if command.startswith("check"):
                    verdict = json.loads(output)
                    over = sorted({node for spell in verdict["history"] for node in spell["nodes"]})
                    print(f"    drain: {verdict['drain']}; history: {over}")
                word = command.split()[0]
                show(f"{word}: time / limit", f"{seconds:.1f} s", "60 s", seconds / 60, most=1)
                show(f"{word}: memory / limit", f"{peak / 1e9:.2f} GB", "2 GB", peak / 2e9, most=1)


if __name__ == "__main__":  # a process of its own, whose memory the commands do not inherit
    Path(sys.argv[2]).mkdir()
    globals()[sys.argv[1]](Path(sys.argv[2]))
