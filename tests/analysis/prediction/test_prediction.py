"""`predict`: from runs on a few nodes, and from a schedule's steps."""

import math
import re

import numpy as np
import pytest

import runner
from runner.analysis.prediction.schedule_cost import Steps
from runner.model.errors import UsageError
from runner.model.figure.values import Size
from runner.report.charts.figures import Drawer, FigureOptions
from runner.report.sections import prediction
from runner.results import saved
from runner.schedules.strategy import Strategy, shipped
from tests.helpers import scaling, traces
from tests.helpers.drawn import faults
from tests.helpers.support import EXAMPLES, column, made_up, save
from tests.helpers.textbook import LATENCY, RATE, SIZES, links, pairs, ring, runs, tree
from tests.helpers.traces import call as collective


@pytest.fixture
def predict(call, tmp_path, monkeypatch):
    def predicted(rows, *arguments, report=False):
        if not report:
            monkeypatch.setattr("runner.cli.predict.conclude", lambda *_, **__: None)
        return call("predict", save(tmp_path / "runs", rows), *arguments, "--out", "out")

    return predicted


def errors(rows, law):
    return [float(r["time_s"]) / law(int(r["hosts"]), int(r["size_bytes"])) - 1 for r in rows]


@pytest.mark.parametrize(
    ("law", "columns"),
    [
        (lambda nodes, size: min(tree(nodes, size), ring(nodes, size, 2)), {}),
        (lambda nodes, size: ring(nodes, size, 2), {}),
        (lambda nodes, size: ring(nodes, size, 2), {"strategy": "ring"}),
        (lambda nodes, size: LATENCY + 8 * (nodes - 1) * size / RATE, {"strategy": "naive"}),
        (ring, {"operation": "all_gather"}),
        (ring, {"operation": "reduce_scatter"}),
        (pairs, {"operation": "all_to_all"}),
    ],
)
def test_a_cluster_that_follows_its_algorithm_is_predicted(predict, law, columns):
    result = predict(runs(law, **columns), "--nodes", "16,512", "--sizes", "16MiB,1GiB")
    assert result.code == 0, result.err
    assert [(row["hosts"], row["ranks"]) for row in result.rows[1:3]] == [
        ("16", "128"),
        ("512", "4096"),
    ]
    assert max(map(abs, errors(result.rows, law))) < 0.12
    for row in result.rows:
        assert float(row["time_low_s"]) < float(row["time_s"]) < float(row["time_high_s"])
        assert (row["source"], row["backtest_hosts"]) == ("prediction", "8")


def test_a_run_that_the_method_misses_is_reported_and_widens_the_interval(predict):
    def law(nodes, size):
        return ring(nodes, size) * (2 if nodes == 8 and size > 1 << 24 else 1)

    result = predict(runs(law, operation="all_gather"), "--nodes=16", "--sizes=4KiB,1GiB")
    small, large = (
        {k: float(v) for k, v in r.items() if k.startswith(("time", "back")) and v}
        for r in result.rows
    )
    assert (small["backtest_error"], large["backtest_error"]) == pytest.approx((0, -0.5), abs=0.02)
    assert small["time_high_s"] / small["time_s"] == pytest.approx(math.exp(0.17))
    assert large["time_high_s"] / large["time_s"] == pytest.approx(2, rel=0.02)


def test_sizes_beyond_the_measured_ones_are_marked_everywhere(predict):
    rows = [row for row in runs(tree) if 1 << 10 <= row["size_bytes"] <= 1 << 26]
    result = predict(rows, "--nodes=64", "--sizes=512,1KiB,64MiB,128MiB,4GiB", report=True)
    nearest = ["1024", "", "", str(1 << 26), str(1 << 26)]
    assert column(result.rows, "extrapolated_from_bytes") == nearest
    for text in (result.out, (result.folder / "report.html").read_text()):
        assert "predicted up to 4 GiB, but its runs cover sizes only up to 64 MiB" in text
        assert "predicted down to 512 B, but its runs cover sizes only down to 1 KiB" in text
        assert "extrapolated from" in text and "wrong results" not in text


