import numpy as np
import pandas as pd
import pytest

import runner
from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.findings import findings_of
from runner.analysis.comparison.matching import compare
from runner.analysis.findings.finding import Level
from runner.results.saved import from_table
from tests.helpers.simulated_runs import allocation
from tests.helpers.support import made_up, save

BASE = {"n1": 1, "n2": 1.4, "n3": 1, "n4": 1.02}


def measured(times, seed=0, **how):
    return allocation(np.random.default_rng(seed), times, **how)


def blamed(base, new):
    """The result, and the nodes of each fault."""
    result = compare(from_table(base), from_table(new), Criteria())
    faults = [finding.nodes for finding in findings_of(result) if finding.level == Level.FAULT]
    assert result.regressed == bool(faults)
    return result, faults


@pytest.mark.parametrize("pairs", [False, True])
def test_a_node_that_was_always_slow_is_no_regression_in_another_place(pairs):
    new = {"n2": 1.4, "n3": 1, "n4": 1.02, "n5": 1}
    result, faults = blamed(measured(BASE, pairs=pairs), measured(new, 1, pairs=pairs))
    assert not faults
    (note,) = (finding for finding in findings_of(result) if finding.code == "as_populations")
    assert note.nodes == ("n5",)


def test_a_node_that_slows_down_is_named_though_a_slow_one_had_its_place():
    _, faults = blamed(measured(BASE), measured({"n2": 1.4, "n3": 1.4, "n4": 1.02, "n5": 1}, 1))
    assert faults == [("n3",)]


@pytest.mark.parametrize("factor, fails", [(1, False), (1.15, True)])
def test_a_wholly_other_allocation_is_compared_as_a_population(factor, fails):
    base, new = ({f"{rack}{i}": 1 + i / 100 for i in range(6)} for rack in "ab")
    new = {name: factor * time for name, time in new.items()}
    result, faults = blamed(measured(base), measured(new, 1))
    assert faults == [tuple(new)] * fails
    assert list(result.points["as_population"]) == [True]
    assert result.only_base.empty and result.only_new.empty


@pytest.mark.parametrize("pairs", [False, True])
def test_one_slow_newcomer_is_not_lost_in_the_pool(pairs):
    new = {f"m{i}": 1 for i in range(7)} | {"m7": 2}
    _, faults = blamed(measured(BASE, pairs=pairs), measured(new, 1, pairs=pairs))
    assert faults and all("m7" in nodes for nodes in faults)
    assert min(map(len, faults)) == 1 + pairs


def test_a_run_over_all_nodes_matches_beside_pairs_in_any_order():
    def side(names, seconds):
        rows = [made_up(seconds=seconds, host_names=names, hosts=3)]
        for index, pair in enumerate([names[:3], names[2:]]):
            rows.append(made_up(host_names=pair, hosts=2, group="node_pairs", group_index=index))
        return pd.DataFrame(rows)

    table = runner.compare(side("a b c", 1e-3), side("c b d", 2e-3)).set_index("host_names")
    assert table.loc["b c d", "verdict"] == "slower" and table.loc["b c d", "as_population"]
    assert table.loc["b c", "verdict"] == "same" and not table.loc["b c", "as_population"]


def test_blocks_match_by_their_place_within_their_nodes():
    def side(names):
        blocks = [(name, second) for name in names for second in (0, 1)]
        return pd.DataFrame(
            made_up(seconds=1 + (name == "b" and second), host_names=name, group="block")
            | {"group_index": index}
            for index, (name, second) in enumerate(blocks)
        )

    table = runner.compare(side("ab"), side("bc"))
    assert list(table["ratio"][table["host_names"] == "b"]) == [1, 1]


def test_folders_of_single_nodes_match_by_their_host(tmp_path):
    for side, times in (("base", {"a": 1, "b": 2, "c": 1}), ("new", {"a": 2, "b": 2, "c": 1})):
        for host, seconds in times.items():
            save(tmp_path / side / host, [made_up(seconds=seconds)], host=host)
    table = runner.compare(tmp_path / "base", tmp_path / "new")
    assert list(table["host_names"][table["verdict"] == "slower"]) == ["a"]


@pytest.mark.parametrize("alone, fails", [(1, False), (2, True)])
def test_a_retest_replaces_its_first_measurement(alone, fails):
    first, again = (measured(BASE | {"n3": time}, count=1) for time in (2, alone))
    new = pd.concat([first, again[again["host_names"] == "n3"].assign(alone=True)])
    result, faults = blamed(measured(BASE, count=1), new)
    assert faults == [("n3",)] * fails
    assert len(result.points) == 4 and result.only_new.empty


def test_a_newcomer_fails_unless_all_of_base_failed_so():
    def side(names, failing):
        rows = [made_up(1, host_names=name) for name in names]
        rows += [made_up(2, host_names=n, status="error" if n in failing else "ok") for n in names]
        return pd.DataFrame(rows)

    assert runner.compare(side("ab", ""), side("bc", "c")).attrs["regressed"]
    assert not runner.compare(side("ab", "ab"), side("bc", "bc")).attrs["regressed"]


@pytest.mark.parametrize("names, fails", [(["n1", "n3", "n4", "n5"], False), (["n1", "n5"], True)])
def test_strict_misses_only_nodes_that_none_replaces(names, fails):
    new = measured(dict.fromkeys(names, 1), 1)
    assert runner.compare(measured(BASE), new, strict=True).attrs["regressed"] == fails


def test_each_nodes_copies_match_by_name_and_path():
    def side(times):
        copy = {"operation": "host_to_device", "strategy": None, "src": "host", "group": "node"}
        return pd.DataFrame(
            made_up(seconds=seconds, dst=str(gpu), host_names=name, group_index=index, **copy)
            for index, (name, of_gpus) in enumerate(times.items())
            for gpu, seconds in enumerate(of_gpus)
        )

    base = side({"a": [1, 1], "b": [2, 1], "c": [1, 1]})
    table = runner.compare(base, side({"b": [2, 1], "c": [1, 1], "d": [1, 2]}))
    slower = table[table["verdict"] == "slower"]
    assert list(zip(slower["host_names"], slower["dst"], strict=True)) == [("d", "1")]
