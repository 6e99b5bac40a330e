import numpy as np
import pytest

import runner
from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.matching import compare
from tests.helpers import simulated_runs as simulated
from tests.helpers.simulated_runs import regressed, steady, with_slow_runs
from tests.helpers.support import column, read_rows


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("sizes", [slice(8), slice(5, 8), slice(7, 8)])
@pytest.mark.parametrize("slow, count", [(4, 10), (7, 10), (2, 3)])
def test_erratic_runs_fail_only_where_they_are_new(random, slow, count, sizes):
    erratic, as_erratic = (
        with_slow_runs(random, steady(random, count, 8), slow, 5, sizes) for _ in range(2)
    )
    assert regressed(steady(random, count, 8), erratic)
    assert not regressed(as_erratic, erratic)
    assert not regressed(erratic, steady(random, count, 8))


@pytest.mark.parametrize(
    "in_base, in_new, fails",
    [
        ([], [5], False),
        ([], [2, 4, 8, 16], True),
        ([5], [5] * 7, True),
        ([5] * 3, [5] * 4, False),
        ([5] * 4, [5] * 10, True),
        ([2] * 4, [20] * 4, True),
    ],
)
def test_new_fails_if_its_slow_runs_are_more_or_slower(random, in_base, in_new, fails):
    base, new = (
        with_slow_runs(random, steady(random, 10, 8), len(factors), factors)
        for factors in (in_base, in_new)
    )
    assert regressed(base, new) == fails


@pytest.mark.parametrize(
    "factor, on_cpu, fails",
    [(2, False, False), (4, False, True), (5, True, False), (20, True, True)],
)
def test_one_size_of_one_run_fails_if_it_is_far_slower(random, factor, on_cpu, fails):
    base, new = steady(random, 1, 8), steady(random, 1, 8).times([1] * 7 + [factor])
    if on_cpu:
        base, new = (simulated.on_a_drifting_host(random, side, 0, 0) for side in (base, new))
    assert regressed(base, new) == fails
    assert compare(base.saved(), new.saved(), Criteria()).regressed == fails


def test_slow_runs_within_the_threshold_or_due_to_the_host_pass(random):
    base, new = steady(random, 3, 8), with_slow_runs(random, steady(random, 3, 8, 0), 2, 5)
    assert not compare(base.saved(), new.saved(), Criteria(threshold=5)).regressed
    assert not regressed(*(simulated.Side(side.factors, side.factors) for side in (base, new)))


def test_the_command_its_files_and_the_api_agree_on_an_erratic_new(random, call, tmp_path):
    base = steady(random, 10, 3, noise=0.01)
    new = with_slow_runs(random, steady(random, 10, 3, noise=0.01), 4, 5, slice(1, 3))
    for name, side in (("base", base), ("new", new)):
        side.saved().table.to_csv(tmp_path / f"{name}.csv", index=False)
    result = call("compare", "base.csv", "new.csv", "--out", "out")
    verdicts = column(read_rows(result.folder, "comparison.csv"), "verdict")
    assert (result.code, verdicts) == (1, ["same", "erratic", "erratic"])
    page = (result.folder / "comparison.html").read_text()
    assert "NEW has become erratic at 2 points" in page and "No regression" not in page
    assert "figures/erratic.png" in page
    table = runner.compare(base.saved().table, new.saved().table)
    assert table.attrs["regressed"] and list(table["verdict"]) == verdicts
