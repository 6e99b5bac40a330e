"""Importing profiler traces and Flight Recorder dumps."""

import gzip
import json
import pickle
import random
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import runner
from runner.model.errors import UsageError
from runner.model.trace import JobGroup
from runner.results import traces as reading
from runner.results.traces.lateness import late_member
from tests.helpers import traces
from tests.helpers.support import column, environment
from tests.helpers.traces import call as collective

WHAT = ("operation", "dtype", "size_bytes", "group", "job_group", "occurrences")
DDP = [collective("allreduce", 1000, [0, 1], micros) for micros in (100, 300, 200)]


@pytest.fixture
def imported(call):
    def rows(*arguments):
        result = call("import", *arguments, "--out", "out", "--no-report")
        assert result.code == 0, result.err
        return result

    return rows


def described(rows):
    return {tuple(row[name] for name in WHAT) for row in rows}


def read(path, ranks=None):
    said = []
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    return reading.read(paths, ranks, said.append), said


@pytest.mark.skipif(not traces.PUBLIC.exists(), reason="the public trace is not beside this")
def test_a_real_ddp_job(imported):
    result = imported(traces.PUBLIC)
    reduced = (2_049_000, 2_431_040, 6_563_840, 6_637_568, 7_875_584)
    sizes = [("all_reduce", "float32", 4 * n) for n in reduced]
    sizes += [("broadcast", "float32", 4 * 53_120), ("broadcast", "int64", 8 * 53)]
    assert described(result.rows) == {
        (*each[:2], str(each[2]), "", "0-1 of 2", "3") for each in sizes
    }
    largest = max(result.rows, key=lambda row: int(row["size_bytes"]))
    assert float(largest["time_s"]) == pytest.approx(2673.9e-6, abs=0.05e-6)
    assert (largest["source"], largest["job_steps"], result.err) == ("pytorch-profiler", "3", "")


@pytest.mark.parametrize("which", ["job", "job/rank3.json"])
def test_a_row_for_each_collective_with_its_group(imported, tmp_path, which):
    traces.job(tmp_path / "job", 4, traces.mesh, steps=2)
    assert described(imported(which).rows) == {
        ("all_gather", "bfloat16", "4004", "stride", "0-2:2 of 4", "2"),
        ("all_reduce", "float32", "16384", "block", "0-1 of 4", "6"),
        ("reduce_scatter", "float32", "8008", "stride", "0-2:2 of 4", "2"),
        ("all_to_all_v", "float32", "1600", "", "0-3 of 4", "2"),
        ("all_gather", "int64", "32", "", "0-3 of 4", "2"),
        ("barrier", "", "", "", "0-3 of 4", "2"),
    }


def test_groups_that_pytorch_cuts_short_or_that_tile_nothing(tmp_path):
    groups = range(3, 512, 8), range(512), [3, 504]
    calls = [collective("allreduce", 8, ranks) for ranks in groups]
    trace, _ = read(traces.write(tmp_path / "t.json", calls, rank=3, world=512))
    found = {str(each.group): (each.group.kind, len(each.groups)) for each in trace.collectives}
    assert found == {
        "0-504:8 of 512": ("stride", 8),
        "0-511 of 512": ("all", 1),
        "3-504:501 of 512": ("listed", 1),
    }


