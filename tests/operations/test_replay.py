"""Replaying a trace, and what the report makes of it."""

import subprocess
import sys

import pytest

from runner.analysis.overview import overview_of
from runner.model.figure.values import Size
from runner.report.charts.figures import Drawer, FigureOptions
from runner.report.sections import training
from runner.results import saved, timelines
from tests.helpers import faults, traces
from tests.helpers.drawn import faults as drawing_faults
from tests.helpers.machines import machine
from tests.helpers.pages import lines_by_heading
from tests.helpers.support import EXAMPLES, column, environment, made_up, plan, save
from tests.helpers.traces import call as collective

REPLAY = "+experiment=replay", "trace=job"


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return traces.job(tmp_path / "job", 4, traces.mesh, steps=2)


def planned(*arguments, gpus=8):
    points = plan(*REPLAY, *arguments, machine=machine(gpus)).points.values()
    return {(p.operation, p.size_bytes, p.rank_map.members) for p in points if not p.refused}


def test_exactly_the_jobs_collectives_run_in_its_groups(job):
    assert planned() == {
        *(("all_gather", 4004, group) for group in ((0, 2), (1, 3))),
        *(("reduce_scatter", 8008, group) for group in ((0, 2), (1, 3))),
        *(("all_reduce", 16384, group) for group in ((0, 1), (2, 3))),
        *((name, size, (0, 1, 2, 3)) for name, size in (("all_gather", 32), ("barrier", None))),
        ("all_to_all_v", 1600, (0, 1, 2, 3)),
    }


def test_more_ranks_grow_only_the_outer_groups(job):
    found = planned("gpus=8")
    assert ("all_reduce", 16384, (6, 7)) in found
    assert ("reduce_scatter", 8016, (1, 3, 5, 7)) in found


@pytest.mark.long
def test_every_collective_is_checked_by_the_library_and_by_a_schedule(run, job):
    result = run(*REPLAY, "strategy=library,ring")
    rows = [
        row for row in result.rows if (row["operation"], row["strategy"]) != ("barrier", "ring")
    ]
    assert len(rows) == 17 and {(row["status"], row["wrong"]) for row in rows} == {("ok", "0")}
    gathered = {(r["strategy"], r["size_bytes"]) for r in rows if r["requested_bytes"] == "4004"}
    assert gathered == {("library", "4004"), ("ring", "4032")}
    assert {row["occurrences"] for row in rows if row["operation"] == "all_reduce"} == {"6"}
    assert "18 rows kept, 0 to measure" in run(*REPLAY, "strategy=library,ring", "resume=true").out


@pytest.mark.long
def test_fewer_ranks_shrink_the_groups_and_say_so(run, job, patched):
    fault = patched(faults.in_call("pass", rank=1, size=4004))
    result = run(*REPLAY, "gpus=2", "timeout=2", "report=true", env=fault)
    assert "the job had 4 ranks, and its groups are shrunk to fit 2" in result.out
    assert set(column(result.rows, "ranks")) == set(column(result.rows, "resized_ranks")) == {"2"}
    assert "but the replay ran with 2 ranks" in result.out
    failed = [row["requested_bytes"] for row in result.rows if row["status"] != "ok"]
    assert (result.code, failed, len(result.rows)) == (1, ["4004"], 6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["+experiment=replay"], "needs trace=FILE"),
        (["trace=job"], "needs +experiment=replay"),
        (["+experiment=replay", "trace=nothing"], "there is no trace nothing"),
        ([*REPLAY, "dtype=float16"], "dtype does not apply to a replay"),
        ([*REPLAY, "sweep=quick"], "sweep does not apply to a replay"),
    ],
)
def test_bad_input(call, job, arguments, cause):
    result = call(*arguments)
    assert result.code == 2 and cause in result.err


def replayed(tmp_path, seconds, *arguments):
    """Made-up times for a job of 10 steps, each with 20 calls of 1 MiB and one of 16 MiB."""
    step = [collective("allreduce", 1 << 18, [0, 1], 150)] * 20
    step += [collective("allreduce", 1 << 22, [0, 1], 1000)]
    path = traces.write(tmp_path / "t.json", step * 10, steps=10)
    points = plan("+experiment=replay", f"trace={path}", *arguments, machine=machine(2)).points
    rows = [
        made_up(p.size_bytes, seconds(p), **{k: v for k, v in p.columns().items() if v is not None})
        for p in points.values()
    ]
    rows = [row | {"hardware": "Made-up GPU"} for row in rows]
    folder = save(tmp_path / "out", rows)
    timelines.write(folder, timelines.of_traces([traces.read(path)[0]]))
    return saved.load([folder])