def test_a_job_and_a_schedule_go_beyond_the_measured_sizes_too(predict, call, tmp_path):
    step = [collective("allreduce", 1 << 28, ranks) for ranks in (range(8), range(16))]
    path = traces.write(tmp_path / "job.json", step, world=16)
    rows = [row for row in runs(tree) + links() if row["size_bytes"] <= 1 << 20]
    result = predict(rows, "--nodes=64", "--trace", path, report=True)
    marked = [row for row in result.rows if row["extrapolated_from_bytes"]]
    assert column(marked, "ranks") == ["512", "8"]
    assert re.search(r"all_reduce of the job \S+ is predicted up to 1 GiB", result.out)

    # A ring of 512 ranks sends messages of 1 MiB at 512 MiB.
    ring_sizes = "--strategy=ring", "--sizes=1KiB,512MiB,1GiB"
    assert call("predict", "runs", "--nodes=64", *ring_sizes, "--out=steps").code == 0
    nearest = runner.load(tmp_path / "steps")["extrapolated_from_bytes"]
    assert list(nearest.fillna(0)) == [0, 0, 1 << 29]


def test_wrong_rows_are_named_and_their_times_left_out(predict):
    wrong = runs(lambda *point: tree(*point) / 100, (8, 16), status="wrong", run="again")
    result = predict(runs(tree) + wrong, "--nodes=64", "--sizes=1KiB", report=True)
    assert errors(result.rows, tree) == pytest.approx([0], abs=1e-3)
    assert column(result.rows, "wrong_inputs") == ["32"]
    for text in (result.out, (result.folder / "report.html").read_text()):
        assert "The runs have 32 rows with wrong results" in text
    basis = saved.load([result.folder]).basis
    assert basis["time_s"][basis["status"] == "wrong"].isna().tolist() == [True] * 32


def test_a_refusal_names_the_wrong_rows_that_do_not_count(predict):
    result = predict(runs(tree, (4,)) + runs(tree, (8,), status="wrong"), "--nodes=64")
    assert result.code == 2 and "not counting 16 rows with wrong results, too little" in result.err


def test_settings_stay_apart_and_repeats_are_pooled(predict):
    rows = runs(tree, run="a") + runs(tree, run="b")
    rows += runs(lambda *point: 3 * tree(*point), library_env="NCCL_PROTO=LL")
    usual, slow = predict(rows, "--nodes=64", "--sizes=1KiB").rows
    assert slow["library_env"] == "NCCL_PROTO=LL"
    assert float(slow["time_s"]) == pytest.approx(3 * float(usual["time_s"]))


@pytest.mark.parametrize(
    ("rows", "arguments", "cause"),
    [
        (runs(tree, (1, 2)), [], "\nsrun -N4 --ntasks-per-node=8 python -m runner"),
        (
            runs(tree, (4,), source="nccl-tests"),
            [],
            "\nsrun -N8 --ntasks-per-node=8 all_reduce_perf -b 4 ",
        ),
        (runs(tree)[:: len(SIZES)], [], "each of two or more sizes"),
        ([made_up(operation="host_to_device")], [], "operation=all_reduce strategy=auto"),
        (runs(tree), ["--nodes=4"], "predict from 5 nodes on"),
        (runs(tree), ["--nodes=1"], "--nodes takes counts from 2"),
        (runs(tree), ["--nodes=many"], "--nodes"),
        (runs(tree), ["--strategy=ring"], "operation=sendrecv group=all,node,rail"),
        (runs(tree), ["strategy.group=2"], "needs --strategy"),
        (
            runs(tree, strategy="hierarchical", strategy_params="group=node"),
            ["--strategy=hierarchical", "strategy.group=2"],
            "no runs of hierarchical, group=2",
        ),
        (runs(tree), ["--operation=all_gather"], "operation=all_gather"),
        (runs(tree, (2,), operation="sendrecv"), ["--strategy=ring"], "links within a node"),
    ],
)
def test_too_little_is_refused_with_the_runs_to_make(predict, rows, arguments, cause):
    if not any(text.startswith("--nodes") for text in arguments):
        arguments = ["--nodes=64", *arguments]
    result = predict(rows, *arguments)
    assert result.code == 2 and cause in result.err, result.err
    assert not result.folder.exists()


