import random

import pytest

from tests.support import SAMPLES, column, made_up, read_rows, save

SIZES = [1 << power for power in (10, 14, 18, 22, 26)]


def run_of(factors=(1,) * 5, **columns):
    return [
        made_up(size, (1e-3 + size / 1e11) * factor, **columns)
        for size, factor in zip(SIZES, factors, strict=True)
    ]


@pytest.fixture
def compared(call, tmp_path):
    def compare(base, new, *more):
        for side, runs in (("base", base), ("new", new)):
            for number, rows in enumerate(runs):
                save(
                    tmp_path / side / str(number),
                    rows,
                    versions={"nccl": side, "torch": "2"},
                    started=side,
                )
        result = call("compare", "base", "new", "--out", "out", *more)
        return result, column(read_rows(result.folder, "comparison.csv"), "verdict")

    return compare


def test_each_verdict(compared):
    new = run_of([1.3, 0.7, 1.02, 1.3, 1])
    new[3] = made_up(SIZES[3], new[3]["time_s"], spread=0.6)
    result, verdicts = compared([run_of()], [new])
    assert (result.code, verdicts) == (1, ["slower", "faster", "same", "inconclusive", "same"])
    assert (
        "versions.nccl: base -> new" in result.out
        and "started" not in result.out
        and "torch" not in result.out
    )
    assert (result.folder / "figures" / "ratio.png").exists()


@pytest.mark.parametrize("threshold, code", [("40%", 0), ("0.4", 0), ("5", 1)])
def test_threshold(compared, threshold, code):
    assert compared([run_of()], [run_of([1.3] * 5)], "--threshold", threshold)[0].code == code


@pytest.mark.parametrize("slowdown, code", [(1, 0), (1.3, 1)])
def test_several_noisy_runs_a_side(compared, slowdown, code):
    noise = random.Random(1)

    def runs(factor):
        return [
            run_of([factor * noise.choice([1, 1.03, 1.06, 1.5]) for _ in SIZES]) for _ in range(3)
        ]

    assert compared(runs(1), runs(slowdown))[0].code == code


@pytest.mark.parametrize(
    "factors, control, code",
    [
        ([1.3] * 5, 1, 1),
        ([1.6] * 5, 1.6, 0),
        ([1.8, 1.02, 0.97, 1, 1.04], 1, 0),
        ([5, 1.02, 0.97, 1, 1.04], 1, 1),
    ],
)
def test_on_the_cpu_a_slow_host_or_a_lone_burst_is_inconclusive(compared, factors, control, code):
    base, new = (
        run_of(placement="cpu", control_s=1),
        run_of(factors, placement="cpu", control_s=control),
    )
    assert compared([base], [new])[0].code == code


def test_unmatched_and_newly_failing_points(compared):
    new = [run_of()[0], made_up(SIZES[1], status="timeout", reason="rank 3 hung"), made_up(4096)]
    result, verdicts = compared([run_of()[:3]], [new])
    assert (result.code, verdicts) == (1, ["same"])
    for expected in (
        "Newly failing\n  all_reduce, 16 KiB: timeout: rank 3 hung",
        "BASE\n  all_reduce, 256 KiB",
        "NEW\n  all_reduce, 4 KiB",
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