def test_a_stage_keeps_its_own_collectives(tmp_path):
    def calls(rank):
        return [collective("allreduce", 8 << rank // 2, [rank // 2 * 2, rank // 2 * 2 + 1])]

    trace, _ = read(traces.job(tmp_path, 4, calls))
    assert [each.groups for each in trace.collectives] == [((0, 1),), ((2, 3),)]


def test_experts_whose_slices_change_are_one_collective(tmp_path):
    chance = random.Random(0)
    splits = [[[chance.randint(90, 110), chance.randint(10, 30)] for _ in "ab"] for _ in range(9)]

    def calls(rank):
        return [
            collective("all_to_allv", 8 * sum(own[rank]), [0, 1], 100 + at, splits=own[rank])
            for at, own in enumerate(splits)
        ]

    (traced,) = read(traces.job(tmp_path, 2, calls))[0].collectives
    assert (traced.operation, traced.occurrences) == ("all_to_all_v", 9)
    assert traced.counts == tuple(tuple(32 * rows for rows in own) for own in splits[4])


def test_time_in_two_calls_at_once_counts_once(tmp_path):
    calls = [collective("allreduce", 8, [0, 1], 3e5), collective("allreduce", 16, [0, 1], 1e5)]
    trace, _ = read(traces.write(tmp_path / "t.json", calls))
    rows = list(reading.rows(trace))
    assert column(rows, "time_s") == pytest.approx([0.3, 0.1])
    assert column(rows, "job_total_s") == pytest.approx([0.25, 0.05])


@pytest.mark.parametrize(
    ("name", "seconds"), [("gather", 500e-6), ("reduce", 500e-6), ("allreduce", 10e-6)]
)
def test_senders_that_leave_early_do_not_time_a_rooted_collective(tmp_path, name, seconds):
    def calls(rank):
        return [collective(name, 8, range(4), 10 if rank else 500)] * 2

    (row,) = reading.rows(read(traces.job(tmp_path, 4, calls))[0])
    assert row["time_s"] == pytest.approx(seconds)
    assert row["job_total_s"] == pytest.approx(2 * (500 + 3 * 10) / 4 * 1e-6)


@pytest.mark.parametrize("name", ["allreduce", "reduce"])
def test_an_infinite_duration_is_no_time(tmp_path, name):
    path = traces.write(tmp_path / "t.json", [collective(name, 8, [0, 1], us) for us in (10, 777)])
    path.write_text(re.sub(r'"dur": 777(\.0)?', '"dur": "inf"', path.read_text()))
    (row,) = reading.rows(read(path)[0])
    assert row["occurrences"] == 2
    assert (row["time_s"], row["job_total_s"]) == pytest.approx((10e-6, 20e-6))


def test_one_slow_step_lengthens_the_step_as_it_does_the_collectives(imported, tmp_path):
    calls = [collective("allreduce", 8, [0, 1], micros) for micros in (9e3, 9e3, 69e3)]
    steps = [
        {"name": f"ProfilerStep#{step}", "ts": step * 1e5, "dur": micros + 1e3}
        for step, (_, micros) in enumerate(calls)
    ]
    (row,) = imported(traces.write(tmp_path / "t.json", calls, more=steps)).rows
    assert float(row["job_total_s"]) / 3 == pytest.approx(0.029)
    assert float(row["job_step_s"]) == pytest.approx(0.030)


def late_ranks(tmp_path, seed, lateness, world=4):
    """Each rank arrives at a random time, and all leave together."""
    chance = random.Random(seed)
    arrivals = [
        [chance.expovariate(1 / 50) + lateness(step, rank) for rank in range(world)]
        for step in range(20)
    ]

    def calls(rank):
        return [collective("allreduce", 8, range(world), max(a) - a[rank] + 100) for a in arrivals]

    return read(traces.job(tmp_path, world, calls))[0].collectives[0]


def test_a_rank_that_is_always_late_is_named_with_its_delay(tmp_path):
    traced = late_ranks(tmp_path, 0, lambda step, rank: 2000 * (rank == 2))
    assert (traced.late_rank, traced.late_s) == (2, pytest.approx(2000e-6, rel=0.05))
    (tmp_path / "rank0.json").unlink()
    assert read(tmp_path)[0].collectives[0].late_s is None


def test_a_rank_that_delays_only_each_steps_first_call_is_named_among_noise():
    noise = np.random.default_rng(0).exponential(0.006, (2, 120))
    noise[0, ::10] += 0.1
    assert late_member([noise]) == 1


@pytest.mark.parametrize(
    "lateness",
    [
        lambda step, rank: 0,
        lambda step, rank: 50_000 * (step == 0 and rank == 1),
        lambda step, rank: 2000 * (step % 2 == rank),
    ],
    ids=["noise", "once", "in turn"],
)
def test_nobody_else_is_named(tmp_path, lateness):
    found = [late_ranks(tmp_path, seed, lateness, world=2) for seed in range(30)]
    assert {(each.late_rank, each.late_s) for each in found} == {(None, 0)}


def test_annotations_with_shapes_get_their_kernels_times(tmp_path):
    def old(number):
        shapes = {"Input Dims": [[number, 4]], "Input type": ["c10::Half"]}
        yield {"name": "nccl:_all_gather_base", "ts": number, "dur": 1, "args": shapes}
        kernel = {"cat": "kernel", "name": "ncclKernel_AllGather_RING_LL_Sum_int8_t(ncclWork*)"}
        yield kernel | {"ts": 900 * number, "dur": 10 * number, "args": {"correlation": number}}

    trace, _ = read(traces.write(tmp_path / "t.json", [], world=8, more=[*old(2), *old(1)]))
    found = [(each.nbytes, each.dtype, each.times.median) for each in trace.collectives]
    assert found == [(64, "float16", 10e-6), (128, "float16", 20e-6)]


def test_a_flight_recorder_dump_of_nccl(imported, tmp_path):
    def entry(name, group, given, returned, **more):
        sizes = {"input_sizes": [given], "output_sizes": [returned], "time_created_ns": 1}
        dtypes = dict.fromkeys(("input_dtypes", "output_dtypes"), ("BFloat16",))
        return (
            {"profiling_name": f"nccl:{name}", "process_group": [group, ""]} | sizes | dtypes | more
        )

    entries = [entry("_all_gather_base", "2", [10, 5], [100], duration_ms=0.25)] * 2
    entries += [entry("all_reduce", "0", [7], [7]), entry("send 0->1", "0", [7], [7])]
    entries += [entry("coalesced", "0", [], []), entry("all_reduce_barrier", "0", [1], [1])]
    entries += [entry("scatter", "0", [5], [4, 5])]
    groups = {"0": {"ranks": "[0, 1, 2, 3]"}, "2": {"ranks": "[2, 3]"}}
    (tmp_path / "nccl_trace_rank_2").write_text(
        json.dumps({"entries": entries, "pg_config": groups})
    )
    result = imported("nccl_trace_rank_2")
    assert described(result.rows) == {
        ("all_gather", "bfloat16", "200", "block", "0-1 of 4", "2"),
        ("all_reduce", "bfloat16", "14", "", "0-3 of 4", "1"),
        ("barrier", "", "", "", "0-3 of 4", "1"),
        ("scatter", "bfloat16", "40", "", "0-3 of 4", "1"),
    }
    assert column(result.rows, "time_s") == ["0.00025", "", "", ""]
    assert "left out 1 sends and receives" in result.err


RECORD = """
import os, sys, torch, torch.distributed as dist
def main(rank):
    os.environ.update(TORCH_FR_BUFFER_SIZE="100", GLOO_SOCKET_IFNAME="lo")
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2)
    with torch.profiler.profile(record_shapes=True) as recording:
        dist.all_gather_into_tensor(torch.empty(200), torch.ones(100))
        dist.reduce_scatter_tensor(torch.empty(300), torch.ones(600))
        dist.all_to_all_single(torch.empty(8 + 16 * rank), torch.ones(16), [4 + 8 * rank] * 2, [4, 12])
        dist.broadcast(torch.ones(7, dtype=torch.int64), 1)
    recording.export_chrome_trace(f"job/{rank}.json")
    open(f"dumps/rank_{rank}", "wb").write(torch._C._distributed_c10d._dump_fr_trace_json())
    dist.barrier()
if __name__ == "__main__":
    os.mkdir("job"), os.mkdir("dumps")
    torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
"""  # noqa: E501


def test_what_pytorch_itself_records_of_gloo(call, tmp_path):
    subprocess.run([sys.executable, "-c", RECORD], cwd=tmp_path, env=environment(), check=True)
    profiled, dumped = (read(tmp_path / name)[0].collectives for name in ("job", "dumps"))
    assert [(each.operation, each.dtype, each.nbytes) for each in profiled] == [
        ("all_gather", "float32", 800),
        ("all_to_all_v", "float32", 64),
        ("broadcast", "int64", 56),
        ("reduce_scatter", "float32", 2400),
    ]
    assert profiled[1].counts == ((16, 48), (16, 48))
    assert all(each.times.median > 0 for each in profiled)
    assert sorted(each.nbytes for each in dumped) == [56, 64, 800, 2400]
    untimed = call("import", "dumps", "--out", "out")
    assert untimed.code == 0 and "The job makes 4 calls" in untimed.out
    dump = json.loads((tmp_path / "dumps" / "rank_0").read_text())
    dump["pg_config"].pop("0", None)  # only newer PyTorch lists the ranks of Gloo's default group
    (tmp_path / "dumps" / "rank_0").write_text(json.dumps(dump))
    assert "--ranks" in call("import", "dumps/rank_0", "--out", "one").err
    assert call("import", "dumps/rank_0", "--ranks", 2, "--out", "one", "--no-report").code == 0


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("t.json.gz", lambda text: gzip.compress(text.encode())),
        ("t.json", lambda text: text.encode("utf-8-sig")),
        ("t.json", lambda text: text.encode("utf-16")),
        ("t.json", lambda text: text.replace("Made", "M\udcffde").encode(errors="surrogateescape")),
        (
            "t.json",
            lambda text: json.dumps(dict(reversed(json.loads(text).items())), indent=1).encode(),
        ),
    ],
)
def test_however_it_was_saved(tmp_path, name, saved):
    clean = traces.write(tmp_path / "clean.json", DDP)
    (tmp_path / name).write_bytes(saved(clean.read_text()))
    assert reading.of_one_job(tmp_path / name).collectives == read(clean)[0].collectives