def test_a_prediction_never_passes_for_a_measurement(predict, call, tmp_path):
    result = predict(runs(tree), "--nodes=16,64", report=True)
    assert "32 rows: 32 predicted" in result.out and "No fault found" not in result.out
    assert "misses the measured run on 8 nodes by" in result.out
    for arguments in (["check"], ["diagnose"], ["compare", "runs"], ["predict", "--nodes=99"]):
        refused = call(*arguments, "out")
        assert refused.code == 2 and "out holds predictions" in refused.err
    table = runner.load(tmp_path / "out", tmp_path / "runs")
    with pytest.raises(UsageError, match="holds predictions"):
        runner.check(table, expect=[{"max": {"time_s": 1}}])
    with pytest.raises(UsageError, match="holds predictions"):
        runner.diagnose(table.drop(columns="source"))
    assert "Predicted, not measured" in (result.folder / "tables" / "results.md").read_text()

    both = saved.load([tmp_path / "out", tmp_path / "runs"])
    (sheet,) = prediction.sheets(both)
    for size in (Size(3.3, 2.4), Size(7)):
        (drawing,) = Drawer(FigureOptions(style=("paper",), size=size)).drawings(sheet)
        assert faults(drawing.figure) == []
        lines = [line for line in drawing.figure.axes[0].lines if len(line.get_xdata())]
        assert {(line.is_dashed(), max(line.get_xdata())) for line in lines} == {
            (False, 8),
            (True, 64),
        }


@pytest.mark.figure_files
@pytest.mark.long
def test_a_jobs_time_at_each_scale(predict, tmp_path):
    step = [collective("allreduce", 1 << 18, range(8))] * 3  # within a node, at any scale
    step += [collective("_allgather_base", 1 << 22, range(16), returned=1 << 26)]
    step += [collective("broadcast", 4, range(16))]
    path = traces.write(tmp_path / "job.json", step * 2, world=16, steps=2)
    rows = runs(tree) + runs(ring, operation="all_gather")
    result = predict(rows, "--nodes=64", "--trace", path, report=True)
    job = {row["operation"]: row for row in result.rows if row["occurrences"]}
    assert [job[name]["ranks"] for name in ("all_reduce", "all_gather")] == ["8", "512"]
    assert "needs runs of broadcast with 8 ranks a node" in job["broadcast"]["reason"]
    assert 3 * tree(1, 1 << 20) + ring(64, 1 << 28) == pytest.approx(13.6e-3, rel=0.01)
    assert "On 512 ranks a step is predicted to take 1.01 s" in result.out
    assert "The job's collectives are predicted to take 14 ms" in result.out
    assert "a step. That is for only 2 of its 3 collectives, with 80.0% of" in result.out
    assert (result.folder / "figures" / "job_prediction.png").exists()


def test_jobs_keep_their_own_periods_and_one_without_runs_says_so(predict, call, tmp_path):
    reduced = [collective("allreduce", 4, [0, 1])] * 4
    traces.write(tmp_path / "jobs" / "stepped" / "a.json", reduced, steps=4)
    traces.write(tmp_path / "jobs" / "plain" / "b.json", reduced)
    other = traces.write(tmp_path / "jobs" / "c.json", [collective("broadcast", 4, [0, 1])])
    assert call("import", "jobs", "--out=imported", "--no-report").code == 0
    result = predict(runs(tree), "imported", "--nodes=16", "--sizes=1MiB", report=True)
    assert re.search(r"a-\w+: On 128 .* take 70 µs .* a step\.", result.out)
    assert re.search(r"b-\w+: On 128 .* take 280 µs .* over the trace\.", result.out)
    assert "needs runs of broadcast" in result.out
    refused = call("predict", "runs", "--nodes=16", "--trace", other)
    assert refused.code == 2 and "It needs runs of broadcast with 8 ranks a node" in refused.err


@pytest.mark.parametrize("shared_card", [False, True])
@pytest.mark.long
def test_schedules_from_their_steps_on_4096_ranks(predict, shared_card):
    size, rate = 1 << 32, RATE / (8 if shared_card else 1)
    strategies = f"ring,tree,hierarchical,{EXAMPLES / 'star.py'}"
    result = predict(links(shared_card), "--nodes=512", "--sizes=4GiB", "--strategy", strategies)
    expected = [
        ring(512, size, 2),
        2 * (3 * size / (10 * RATE) + 9 * size / RATE),
        2 * 7 * (LATENCY + size / 8 / (10 * RATE)) + 2 * 511 * (LATENCY + size / 4096 / rate),
        2 * 4088 * size / RATE,
    ]
    assert list(map(float, column(result.rows, "time_s"))) == pytest.approx(expected, rel=0.04)
    assert set(column(result.rows, "backtest_error")) == {""}


