import statistics

import numpy as np
import pytest
import torch

from runner.harness.worker import data
from runner.machine import host, numa
from tests.helpers import faults
from tests.helpers.support import column, read_rows

SLOW = "time.sleep(0.003); case.call(); print('called')"


def test_fixed_counts_are_kept_and_time_is_per_call(run, patched):
    counts = "timing.warmup=3", "timing.iterations=7", "timing.samples=4"
    result = run(*counts, "sizes=1024", env=patched(faults.in_call(SLOW, 0, 1024)))
    (row,) = result.ok_rows()
    assert (row["samples"], row["calls"]) == ("4", "7")
    assert (result.folder / "workers.log").read_text().count("called") == 1 + 3 + 4 * 7 + 1
    assert 0.003 <= float(row["time_min_s"]) < 0.003 * 7


def test_a_sample_is_the_slowest_ranks_and_time_is_their_median(call):
    result = call(
        "executor=mapped", "sizes=64KiB", "timing=steady,call,device", "out=out", "report=false"
    )
    assert column(result.rows, "status") == ["ok", "ok", "unsupported"]
    for row in result.rows[:2]:
        slowest = {}
        for sample in read_rows(result.folder, "samples.csv"):
            if sample["point"] == row["point"]:
                slowest[sample["sample"]] = max(
                    slowest.get(sample["sample"], 0), float(sample["time_s"])
                )
        assert len(slowest) == int(row["samples"]) >= 5
        assert float(row["time_s"]) == pytest.approx(statistics.median(slowest.values()))
        assert float(row["time_min_s"]) == pytest.approx(min(slowest.values()))
        assert (row["calls"] == "1") == (row["timing"] == "call")


@pytest.mark.parametrize("after", [0, 1, 3])
def test_a_call_that_stops_working_at_any_time_gives_a_wrong_row(run, patched, after):
    result = run("sizes=[1KiB,4KiB]", "gpus=3", env=patched(faults.in_call("pass", 0, 1024, after)))
    bad, good = result.rows
    assert (result.code, bad["status"], bad["wrong"], good["status"]) == (1, "wrong", "768", "ok")
    assert bad["algbw_gb_s"] == bad["busbw_gb_s"] == bad["gflop_s"] == ""


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.uint8])
def test_the_check_counts_single_elements_and_sees_misplaced_data(dtype):
    pattern = data.Pattern(4, dtype, None)
    buffer = data.fill(torch.empty(1_000_003, dtype=dtype), pattern.period([2]))
    assert data.count_wrong(buffer, pattern.period([2])) == 0
    assert data.count_wrong(buffer, pattern.period([3])) > 900_000
    assert data.count_wrong(buffer[1 << 16 :], pattern.period([2])) > 900_000
    for at in (0, 500_000, 1_000_002):
        data.poison(buffer[at : at + 1])
    assert data.count_wrong(buffer, pattern.period([2])) == 3


@pytest.mark.parametrize(
    "limit, usage",
    [("memory.max", "memory.current"), ("memory.limit_in_bytes", "memory.usage_in_bytes")],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, limit, usage):
    for name, text in {
        limit: "1000",
        usage: "700",
        "memory.stat": "anon 1\ninactive_file 50",
        "cpu.max": "50 100",
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(host, "_groups", lambda controller: [tmp_path / "inner", tmp_path])
    assert (host.free_memory(), host.cores()) == (350, 1)


def test_memory_is_bound_to_a_numa_node_only_inside_the_block(monkeypatch):
    if not numa.nodes() or not numa._set_policy(0, None):
        pytest.skip("memory policies are not allowed here")
    node = numa.nodes()[0]
    monkeypatch.setattr(numa, "nodes", lambda: [node, 99])

    def policies():
        with open("/proc/thread-self/numa_maps") as maps:
            return {line.split()[1] for line in maps}

    with numa.on_node(node):
        assert f"bind:{node}" in policies()
    assert f"bind:{node}" not in policies()


@pytest.mark.long
def test_many_short_samples_count_as_progress(call):
    call("sizes=4KiB", "timing.samples=1000", "timeout=2", "out=out", "report=false").ok_rows()


# Calls 10 to 29 do nothing. Later calls cover that up, unless the outputs are poisoned.
NOW_AND_THEN = "case.__dict__['n'] = n = vars(case).get('n', 0) + 1; 10 <= n < 30 or case.call()"


def test_a_fault_that_comes_now_and_then_needs_check_every(run, patched):
    common = "sizes=1KiB", "timing.warmup=0", "timing.iterations=4", "timing.samples=10"
    variables = patched(faults.in_call(NOW_AND_THEN, 0, 1024))
    assert column(run(*common, env=variables).ok_rows(), "checks") == ["2"]
    result = run(*common, "check_every=2", "out=often", env=variables)
    (row,) = read_rows(result.folder.with_name("often"))
    assert (result.code, row["status"], row["wrong"], row["time_s"]) == (1, "wrong", "512", "")


def test_check_every_keeps_ranks_in_step_and_its_time_out_of_the_samples(run, patched):
    slow_check = """
import dataclasses, time
from runner.harness.worker import timing
measure = timing.measure
def slowly(case, point, context):
    def check():
        time.sleep(0.1)
        return case.check() + (point.size_bytes == 64 and context.rank == 1 and next(answers))
    answers = iter([0, 0, 1, 0, 0])
    return measure(dataclasses.replace(case, check=check), point, context)
timing.measure = slowly
"""
    counts = "timing.iterations=2", "timing.samples=6", "check_every=3"
    result = run("sizes=[64,128]", "executor=mapped", *counts, env=patched(slow_check))
    bad, good = result.rows
    assert (bad["reason"], bad["checks"]) == ("1 wrong element on rank 1", "2")
    assert (good["status"], good["checks"]) == ("ok", str(1 + 2 * 6 // 3 + 1))
    assert float(good["time_s"]) < 0.05


def test_the_tail_needs_a_hundred_samples(run, patched):
    stall = "case.call(); time.sleep(0.2 * (next(stalls) == 50))"
    source = "import itertools\nstalls = itertools.count()\n" + faults.in_call(stall, 0, 4096)
    result = run("sizes=4KiB", "timing=call", "timing.samples=300", env=patched(source))
    (row,) = result.ok_rows()
    times = [float(sample["time_s"]) for sample in read_rows(result.folder, "samples.csv")]
    assert float(row["time_max_s"]) == max(times) >= 0.2
    assert float(row["time_p99_s"]) == pytest.approx(np.percentile(times, 99))
    run("sizes=4KiB", "timing.samples=99", "out=few")
    (row,) = read_rows(result.folder.with_name("few"))
    assert not row["time_p99_s"] and float(row["time_max_s"]) >= float(row["time_p75_s"])
