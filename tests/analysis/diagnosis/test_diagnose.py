import json
import random
import re
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runner
from runner.analysis.overview import diagnosis_of
from runner.report import diagnosis_page
from runner.results.saved import Saved, from_rows
from tests.helpers import simulated
from tests.helpers.support import made_up, save


def diagnose(saved):
    return diagnosis_of(saved).diagnosis


@pytest.fixture
def diagnosed(call, tmp_path):
    def command(rows, samples=()):
        result = call("diagnose", save(tmp_path / "out", rows, samples), "--json")
        return result.code, json.loads(result.out)

    return command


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


def matrix(slowness, gpus):
    return [
        made_up(
            seconds=slowness(a, b),
            operation="device_to_device",
            strategy=None,
            variant="alone",
            src=str(a),
            dst=str(b),
        )
        for a, b in permutations(range(gpus), 2)
    ]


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


def found_in(nodes, **options):
    return diagnose(simulated.cluster(np.random.default_rng(0), nodes, **options)).as_json()


def ends(findings):
    return {" ".join(finding["ends"]) for finding in findings}


@given(st.integers(8, 40), st.floats(0, 0.6), st.floats(0, 0.03), st.integers(0, 1 << 30))
@settings(max_examples=25)
def test_exactly_the_slow_nodes_are_named_even_as_a_majority(count, part, noise, seed):
    seeded = np.random.default_rng(seed)
    shares, bad = np.ones(count), seeded.choice(count, int(part * count), replace=False)
    shares[bad] = seeded.uniform(0.2, 0.7, len(bad))
    found = diagnose(simulated.cluster(seeded, shares, noise)).as_json()
    assert set(found["slow"]) == {f"n{node}" for node in bad}
    assert found["slow_links"] == found["groups"] == found["undecided"] == found["not_run"] == []


def warnings_of(found):
    return [each for each in found["findings"] if each["level"] == "warning"]


@pytest.mark.parametrize(
    "shares, slow",
    [([1, 1, 2, 1], []), ([1, 1, 2], []), ([0.5, 0.25, 1], ["n1"]), ([1, 1, 2] + [1] * 13, [])],
)
def test_one_lucky_reading_is_a_warning_and_no_baseline(shares, slow):
    found = found_in([1] * len(shares), pairs=[], alone=[shares], noise=0.01)
    (warning,) = warnings_of(found)
    assert (found["slow"], warning["code"], warning["nodes"]) == (slow, "much_faster", ["n2"])
    assert warning["advice"].startswith("Measure again")
    assert warning["measured"] / warning["expected"] == pytest.approx(2, rel=0.05)


FOURTEEN_SLOW = [1, 1] + [0.25] * 14


@pytest.mark.parametrize("pairs", [None, []])
def test_two_nodes_that_agree_are_a_baseline(pairs):
    saved = simulated.cluster(
        np.random.default_rng(0), FOURTEEN_SLOW, 0.01, pairs, alone=[FOURTEEN_SLOW]
    )
    result = diagnose(saved)
    found = result.as_json()
    assert set(found["slow"]) == {f"n{node}" for node in range(2, 16)}
    assert warnings_of(found) == found["slow_links"] == []
    baselines = [rate for _, rate in result.baselines] + [each.baseline for each in result.matrices]
    assert baselines == pytest.approx([200] * len(baselines), rel=0.03)


def test_one_fast_pair_without_other_evidence_is_a_warning():
    found = found_in(FOURTEEN_SLOW, alone=[[1] * 16])
    (warning,) = warnings_of(found)
    assert (found["slow"], found["slow_links"], warning["nodes"]) == ([], [], ["n0", "n1"])


@pytest.mark.long
def test_a_wide_scatter_is_no_finding_and_hides_no_slow_node():
    seeded = np.random.default_rng(0)
    for _ in range(8):
        saved = simulated.cluster(seeded, [1] * 8, 0.08, alone=np.ones((5, 8)))
        assert not diagnose(saved).has_fault
    assert set(found_in([0.6] * 20 + [1] * 44, noise=0.08)["slow"]) == {f"n{n}" for n in range(20)}