def test_a_schedules_own_runs_test_its_prediction(predict):
    rows = links() + runs(lambda nodes, size: 2 * ring(nodes, size, 2), (4,), strategy="ring")
    (row,) = predict(rows, "--nodes=64", "--sizes=1GiB", "--strategy=ring").rows
    assert (row["backtest_hosts"], float(row["backtest_error"])) == (
        "4",
        pytest.approx(-0.5, abs=0.02),
    )
    assert float(row["time_high_s"]) > 2 * ring(64, 1 << 30, 2)


def test_a_users_arguments_reach_the_schedule(predict):
    strategy = "--strategy", EXAMPLES / "two_level.py", "strategy.group=8"
    (row,) = predict(links(), "--nodes=128", "--sizes=1GiB", *strategy).rows
    assert row["strategy_params"] == "between=ring group=8"
    between = 2 * 127 * (LATENCY + (1 << 30) / 128 / RATE)
    assert float(row["time_s"]) == pytest.approx(between + 6 * (1 << 30) / (10 * RATE), rel=0.04)


def test_a_strategy_for_powers_of_two_is_not_predicted_elsewhere(predict, write):
    source = "from runner.schedule import Phase, Unsupported\ndef all_reduce(n):\n"
    source += "    if n & n - 1: raise Unsupported('uneven')\n"
    source += "    return [Phase('all_reduce', [range(n)], 'tree')]\n"
    result = predict(links(), "--nodes=48,64", "--sizes=1MiB", "--strategy", write("p.py", source))
    assert column(result.rows, "hosts") == ["64"] and "declines: uneven" in result.err


@pytest.mark.long
def test_formulas_that_miss_between_powers_of_two_say_so():
    bruck = Steps(Strategy(shipped()["bruck"]), "all_to_all", {}, per_node=1)
    hops_of_a_slice = sum(distance.bit_count() for distance in range(300)) / 300
    assert bruck.demand(300).between.nbytes == pytest.approx(hops_of_a_slice, rel=0.06)
    assert bruck.demand(300).between.steps == pytest.approx(9)
    assert bruck.is_exact(512) and not bruck.is_exact(300)
    assert Steps(Strategy(shipped()["tree"]), "all_reduce", {}, per_node=1).is_exact(100)


def test_a_strategy_that_chooses_by_size_is_predicted_as_its_choice(predict, write):
    source = "from runner.schedule import Phase\ndef all_reduce(n, size_bytes):\n"
    source += (
        "    return [Phase('all_reduce', [range(n)], 'ring' if size_bytes > 4096 else 'tree')]\n"
    )
    strategies = f"tree,ring,{write('both.py', source)}"
    rows = predict(links(), "--nodes=3", "--sizes=4KiB,1MiB", "--strategy", strategies).rows
    times = {(row["strategy"], row["size_bytes"]): row["time_s"] for row in rows}
    assert times["both", "4096"] == times["tree", "4096"] != times["ring", "4096"]
    assert times["both", "1048576"] == times["ring", "1048576"]


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in shipped() if name != "search"])
def test_the_formulas_give_what_a_larger_schedule_has(name):
    strategy = Strategy(shipped()[name])
    # These two are slow to build, so one collective stands for the others.
    only = {"bidirectional_ring": ["all_gather"], "hierarchical": ["all_reduce"]}
    for operation in only.get(name) or strategy.functions().keys() - {"all_to_all_v"}:
        steps = Steps(strategy, operation, strategy.arguments(operation, {}), per_node=2)
        derived = np.ravel(steps.demand(64))
        assert not steps.is_built(64), operation  # which it would be if the formulas missed
        assert derived == pytest.approx(steps._totals(64), abs=1e-6), operation


@pytest.mark.skipif(not scaling.PUBLIC.is_dir(), reason="the public tables are not beside this")
@pytest.mark.parametrize(
    ("cluster", "error", "held"), [("alps", 0.128, 0.693), ("marenostrum", 0.106, 0.833)]
)
def test_two_real_clusters_have_the_published_errors(cluster, error, held):
    rows = scaling.outcomes(scaling.PUBLIC / f"{cluster}.csv")
    assert rows["error"].median() == pytest.approx(rows["rule_error"].median())
    assert (rows["error"].median(), rows["held"].mean()) == pytest.approx((error, held), abs=0.001)
