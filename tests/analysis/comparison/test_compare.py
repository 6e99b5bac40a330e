import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import runner
from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.matching import compare
from runner.results.saved import NODES, from_table, load
from tests.helpers.simulated_runs import runs
from tests.helpers.support import SAMPLES, column, made_up, read_rows, save

SIZES = [1 << power for power in (10, 14, 18, 22, 26)]


def run_of(factors=(1,) * 5, **columns):
    return [
        made_up(size, (1e-3 + size / 1e11) * factor, **columns)
        for size, factor in zip(SIZES, factors, strict=True)
    ]


@pytest.fixture
def compared(call, tmp_path):
    def compare(base, new, *more):
        for side, saved in (("base", base), ("new", new)):
            for number, rows in enumerate(saved):
                save(
                    tmp_path / side / str(number),
                    rows,
                    versions={"nccl": side, "torch": "2"},
                    started=side,
                )
        result = call("compare", "base", "new", "--out", "out", *more)
        return result, column(read_rows(result.folder, "comparison.csv"), "verdict")

    return compare


@pytest.mark.figure_files
def test_each_verdict(compared):
    factors = [1.3, 0.7, 1.02, 1.3, 1]
    new = [run_of(np.multiply(factors, [1, 1, 1, wobble, 1])) for wobble in (0.7, 1, 1.4)]
    result, verdicts = compared([run_of()] * 3, new)
    assert (result.code, verdicts) == (1, ["slower", "faster", "same", "inconclusive", "same"])
    rows = read_rows(result.folder, "comparison.csv")
    assert rows[3]["reason"] == "beyond the threshold, but within the noise"
    assert all(float(r["ratio_low"]) < float(r["ratio"]) < float(r["ratio_high"]) for r in rows)
    assert (
        "versions.nccl: base -> new" in result.out
        and "started" not in result.out
        and "torch" not in result.out
    )
    assert (result.folder / "figures" / "ratio.png").exists()


@pytest.mark.parametrize("threshold, code", [("40%", 0), ("0.4", 0), ("5", 1), ("1%", 1)])
def test_threshold(compared, threshold, code):
    assert compared([run_of()], [run_of([1.3] * 5)], "--threshold", threshold)[0].code == code


@pytest.mark.parametrize(
    "typed, advice", [("0.99", "0.99% or 99%"), ("1.0", "1% or 100%"), ("1.5", "1.5% or 150%")]
)
def test_an_ambiguous_share_is_refused(typed, advice):
    with pytest.raises(
        runner.UsageError, match=f"--threshold {typed} is ambiguous: write {advice}"
    ):
        Criteria.parse(typed, None, strict=False)


@pytest.mark.parametrize("slowdown, code", [(1, 0), (1.3, 1)])
def test_several_noisy_runs_a_side(compared, slowdown, code):
    noise = random.Random(1)

    def runs(factor):
        return [
            run_of([factor * noise.choice([1, 1.03, 1.06, 1.5]) for _ in SIZES]) for _ in range(3)
        ]

    assert compared(runs(1), runs(slowdown))[0].code == code


def judged(base, new, **rules):
    return compare(base, new, Criteria(**rules))


def table(*runs, **columns):
    rows = [row | {"repeat": n} for n, run in enumerate(runs) for row in run_of(run, **columns)]
    return from_table(pd.DataFrame(rows))


@pytest.mark.parametrize(
    "factors, control, slower",
    [
        ([1.3] * 5, 1, 5),
        ([1.6] * 5, 1.6, 0),
        ([5, 1.02, 0.97, 1, 1.04], 1, 0),
        ([1, 1.02, 0.97, 3, 3], 1, 2),
        ([3, 1.02, 3, 1, 3], 1, 3),
        ([3, 3, 1, 1.02, 5], 1, 3),
        ([1, 1.3, 1.7, 2.2, 3], 1, 4),
    ],
)
def test_one_run_a_side_needs_several_sizes_and_a_steady_host(factors, control, slower):
    base = table([1] * 5, placement="cpu", control_s=1)
    points = judged(base, table(factors, placement="cpu", control_s=control)).points
    assert (points["verdict"] == "slower").sum() == slower
    assert "same" not in set(points["verdict"][points["ratio"] > 1.1])
    assert (points["ratio_high"] / points["ratio_low"] > 1.2).all()


