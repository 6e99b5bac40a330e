import json
import random
import re
from itertools import combinations, permutations

import pytest

from tests.support import made_up, save


@pytest.fixture
def diagnosed(call, tmp_path):
    def diagnose(rows, samples=()):
        result = call("diagnose", save(tmp_path / "out", rows, samples), "--json")
        return result.code, json.loads(result.out)

    return diagnose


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
        (lambda a, b: a < 5 <= b, 10, set(), 25),  # two racks and a bad spine
        (lambda a, b: (a, b) in ((0, 1), (1, 2), (5, 6)), 10, set(), 3),
        (lambda a, b: (a, b) != (0, 1), 10, set(), 0),  # one lucky pair
    ],
)
def test_clusters_where_the_median_or_a_majority_misleads(diagnosed, slow_pair, nodes, slow, links):
    _, found = diagnosed(cluster(lambda a, b: 2.5 if slow_pair(a, b) else 1, nodes))
    assert (set(found["slow"]), len(found["slow_links"])) == (slow, links)


@pytest.mark.parametrize(
    "slowness, gpus, slow, links",
    [
        (lambda a, b: 2 if a == 2 else 1, 8, ["GPU 2"], 0),
        (lambda a, b: 2 if 1 in (a, b) else 1, 3, ["GPU 1"], 0),
        (lambda a, b: 2 if (a, b) == (3, 0) else 1, 4, [], 1),
        (lambda a, b: 1 if a // 2 == b // 2 else 8, 8, [], 0),  # bridged pairs are a design
        (lambda a, b: 1 if a // 4 == b // 4 else 2, 8, [], 0),  # and so are two sockets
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