def test_a_node_that_is_low_within_the_scatter_gets_a_note():
    shares = [1.1, 1.05, 1, 1, 0.95, 0.9, 0.85, 0.77]
    found = found_in([1] * 8, pairs=[], alone=[shares], noise=0)
    (note,) = found["findings"]
    assert note["code"] == "within_scatter" and note["text"].endswith(": n7.")


def test_every_heat_map_marks_the_pairs_that_failed_in_any_test():
    rows = list(cluster(lambda a, b: None if b == 4 else 1, nodes=5))  # n4 has only failed rows
    rows.append(made_up(None, status="error", operation="broadcast", hosts=2, host_names="n0 n1"))
    matrices = diagnose(Saved(from_rows(rows), {})).matrices
    failed = {("n0", "n1"), *((f"n{node}", "n4") for node in range(4))}
    assert [(each.failed, each.ends[-1]) for each in matrices] == [(failed, "n4")] * 2


def test_a_split_names_a_node_only_if_it_lies_within_that_node():
    seeded = np.random.default_rng(0)
    is_first = np.arange(8) < 5
    rates = np.where(is_first[:, None] == is_first, 1, 0.5)
    (of_gpus,) = diagnose(simulated.machine(seeded, rates)).findings()
    (of_nodes,) = diagnose(simulated.cluster(seeded, [1] * 8, links=rates)).findings()
    assert (of_gpus.code, of_gpus.nodes) == ("split", ("box",))
    assert (of_nodes.code, of_nodes.nodes) == ("split", ())


def test_bridges_are_no_mesh_where_the_other_pairs_never_ran():
    rated = np.full((8, 8), np.nan)
    for first, share in ((0, 1), (2, 1), (4, 1), (6, 0.125)):
        rated[first, first + 1] = rated[first + 1, first] = share
    assert not diagnose(simulated.machine(np.random.default_rng(0), rated, rated=rated)).has_fault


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


@pytest.mark.parametrize("shares", [[1, 1, 0.85, 0.69], [1, 0.85, 0.69]])
def test_a_middle_tier_does_not_pull_the_baseline_down(shares):
    slow = {f"n{node}" for node, share in enumerate(shares * 8) if share < 0.7}
    assert set(found_in(shares * 8, noise=0.02)["slow"]) == slow
    alone = [made_up(seconds=1 / share, host_names=f"n{n}") for n, share in enumerate(shares * 8)]
    assert set(runner.diagnose(pd.DataFrame(alone))["slow"]) == slow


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


def test_text_json_and_heat_map_share_one_baseline():
    saved = simulated.cluster(np.random.default_rng(0), [0.5] * 5 + [1] * 3, noise=0)
    found = diagnosis_of(saved)
    drawn = next(diagnosis_page.drawings(found)).figure.axes[0].images[0].get_array()
    assert (drawn[0, 7], drawn[6, 7]) == pytest.approx((0.5, 1))
    assert found.diagnosis.as_json()["evidence"][0]["share"] == 0.5
    _, first = found.summary.leading()[0]
    assert "100 GB/s, 50% of 200 GB/s (all_reduce, 16 ranks" in first


def test_single_node_runs_are_held_against_each_other(tmp_path):
    for node, seconds in enumerate([1, 2, 1.02, 2, 2, 0.99, 2]):
        rows = [made_up(size << 28, size * seconds) for size in (1, 4)[: 1 + (node != 1)]]
        save(tmp_path / str(node), rows, host=f"n{node}")
    found = runner.diagnose(tmp_path)
    assert (set(found["slow"]), found["compared"]) == ({"n1", "n3", "n4", "n6"}, 7)


def bridged(a, b):
    return a // 2 == b // 2


def cube(a, b):
    return (a ^ b).bit_count() == 1