@pytest.mark.parametrize("name", ["t.json", "t.json.gz"])
def test_a_cut_file_keeps_its_start(imported, tmp_path, name):
    calls = [collective("allreduce", 8, [0, 1], 100 + at) for at in range(3000)]
    content = traces.write(tmp_path / "whole.json", calls).read_bytes()
    content = gzip.compress(content) if name.endswith("gz") else content
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    result = imported(name)
    assert "cut off" in result.err and 1000 < int(result.rows[0]["occurrences"]) < 1600


@pytest.mark.filterwarnings("ignore:broken.json is cut off")
def test_refusals_name_the_cause(call, tmp_path):
    unsized = [{"name": "gloo:all_reduce", "cat": "user_annotation", "ts": 0, "dur": 5}]
    traces.write(tmp_path / "unsized.json", [], more=unsized)
    traces.write(tmp_path / "none.json", [])
    (tmp_path / "broken.json").write_text('{"traceEvents": [{"dur": nan}]}')
    traces.write(tmp_path / "two" / "a.json", DDP)
    traces.write(tmp_path / "two" / "b.json", DDP, world=4)
    (tmp_path / "dumps").mkdir()
    (tmp_path / "dumps" / "0").write_bytes(pickle.dumps({"entries": []}))
    for name, cause in (
        ("unsized.json", "record_shapes=True"),
        ("broken.json", "not valid JSON"),
        ("none.json", "holds no collectives"),
        ("two", "a folder of their own"),
        ("dumps/0", "is a pickle"),
        ("dumps", "is a pickle"),
    ):
        for result in (call("import", name), call("+experiment=replay", f"trace={name}")):
            assert result.code == 2 and cause in result.err, result.err
    assert not (tmp_path / "outputs").exists()