@pytest.mark.parametrize("count", [1, 3])
def test_stated_noise_widens_or_narrows_the_interval(compared, count):
    sides = [run_of()] * count, [run_of([1.07] * 5)] * count, "--threshold=5%"
    assert [compared(*sides, f"--noise={noise}")[0].code for noise in ("0.5%", "5%")] == [1, 0]


def test_with_few_alike_runs_the_interval_is_students():
    base, new = (runs(np.random.default_rng(seed), 4, [1]) for seed in (0, 1))
    test = stats.ttest_ind(*(np.log(side.table["time_s"]) for side in (new, base)))
    point = judged(base, new).points.iloc[0]
    assert np.log([point["ratio_low"], point["ratio_high"]]) == pytest.approx(
        test.confidence_interval(0.99)
    )


@pytest.mark.parametrize("slow, verdict", [(1, "inconclusive"), (4, "erratic"), (9, "slower")])
def test_runs_in_two_groups_are_erratic(slow, verdict):
    steady, erratic = table(*[[1] * 5] * 10), table(*[[5] * 5] * slow, *[[1] * 5] * (10 - slow))
    points = judged(steady, erratic).points
    assert set(points["verdict"]) == {verdict}
    assert (
        points["reason"].str.endswith(f"NEW is erratic: {slow} of 10 runs at 5.00× the time").all()
    )
    assert judged(erratic, steady).points["reason"].str.contains("BASE is erratic").all()


@pytest.mark.parametrize("factors", [[2, 10], [2, 4, 8], [2] * 6 + [10] * 4])
def test_a_side_that_is_slow_in_every_run_cannot_hide_behind_its_scatter(factors):
    steady, slow = table(*[[1] * 5] * len(factors)), table(*([1, 1, 1, f, f] for f in factors))
    assert list(judged(steady, slow).points["verdict"]) == ["same"] * 3 + ["slower"] * 2
    assert list(judged(slow, steady).points["verdict"]) == ["same"] * 3 + ["faster"] * 2


def test_one_run_that_is_slow_at_several_sizes_is_erratic_and_hides_nothing():
    steady = table(*[[1] * 5] * 3)
    points = judged(steady, table([1, 1, 1, 9, 9], [1] * 5, [1] * 5)).points
    assert list(points["reason"].str.contains("NEW is erratic")) == [False] * 3 + [True] * 2
    cold = table([3, 3, 6, 3, 3], *[[1, 1, 2, 1, 1]] * 2)
    assert list(judged(steady, cold).points["verdict"] == "slower") == [0, 0, 1, 0, 0]


@pytest.mark.parametrize("seconds", [0, -1, np.nan, np.inf])
def test_a_table_with_an_impossible_time_is_refused(seconds):
    rows = pd.DataFrame(run_of())
    with pytest.raises(runner.UsageError, match="is not a time"):
        runner.compare(rows, rows.assign(time_s=seconds))


def test_one_run_a_side_counts_a_size_that_is_slower_on_most_curves():
    base, new = (
        pd.DataFrame(
            [row for ranks in (2, 4, 8) for row in run_of([1, 1, 1, 1, last], ranks=ranks)]
        )
        for last in (1, 1.5)
    )
    assert list(runner.compare(base, new)["verdict"]) == (["same"] * 4 + ["slower"]) * 3


