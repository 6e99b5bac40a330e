"""Schedules on counts of nodes that their formulas miss."""

import numpy as np
import pytest

from runner.analysis.prediction.estimate import ScaleRun
from runner.analysis.prediction.links import Links
from runner.analysis.prediction.predictors import FromRuns, FromSteps, ScheduleLaw
from runner.analysis.prediction.schedule_cost import Steps
from runner.analysis.prediction.series import Series
from runner.model import limits
from runner.schedules.strategy import Strategy, shipped

SIZES = 2.0 ** np.arange(10, 31, 4)
LARGEST = SIZES[-1:]
NEVER_RAN = Series("", {}, 8, [])


def steps_of(name, per_node=8):
    return Steps(Strategy(shipped()[name]), "all_reduce", {}, per_node)


def run_at(rate, hosts=2):
    return ScaleRun(hosts, 8 * hosts, SIZES, 1e-5 + SIZES / rate, SIZES)


def test_within_the_limit_on_ranks_the_totals_are_the_schedules_own():
    steps = steps_of("double_tree")
    for hosts, of_a_node, beside in ((9, 47 / 64, 25 / 8), (17, 55 / 64, 29 / 8)):
        demand = steps.demand(hosts)
        assert (demand.of_a_node.nbytes, demand.beside.nbytes) == (of_a_node, beside)
        assert steps.is_exact(hosts) and not steps.other_demands(hosts)


def test_nodes_too_large_for_formulas_are_built():
    assert steps_of("tree", per_node=72).is_exact(3)


def test_exact_formulas_leave_the_interval_as_it_is():
    steps = steps_of("tree")
    assert not steps.is_built(20) and not steps.other_demands(100)


@pytest.mark.parametrize("hosts", [33, 48, 65])
@pytest.mark.parametrize("within, all_at_once", [(4e11, 3e9), (1e10, 5e10)])
def test_beyond_the_limit_the_interval_holds_the_built_schedules_time(
    monkeypatch, hosts, within, all_at_once
):
    links = Links(
        network=NEVER_RAN,
        per_node=8,
        within=run_at(within),
        between=run_at(5e10, hosts),  # so that no doubling of the nodes widens the interval
        all_at_once=run_at(all_at_once),
    )
    derived = FromSteps(NEVER_RAN, steps_of("double_tree"), links)(hosts, LARGEST)
    monkeypatch.setattr(Steps, "is_built", lambda *_: True)
    built = FromSteps(NEVER_RAN, steps_of("double_tree"), links)(hosts, LARGEST)
    assert hosts * 8 > limits.RANKS_IN_A_SCHEDULE and "approximated" in derived.basis
    assert derived.low < built.seconds < derived.high < 2 * built.seconds


def test_a_prediction_from_runs_allows_for_the_misses_too():
    series = Series("", {}, 8, [run_at(1e10, hosts) for hosts in (2, 4)])
    predictor = FromRuns(series, ScheduleLaw(steps_of("double_tree")), drift=0)
    exact, approximated = predictor(17, LARGEST), predictor(33, LARGEST)
    assert "approximated" in approximated.basis and "approximated" not in exact.basis
    below, above = approximated.seconds / approximated.low, approximated.high / approximated.seconds
    assert below > 1.1 * above  # just past a power of two, the last level sends fewer bytes