ANYTHING = st.sampled_from([None, -1, 0, 3, 1e30, "", "x", "[5, 1]", [], [[2]], {}, "Bool", "send"])


@given(st.data())
def test_any_damaged_field_gives_rows_or_a_message(tmp_path_factory, data):
    events = json.loads(json.dumps(list(traces.events(traces.mesh(0), steps=1))))
    for _ in range(3):
        event = data.draw(st.sampled_from(events))
        inner = isinstance(event.get("args"), dict) and event["args"] and data.draw(st.booleans())
        place = event["args"] if inner else event
        place[data.draw(st.sampled_from(sorted(place)))] = data.draw(ANYTHING)
    path = traces.write(tmp_path_factory.getbasetemp() / "damaged.json", [], world=4, more=events)
    try:
        rows = list(reading.rows(read(path)[0]))
    except UsageError:
        return
    assert all(row["status"] != "ok" or row["time_s"] > 0 for row in rows)


@given(*[st.integers(1, 6)] * 3, st.integers(1, 64))
def test_groups_divide_any_rank_count(stride, size, outer, ranks):
    group = JobGroup.of(tuple(range(0, stride * size, stride)), stride * size * outer)
    assert JobGroup.parse(str(group)) == group
    resized = group.resized(ranks)
    assert sorted(rank for own in resized.siblings() for rank in own) == list(range(ranks))
    assert resized.size > 1 or size == 1 or ranks == 1
    if outer > 1 and ranks % (stride * size) == 0:
        assert resized.members == group.members