def test_a_blip_hides_no_regression_and_common_blips_make_none():
    steady = [1, 1, 1, 1, 1]
    base, new = table([1, 1, 5, 1, 1], steady, steady), table(*[[1, 1, 2, 1, 1]] * 3)
    assert list(judged(base, new).points["verdict"]) == ["same", "same", "slower", "same", "same"]
    new = table([2, 1, 2, 1, 2], [1, 1, 2, 1, 1], [1, 1, 2, 2, 1])
    assert not judged(table(steady, steady, steady), new).regressed


@pytest.mark.long
@pytest.mark.parametrize("count, sizes", [(1, 1), (1, 8), (3, 8)])
def test_noise_alone_rarely_alarms_and_a_slow_size_is_caught(count, sizes):
    seeded, alarms, erratic, caught = np.random.default_rng([count, sizes]), 0, 0, 0
    for _ in range(8):
        base, same = (runs(seeded, count, [1] * sizes) for _ in range(2))
        result = judged(base, same)
        alarms, erratic = alarms + result.regressed, erratic + result.points["erratic"].any()
        caught += judged(base, runs(seeded, count, [1.3] + [1] * (sizes - 1))).regressed
    assert alarms <= 1 and erratic <= 1
    assert caught == 0 if (count, sizes) == (1, 8) else caught >= 6


@pytest.mark.parametrize(
    "before, after, fails",
    [
        ("wrong wrong", "wrong ok", True),
        ("ok ok timeout", "wrong wrong wrong", True),
        ("ok ok timeout", "timeout error timeout", True),
        ("ok timeout", "timeout ok", False),
        ("error", "timeout", False),
        ("ok", "unsupported", True),
    ],
)
def test_which_failures_are_regressions(before, after, fails):
    base, new = (
        pd.DataFrame([made_up(1), *(made_up(2, status=status) for status in side.split())])
        for side in (before, after)
    )
    assert runner.compare(base, new).attrs["regressed"] == fails


@pytest.mark.parametrize(
    "facts, more, said",
    [
        ({"finished": True, "planned_points": 3}, (), None),
        ({"finished": True, "planned_points": 3}, ("--strict",), "2 points missing from NEW"),
        ({"finished": True, "planned_points": 5}, (), "new holds 3 of its 5 planned points"),
        ({"finished": False}, (), "NEW stopped early: new did not reach its end"),
    ],
)
def test_a_shorter_new_fails_if_it_stopped_early_or_on_request(call, tmp_path, facts, more, said):
    save(tmp_path / "base", run_of())
    save(tmp_path / "new", run_of()[:3], **facts)
    result = call("compare", "base", "new", *more)
    assert result.code == bool(said) and (said or "3 same") in result.out


def test_it_names_the_fewest_axes_that_keep_points_apart(compared):
    base = [row for ranks in (2, 4) for row in run_of(ranks=ranks, dtype="float32")]
    new = [row for ranks in (2, 4, 8) for row in run_of(ranks=ranks, dtype="float16")]
    result, _ = compared([base + run_of(root=1)[:1]], [new + run_of(root=1)[:1]])
    assert "differ in dtype: BASE has float32, and NEW has float16" in result.out
    assert "--ignore dtype matches 10 of the unmatched" in result.out
    assert "several values of ranks" in compared([base], [new], "--ignore=dtype,gpus")[0].out


def test_unmatched_and_newly_failing_points(compared):
    new = [run_of()[0], made_up(SIZES[1], status="timeout", reason="rank 3 hung"), made_up(4096)]
    result, verdicts = compared([run_of()[:3]], [new])
    assert (result.code, verdicts) == (1, ["same"])
    for expected in (
        "Newly failing: all_reduce, ring, 16 KiB: timeout: rank 3 hung",
        "BASE: all_reduce, ring, 256 KiB",
        "NEW: all_reduce, ring, 4 KiB",
    ):
        assert expected in result.out