def test_the_report_ranks_and_says_what_would_save_how_much(tmp_path):
    def seconds(point):
        latency = {None: 84e-6, "NCCL_ALGO=Tree": 34e-6, "NCCL_ALGO=Ring": 83e-6}[point.library_env]
        return latency + 16e-6 * (point.size_bytes >> 20)

    results = replayed(tmp_path, seconds, "env.NCCL_ALGO=Ring,null,Tree")
    summary = overview_of(results).summary
    assert "The job spends 4.00 ms a step in collectives" in summary.headline
    assert "Alone they take 2.34 ms." in summary.headline
    assert "export NCCL_ALGO=allreduce:Tree" in summary.headline
    assert lines_by_heading(summary)["Collectives"] == [
        "all_reduce of 1 MiB: 75% of the exposed time and 75% of the time in collectives, "
        "in 200 calls with a median of 150 µs in the job and 100 µs alone (1.5×).",
        "all_reduce of 16 MiB: 25% of the exposed time and 25% of the time in collectives, "
        "in 10 calls with a median of 1.00 ms in the job and 340 µs alone (2.9×).",
    ]
    assert lines_by_heading(summary)["Savings"] == [
        "'NCCL_ALGO=Tree' would save 1.05 ms a step against 'default': 45% of the time alone.",
        "all_reduce, float32: buckets of 16 MiB would save 1.57 ms a step: 67% of the time alone.",
    ]
    (sheet,) = training.sheets(results.table, summary.findings)
    for size in (Size(3.3), Size(7)):
        drawings = Drawer(FigureOptions(style=("paper",), size=size)).drawings(sheet)
        assert drawings and not any(drawing_faults(each.figure) for each in drawings)


def test_a_jobs_shares_are_on_a_linear_axis_however_far_apart(tmp_path):
    results = replayed(tmp_path, lambda point: 1e-7 * (point.size_bytes >> 20))
    (sheet,) = training.sheets(results.table, overview_of(results).summary.findings)
    (plot,) = Drawer(FigureOptions()).drawings(sheet)[0].figure.axes
    lengths = [bar.get_width() for bar in plot.patches]
    assert max(lengths) > 100 * min(lengths) and plot.get_xscale() == "linear"


def test_settings_that_save_nothing_are_told_apart_by_their_setup(tmp_path):
    results = replayed(tmp_path, lambda point: 1e-3, "strategy=library,nccl", "gpus=2,4")
    lines = [
        line
        for line in lines_by_heading(overview_of(results).summary)["Savings"]
        if "No other" in line
    ]
    assert len(lines) == len(set(lines)) == 2


def test_no_bucket_is_advised_beyond_what_a_step_sends(tmp_path):
    results = replayed(tmp_path, lambda point: 1e-3, "sizes=[32MiB,64MiB]")
    assert results.table["occurrences"].isna().sum() == 2
    (advice,) = lines_by_heading(overview_of(results).summary)["Savings"]
    assert "buckets of 32 MiB" in advice


def test_a_time_in_the_job_is_held_to_no_reference(call, tmp_path):
    path = traces.write(
        tmp_path / "t.json", [collective("allreduce", 1 << 31, range(8), 9e6)], world=8
    )
    path.write_text(path.read_text().replace("Made-up GPU", "NVIDIA H100 80GB HBM3"))
    assert call("import", path, "--out", "out", "--no-report").code == 0
    assert '"misses": []' in call("check", "out", "--json").out


@pytest.mark.long
def test_a_real_job_from_its_recording_to_the_advice(cli, tmp_path):
    record = [sys.executable, EXAMPLES / "ddp.py", "job", "1"]
    subprocess.run(record, cwd=tmp_path, env=environment(), check=True)
    imported = cli("import", "job", "--out", "out")
    assert imported.code == 0 and "Rank 1 is always late" in imported.out
    assert "The average rank spends" in imported.out
    parameters = 8 * 129 * 128 + 129 * 1024 + 1025 * 128
    sent = sum(int(row["size_bytes"]) * int(row["occurrences"]) for row in imported.rows)
    assert sent == 12 * 4 * parameters
    waited = sum(float(row["late_s"]) * int(row["occurrences"]) for row in imported.rows)
    assert waited / 12 == pytest.approx(0.1, rel=0.5)
    result = cli(*REPLAY, "strategy=library,ring", "out=replayed")
    assert result.code == 0 and "Rank 1 is always late" in result.out
    assert "in the job and" in result.out and "buckets" in result.out.lower()
    assert "alone: ring" in (tmp_path / "replayed" / "report.html").read_text()


@pytest.mark.gpu
def test_on_a_gpu(run, job):
    rows = run(*REPLAY, "gpus=2", "strategy=library,nccl").ok_rows()
    assert len(rows) == 12 and set(column(rows, "backend")) == {"nccl"}


def test_shrinking_keeps_a_popular_expert(tmp_path):
    def calls(rank):
        return [collective("all_to_allv", 160, range(4), splits=[0, 0, 0, 1])]

    path = traces.job(tmp_path, 4, calls)
    (point,) = plan("+experiment=replay", f"trace={path}", machine=machine(2)).points.values()
    assert point.counts == [[0, 640], [0, 640]]


@pytest.mark.long
def test_a_replay_that_measures_nothing_still_has_its_report(cli, job):
    result = cli(*REPLAY, "strategy=nccl", "out=out")
    assert result.code == 1 and "needs a GPU" in result.out
    assert (result.folder / "figures" / "job.png").exists()
