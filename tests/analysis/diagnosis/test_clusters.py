"""Slow nodes, links and switches, from runs on pairs of nodes."""

import json
import random
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runner
from runner.analysis.diagnosis import slow_pairs
from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.findings.finding import Level
from runner.results.saved import FOLDER, NODES, Saved, from_rows, numbered
from tests.helpers import simulated
from tests.helpers.diagnosis import diagnose, ends, found_in
from tests.helpers.support import made_up, save


def cluster(slowness, nodes=10):
    noise = random.Random(0)
    for a, b in combinations(range(nodes), 2):
        for operation, seconds in (("sendrecv", 0.02), ("all_to_all", 0.01)):
            common = {
                "operation": operation,
                "hosts": 2,
                "host_names": f"n{a} n{b}",
                "run": f"{a}-{b}",
            }
            if (factor := slowness(a, b)) is None:
                yield made_up(None, status="error", reason="aborted", **common)
            else:
                for scale in (1, 2):
                    yield made_up(
                        scale << 30, scale * seconds * factor * noise.uniform(0.95, 1.05), **common
                    )


@pytest.mark.figure_files
@pytest.mark.long
def test_a_messy_cluster_with_one_bad_node(diagnosed, tmp_path):
    special = {(0, 4): None, (4, 7): None, (4, 9): 1, (1, 2): 2, (6, 8): 3, (2, 5): None}
    code, found = diagnosed(cluster(lambda a, b: special.get((a, b), 4 if 4 in (a, b) else 1)))
    assert (code, found["slow"]) == (1, ["n4"])
    assert [link["ends"] for link in found["slow_links"]] == [["n6", "n8"], ["n1", "n2"]]
    assert {tuple(failure["ends"]) for failure in found["failed"]} == {
        ("n0", "n4"),
        ("n4", "n7"),
        ("n2", "n5"),
    }
    assert (tmp_path / "out" / "figures" / "diagnosis.png").exists()


def test_two_bad_nodes_come_worst_first(diagnosed):
    _, found = diagnosed(
        cluster(lambda a, b: max({1: 1.5, 3: 3}.get(end, 1) for end in (a, b)), nodes=6)
    )
    assert (found["slow"], found["slow_links"]) == (["n3", "n1"], [])


@pytest.mark.parametrize(
    "slow_pair, nodes, slow, links",
    [
        (lambda a, b: b >= 6, 10, {"n6", "n7", "n8", "n9"}, 0),
        (lambda a, b: b >= 2, 4, {"n2", "n3"}, 0),
        (lambda a, b: (a == 0 and b <= 4) or (a, b) == (7, 8), 10, {"n0"}, 1),
        (lambda a, b: (a, b) in ((0, 1), (1, 2), (5, 6)), 10, set(), 3),
        (lambda a, b: (a, b) != (0, 1), 10, set(), 0),  # one lucky pair
    ],
)
def test_clusters_where_the_median_or_a_majority_misleads(diagnosed, slow_pair, nodes, slow, links):
    _, found = diagnosed(cluster(lambda a, b: 2.5 if slow_pair(a, b) else 1, nodes))
    assert (set(found["slow"]), len(found["slow_links"])) == (slow, links)


@given(st.integers(8, 40), st.floats(0, 0.6), st.floats(0, 0.03), st.integers(0, 1 << 30))
@settings(max_examples=25)
def test_exactly_the_slow_nodes_are_named_even_as_a_majority(count, part, noise, seed):
    seeded = np.random.default_rng(seed)
    shares, bad = np.ones(count), seeded.choice(count, int(part * count), replace=False)
    shares[bad] = seeded.uniform(0.2, 0.7, len(bad))
    found = diagnose(simulated.cluster(seeded, shares, noise)).as_json()
    assert set(found["slow"]) == {f"n{node}" for node in bad}
    assert found["slow_links"] == found["groups"] == found["undecided"] == found["not_run"] == []


def test_every_heat_map_marks_the_pairs_that_failed_in_any_test():
    rows = list(cluster(lambda a, b: None if b == 4 else 1, nodes=5))  # n4 has only failed rows
    rows.append(made_up(None, status="error", operation="broadcast", hosts=2, host_names="n0 n1"))
    matrices = diagnose(Saved(from_rows(rows), {})).matrices
    failed = {("n0", "n1"), *((f"n{node}", "n4") for node in range(4))}
    assert [(each.failed, each.ends[-1]) for each in matrices] == [(failed, "n4")] * 2