@pytest.mark.parametrize("more, code, count", [((), 1, 0), (("--ignore", "strategy"), 0, 5)])
def test_different_points_match_only_on_request(compared, more, code, count):
    result, verdicts = compared([run_of()], [run_of(strategy="tree")], *more)
    assert (result.code, len(verdicts)) == (code, count)


def test_an_imported_log_stands_beside_a_run(call, tmp_path):
    call("import", SAMPLES / "nccl.log", "--out", "old", "--no-report")
    axes = {"strategy": "library", "executor": "distributed", "backend": "nccl", "dtype": "float32"}
    save(
        tmp_path / "new",
        [made_up(10**6, 40e-6, ranks=4, hosts=2, in_place=True, reduce_op="sum", **axes)],
    )
    result = call("compare", "old", "new", "--out", "out")
    assert [
        (row["ratio"], row["verdict"]) for row in read_rows(result.folder, "comparison.csv")
    ] == [("0.5", "faster")]


def test_ignoring_the_strategy_ignores_its_arguments(compared):
    _, verdicts = compared(
        [run_of()], [run_of(strategy="mine", strategy_params="k=2")], "--ignore", "strategy"
    )
    assert verdicts == ["same"] * 5


@pytest.mark.parametrize("sides", [("log", "run"), ("run", "log")])
def test_nccl_tests_stands_against_direct_calls_where_a_run_has_them(call, tmp_path, sides):
    call("import", SAMPLES / "nccl.log", "--out", "log", "--no-report")
    axes = {"executor": "distributed", "backend": "nccl", "dtype": "float32", "reduce_op": "sum"}
    rows = [
        made_up(10**6, seconds, ranks=4, hosts=2, in_place=True, strategy=name, **axes | more)
        for name, seconds, more in [
            ("nccl", 80e-6, {}),
            ("nccl", 10e-6, {"buffers": "registered"}),
            ("library", 160e-6, {}),
        ]
    ]
    save(tmp_path / "run", rows)
    (row,) = read_rows(call("compare", *sides, "--out", "out").folder, "comparison.csv")
    assert (row["strategy"], row["ratio"]) == ("nccl", "1")


@pytest.mark.parametrize("key, name", [("strategy", "ring"), ("operation", "all_reduce")])
def test_a_users_code_does_not_match_the_shipped_code_that_it_hides(tmp_path, key, name):
    shipped = save(tmp_path / "shipped", run_of(), started="then")
    own, edited = (
        save(tmp_path / digest, run_of(), **{f"{key}_{name}_sha256": digest}) for digest in "ab"
    )
    result = compare(load([shipped]), load([own]), Criteria())
    assert result.regressed and result.points.empty and result.axes_in_the_way() == ([key], 5)
    assert set(result.only_new[key]) == {f"{name} (user's)"}
    assert len(compare(load([shipped]), load([own]), Criteria(), ignore=[key]).points) == 5
    points = compare(load([shipped, own]), load([edited]), Criteria()).points
    assert list(points["base_runs"]) == [1] * 5


def test_a_launchers_sweep_matches_whichever_nodes_its_jobs_got(tmp_path):
    def swept(name, nodes, factors):
        rows = [row | {"measured_on": at} for row, at in zip(run_of(factors), nodes, strict=True)]
        return save(tmp_path / name, rows, host=nodes[0], other_nodes=[{"host": nodes[1]}])

    base, new = swept("base", "abcde", [1] * 5), swept("new", "bcdea", [1, 1, 1, 3, 3])
    result = compare(load([base]), load([new]), Criteria())
    assert len(result.points) == 5 and list(result.regressions[NODES]) == ["e", "a"]
    assert runner.check(base)["drain"] == []


def test_a_name_to_ignore_means_the_tag_if_its_column_is_empty():
    base, new = (from_table(pd.DataFrame(run_of(tag_topology=name))) for name in ("fat", "thin"))
    assert len(compare(base, new, Criteria(), ignore=["topology"]).points) == 5
