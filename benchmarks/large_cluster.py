"""+experiment=cluster on a simulated cluster of 512 nodes with 8 GPUs each, on two cores"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from benchmarks.common import show

SLOW_NODE, SLOW_GPU, SLOW_LINK = "n137", ("n300", "5"), 2000


def share(point):
    if point.hosts > 1:
        slow_link = point.group_index == SLOW_LINK
        return 0.4 if slow_link or SLOW_NODE in point.rank_map.host_names else 1
    return 0.45 if (point.host_names, getattr(point, "dst", None)) == SLOW_GPU else 1


def simulate(out):
    """In a process of its own, whose peak memory is then the simulation's."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    marks = [time.perf_counter()]

    import runner
    from runner.commands.check import judge_folder
    from tests.helpers import made_up_cluster

    made_up_cluster.run(out, made_up_cluster.nodes(512), share=share)
    marks.append(time.perf_counter())
    judge_folder(out)
    marks.append(time.perf_counter())
    peak = _peak()
    runner.report(out)
    marks.append(time.perf_counter())
    print(json.dumps([[b - a for a, b in pairwise(marks)], peak, _peak()]))


def _peak():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if "VmHWM" in line)


def main(machine):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out"
        printed = subprocess.check_output([sys.executable, "-m", __name__, out])
        (saving, judging, reporting), peak, report_peak = json.loads(printed)
        found = json.loads((out / "diagnosis.json").read_text())
        rows = (out / "results.csv").read_bytes().count(b"\n") - 1
    links = [" - ".join(link["ends"]) for link in found["slow_links"]]
    print(f"  {rows:,} rows; planted a slow node, GPU and link; named {[*found['slow'], *links]}")
    print(f"  planning and saving {saving:.1f} s, diagnose and check {judging:.1f} s")
    total = saving + judging
    show("those together: time / limit", f"{total:.1f} s", "60 s", total / 60, most=1)
    show("memory / limit", f"{peak / 1e9:.2f} GB", "2 GB", peak / 2e9, most=1)
    print(f"  the report, with its own diagnosis: {reporting:.1f} s, {report_peak / 1e9:.2f} GB")


if __name__ == "__main__":
    simulate(Path(sys.argv[1]))