PEAK = """
import sys
from runner.cli.main import _dispatch
_dispatch(["import", sys.argv[1], "--out", "out", "--no-report"])
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


@pytest.mark.long
def test_memory_does_not_follow_the_files_size(tmp_path):
    filler = [{"cat": "cpu_op", "name": "aten::mm", "ts": 1, "dur": 1, "args": {"a": "x" * 200}}]
    peaks = []
    for name, count in (("small", 1), ("large", 400_000)):
        path = traces.write(tmp_path / name / "t.json", DDP, more=filler * count)
        command = [sys.executable, "-c", PEAK, path]
        done = subprocess.run(command, cwd=path.parent, env=environment(), capture_output=True)
        peaks.append(int(done.stdout.split()[-1]) << 10)
    assert peaks[1] - peaks[0] < path.stat().st_size / 10


def test_an_all_gather_of_uneven_slices_is_one_collective(tmp_path):
    def calls(rank):
        return [collective("all_gather", 10 + 20 * rank, [0, 1], returned=20 + 40 * rank)] * 3

    (traced,) = read(traces.job(tmp_path, 2, calls))[0].collectives
    assert (traced.nbytes, traced.occurrences) == (160, 3) and "uneven" in traced.remark


@pytest.mark.parametrize(
    ("last", "late"), [([], None), ([collective("allreduce", 8, [0, 1], 0)], 0)]
)
def test_a_rank_that_lacks_a_call_or_its_kernel_still_counts(tmp_path, last, late):
    def calls(rank):
        return [collective("allreduce", 8, [0, 1], 10 + 990 * rank)] * (20 + rank) + last * (
            not rank
        )

    (traced,) = read(traces.job(tmp_path, 2, calls))[0].collectives
    assert (traced.times.samples, traced.occurrences, traced.late_rank) == (41, 21, late)


def test_a_file_that_is_only_named_like_gzip_is_passed_over(imported, tmp_path):
    traces.write(tmp_path / "logs" / "plain.json.gz", DDP)
    (tmp_path / "logs" / "notes.gz").write_text("no archive")
    (tmp_path / "logs" / "damaged.gz").write_bytes(b"\x1f\x8b and nothing of the kind")
    assert len(imported("logs").rows) == 1


def test_compare_keeps_jobs_apart_and_notes_more_calls(call, tmp_path):
    traces.write(tmp_path / "jobs" / "few" / "t.json", DDP)
    traces.write(tmp_path / "jobs" / "many" / "t.json", DDP * 10)
    for name in ("jobs/few", "jobs/many", "jobs"):
        assert call("import", name, "--out", f"out_{name[5:]}", "--no-report").code == 0
    assert re.search("occurrences.*3.*30", call("compare", "out_few", "out_many").out)
    assert list(runner.compare("out_", "out_many")["verdict"]).count("only_base") == 1
