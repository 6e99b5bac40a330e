"""Helpers that tests and benchmarks share."""

import csv
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from runner.model.columns import SCHEMA_VERSION, rates
from runner.results.folder import Folder

ROOT = Path(__file__).resolve().parents[2]
LOGS = ROOT.parent / "shared" / "logs"
SAMPLES = ROOT / "tests" / "samples"
COMMAND = [sys.executable, "-m", "runner"]
BRIEFLY = ("timing.warmup=0", "timing.iterations=1", "timing.samples=2", "report=false")
COLLECTIVES = (
    "all_reduce,all_gather,reduce_scatter,broadcast,reduce,gather,scatter,"
    "all_to_all,all_to_all_v,sendrecv"
)
DTYPES = "float32,float64,float16,bfloat16,int32,int64,int8,uint8,float8_e4m3,float8_e5m2"
SCHEDULES = "naive,ring,all2all,fused,tree,halving_doubling"
SEARCHED = "operation=all_reduce,all_gather,reduce_scatter,broadcast,reduce,all_to_all"
# The other shipped schedules, on six ranks. Each lacks some of these collectives.
CHUNKED = (
    "strategy=double_tree,bruck,bidirectional_ring,hierarchical",
    "operation=all_reduce,all_gather,reduce_scatter,all_to_all,all_to_all_v",
    "gpus=6",
    "nodes=3",
)
DOCS = ROOT / "docs"
EXAMPLES = ROOT / "examples"


@dataclass
class Result:
    code: int
    out: str
    err: str
    folder: Path

    @property
    def rows(self):
        return read_rows(self.folder)

    def ok_rows(self):
        """All rows, which must be measured and checked."""
        assert self.code == 0, self.out + self.err
        assert {(row["status"], row["wrong"]) for row in self.rows} == {("ok", "0")}, self.out
        return self.rows


def read_rows(folder, name="results.csv"):
    with open(Path(folder) / name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return [row[name] for row in rows]


def offered(rows):
    """Leave out the rows of collectives that their strategy does not have."""
    return [row for row in rows if " has no " not in str(row["reason"])]


def right(rows):
    """Whether all rows from `measure_here` were measured and checked."""
    return {(row["status"], row["wrong"]) for row in rows} == {("ok", 0)}


def environment(extra=None, gpu=False):
    paths = [(extra or {}).get("PYTHONPATH"), str(ROOT), os.environ.get("PYTHONPATH")]
    hidden = {} if gpu else {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    # Tests run side by side, and spinning threads would starve them.
    hidden |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_THREAD_TIMEOUT": "4"}
    inherited = dict(os.environ)
    inherited.pop("CUDA_DEVICE_MAX_CONNECTIONS", None)  # a GPU has too few queues for many such
    return inherited | hidden | (extra or {}) | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def busbench(*arguments, cwd, env=None, gpu=False, prefix=(), **options):
    done = subprocess.run(
        [*prefix, *COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=environment(env, gpu),
        capture_output=True,
        text=True,
        timeout=500,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Result(done.returncode, done.stdout, done.stderr, Path(cwd) / "out")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def is_alive(process):
    """Whether a psutil process still runs. In a container, nothing may reap one that has ended."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def plan(*arguments, machine, processes=None):
    """Plan a command for a machine that need not exist."""
    from runner.config.compose import Composition
    from runner.engine.plan.planning import Plan
    from runner.model.rank_map import Process

    jobs = Composition(arguments).jobs
    return Plan(jobs, processes or [Process(machine)], processes and "torchrun")


def measure_here(*arguments):
    """Rows of single-process points, measured in this process so that it can be watched."""
    from runner.gpu.streams import Streams
    from runner.harness.supervisor import rows
    from runner.harness.worker import group, worker
    from runner.harness.worker.heartbeat import Heartbeat
    from runner.machine import probe

    worker.preload()
    heartbeat, streams, result = Heartbeat(memoryview(bytearray(16)).cast("q")), Streams(), []
    for planned in plan(*arguments, machine=probe.probe()).jobs:
        for point in (point for point in planned.points if not point.process_per_rank):
            if point.refused:
                result.append(rows.unmeasured(point, "unsupported", point.reason).row)
                continue
            answer = worker.answer(planned.task([point]), point, group.Group(), heartbeat, streams)
            result.append(rows.answered(point, [answer]).row)
    return result


def made_up(size=1 << 20, seconds=1e-3, spread=0.01, **columns):
    """A row for tests of the analyses: an all-reduce on eight GPUs unless told otherwise."""
    row = {
        "schema_version": SCHEMA_VERSION,
        "experiment": "test",
        "source": "busbench",
        "operation": "all_reduce",
        "strategy": "ring",
        "timing": "steady",
        "placement": "dedicated",
        "hardware": "Made-up GPU",
        "ranks": 8,
        "hosts": 1,
        "requested_bytes": size,
        "size_bytes": size,
        "status": "ok",
    } | columns
    if row["status"] != "ok":
        return row
    row |= {"time_s": seconds, "time_min_s": seconds * (1 - spread), "wrong": 0}
    row |= {"time_p25_s": seconds * (1 - spread / 2), "time_p75_s": seconds * (1 + spread / 2)}
    return row | rates(seconds, row["size_bytes"], 1.75 if row["strategy"] else None)


def save(folder, rows, samples=(), **facts):
    written = Folder(Path(folder))
    written.start(rows, samples)
    written.write_environment(facts)
    written.close()
    return Path(folder)