@pytest.mark.parametrize(
    "rated, slowness, slow, links",
    [
        (lambda a, b: 450 if cube(a, b) else 64, lambda a, b: 1, [], set()),
        (
            lambda a, b: 450 if cube(a, b) else 64,
            lambda a, b: 1 + (a + b == 1),
            [],
            {"GPU 0 GPU 1"},
        ),
        (lambda a, b: 450 if bridged(a, b) and a < 4 else 64, lambda a, b: 1, [], set()),
        (lambda a, b: 300 if a == 5 else 450, lambda a, b: 1, ["GPU 5"], set()),  # lost NVLinks
    ],
)
def test_each_kind_of_link_has_its_own_baseline(rated, slowness, slow, links):
    rows = matrix(lambda a, b: slowness(a, b) / rated(a, b), 8)
    rows = [row | {"link_gb_s": rated(int(row["src"]), int(row["dst"]))} for row in rows]
    found = runner.diagnose(pd.DataFrame(rows))
    assert (found["slow"], ends(found["slow_links"]), found["groups"]) == (slow, links, [])


@pytest.mark.parametrize(
    "slowness, gpus, slow, links",
    [
        (lambda a, b: 2 if a == 2 else 1, 8, ["GPU 2"], 0),
        (lambda a, b: 2 if 1 in (a, b) else 1, 3, ["GPU 1"], 0),
        (lambda a, b: 2 if (a, b) == (3, 0) else 1, 4, [], 1),
        (lambda a, b: 1 if a // 2 == b // 2 else 8, 8, [], 0),  # bridged pairs are a design
        (lambda a, b: 1 if a // 4 == b // 4 else 2, 8, [], 0),  # and so are two sockets
        (lambda a, b: 1 if cube(a, b) else 4, 8, [], 0),
        (lambda a, b: 1 if bridged(a, b) and a < 6 else 8, 8, [], 1),
        (lambda a, b: 1 + (a > 1) if bridged(a, b) else 8, 4, [], 1),
        (lambda a, b: 1 if bridged(a, b) and a < 4 else 8, 8, [], 0),
        (lambda a, b: 1 + (a > 5) if bridged(a, b) else 8, 8, [], 1),
        (lambda a, b: 1 if bridged(a, b) else 8 + 8 * (2 in (a, b)), 8, ["GPU 2"], 0),
        (lambda a, b: 4 if 2 in (a, b) else 1 if a // 4 == b // 4 else 2, 8, ["GPU 2"], 0),
        (lambda a, b: 2 if 2 in (a, b) else 1 if a // 4 == b // 4 else 2, 8, ["GPU 2"], 0),
    ],
)
def test_pair_matrices(diagnosed, slowness, gpus, slow, links):
    code, found = diagnosed(matrix(slowness, gpus))
    assert (code, found["slow"], len(found["slow_links"])) == (
        int(bool(slow or links)),
        slow,
        links,
    )


def test_a_slow_host_link(diagnosed):
    rows = [
        made_up(
            seconds=2 if gpu == 5 else 1,
            operation="host_to_device",
            variant="alone",
            src="host",
            dst=str(gpu),
        )
        for gpu in range(8)
    ]
    assert diagnosed(rows)[1]["slow"] == ["GPU 5"]


@pytest.mark.parametrize("times, slow", [([0.05, 0.05, 0.002, 0.05], ["rank 2"]), ([0.05] * 4, [])])
def test_the_rank_that_never_waits_is_the_late_one(diagnosed, times, slow):
    samples = [
        {"point": "p", "rank": rank, "sample": n, "time_s": time, "in_call_s": time}
        for rank, time in enumerate(times)
        for n in range(9)
    ]
    assert (
        diagnosed([made_up(seconds=0.05, ranks=4, executor="distributed", point="p")], samples)[1][
            "slow"
        ]
        == slow
    )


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


def test_a_retest_replaces_only_the_repeat_that_it_follows():
    rows = [
        made_up(1 << 30, 0.01, host_names=f"n{node}", repeat=repeat)
        for repeat in range(9)
        for node in range(4)
    ]
    rows[0] = made_up(1 << 30, 0.02, host_names="n0", repeat=0)
    assert runner.diagnose(pd.DataFrame([*rows, rows[0] | {"alone": True}]))["slow"] == []


def test_a_lone_nodes_blip_is_cleared_by_its_retest():
    copy = {"operation": "host_to_device", "strategy": None, "variant": "alone", "src": "host"}
    rows = [made_up(seconds=1 + (gpu == 2), dst=str(gpu), **copy) for gpu in range(8)]
    again = made_up(seconds=1, dst="2", alone=True, **copy)
    assert runner.diagnose(pd.DataFrame([*rows, again]))["slow"] == []