def test_two_switches_with_a_slow_node_and_slow_links():
    links = np.full((24, 24), 2.0)
    links[:16, 16:], links[0, 1], links[2, 20], links[3, 5] = 0.7, 0.5, 0.3, 0.1
    found = found_in([1, 1, 1, 0.5] + [1] * 20, links=links, noise=0.005)
    (groups,) = found["groups"]
    assert [len(members) for members in groups["members"]] == [15, 8]
    assert groups["between"][0]["gb_s"] == pytest.approx(140, rel=0.02)
    assert (found["slow"], ends(found["slow_links"])) == (["n3"], {"n0 n1", "n2 n20", "n3 n5"})
    (node,) = found["evidence"]
    assert (node["operation"], node["ranks"]) == ("all_reduce", 16)
    assert (node["gb_s"], node["baseline_gb_s"]) == pytest.approx((100, 200), rel=0.02)


def test_a_slow_switch_is_a_group_at_its_own_rate():
    links = np.full((16, 16), 2.0)
    links[:8, 8:] = 0.4
    found = found_in([1] * 8 + [0.7] * 8, links=links, noise=0)
    assert (found["groups"][0]["within_gb_s"], found["groups"][0]["gb_s"]) == ([200, 140], 80)
    assert [node["share"] for node in found["evidence"]] == [0.7] * 8


def test_runs_that_ended_early_are_compared_at_their_last_size_or_listed():
    rows = [
        made_up(
            size,
            (1e-4 + size / 1e11) * (1 + (2 in pair)),
            hosts=2,
            host_names="n{} n{}".format(*pair),
        )
        for pair in combinations(range(8), 2)
        for size in (1 << 10, 1 << 24, 1 << 30)[: 1 if pair == (5, 6) else 3 - (2 in pair)]
    ]
    found = runner.diagnose(pd.DataFrame(rows))
    assert (found["slow"], found["evidence"][0]["share"]) == (["n2"], 0.5)
    assert found["notes"][0].startswith("Not judged") and found["notes"][0].endswith("n5 - n6.")


def test_a_report_of_two_nodes_does_not_lead_with_their_lone_pair():
    rows = [made_up(hosts=2, host_names="n0 n1", strategy=name) for name in ("ring", "tree")]
    rows = numbered(from_rows(rows))
    diagnosis = Diagnosis(compared=1)
    slow_pairs.search_node_pairs(diagnosis, rows.assign(**{NODES: "n0 n1", FOLDER: ""}))
    (remark,) = diagnosis.limits()
    assert remark.level is Level.DETAIL and "three or more pairs" in remark.text


def test_disjoint_pairs_name_no_node_but_the_test_that_would_tell():
    found = found_in([1] * 7 + [0.5] + [1] * 4, pairs=[(n, n + 1) for n in range(0, 12, 2)])
    assert (found["slow"], ends(found["slow_links"])) == ([], {"n6 n7"})
    assert found["undecided"][0]["test"].endswith("run n6 with n0 and n7 with n0")
    assert found["not_run_count"] == len(found["not_run"]) == 66 - 6
    assert ["n6", "n8"] in found["not_run"]


@pytest.mark.parametrize(
    "bad, slow, undecided",
    [
        ([4], {"n4"}, set()),
        ([4, 5, 6], {"n4", "n6"}, {"n5"}),
        ([4, 6], {"n4", "n6"}, {"n5"}),
        ([4, 5, 6, 7, 8], {"n4", "n8"}, {"n5 n6", "n6 n7"}),
    ],
)
def test_in_a_ring_only_nodes_beside_a_healthy_one_are_named(bad, slow, undecided):
    shares = [0.5 if node in bad else 1 for node in range(20)]
    found = found_in(shares, pairs=[(n, (n + 1) % 20) for n in range(20)])
    assert (set(found["slow"]), ends(found["undecided"]), found["groups"]) == (slow, undecided, [])


def test_nothing_to_compare_is_not_a_clean_bill(call, tmp_path):
    assert call("diagnose", save(tmp_path / "out", [made_up()])).code == 2


@pytest.mark.long
def test_the_public_cluster_is_healthy_until_a_node_is_slowed(call, logs, tmp_path):
    call("import", logs / "pairs", "--out", "healthy", "--no-report")
    assert call("diagnose", "healthy").code == 0
    (tmp_path / "logs").mkdir()
    for path in (logs / "pairs").iterdir():
        text = path.read_text()
        if "node-07" in text:
            figures = r"(\d\S*) +(\d+\.\d\d) +(\d+\.\d\d)(?= +(0|N/A))"
            text = re.sub(
                figures,
                lambda m: f"{float(m[1]) * 2:.0f} {float(m[2]) / 2} {float(m[3]) / 2}",
                text,
            )
        (tmp_path / "logs" / path.name).write_text(text)
    call("import", "logs", "--out", "faulty", "--no-report")
    assert json.loads(call("diagnose", "faulty", "--json").out)["slow"] == ["node-07"]
