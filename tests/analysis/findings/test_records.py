"""Findings as scripts read them, and that the terminal and the pages show the same ones."""

import html
import json
from itertools import combinations

import pandas as pd
import pytest

import runner
from tests.helpers.support import made_up, save

KEYS = {
    *("code", "level", "text", "nodes", "ranks"),
    *("measured", "expected", "unit", "since", "advice"),
}
AT_LEAST_100 = [{"min": {"busbw_gb_s": 100}}]
DISJOINT = ("n0 n1", "n2 n3", "n4 n5", "n6 n7")


def pairs(slow, count=5):
    """All pairs of some nodes. A healthy pair runs at 188 GB/s, and a slow one at a quarter."""
    return [
        made_up(1 << 30, 0.04 if slow(a, b) else 0.01, hosts=2, host_names=f"n{a} n{b}")
        for a, b in combinations(range(count), 2)
    ]


def facts(finding, *keys):
    assert finding.keys() == KEYS
    return tuple(finding[key] for key in ("code", "level", *keys))


def test_a_diagnosis_lists_its_findings_with_their_numbers(call, tmp_path):
    rows = pairs(lambda a, b: 1 in (a, b) or (a, b) == (3, 4), count=7)
    rows.append(made_up(status="error", reason="n5: no memory", hosts=3, host_names="n4 n5 n6"))
    folder = save(tmp_path / "out", rows)
    printed = call("diagnose", folder)
    found = runner.diagnose(folder)["findings"]
    assert [facts(each, "nodes", "measured", "expected", "unit") for each in found] == [
        ("slow_node", "fault", ["n1"], 46.98, 187.9, "GB/s"),
        ("slow_link", "fault", ["n3", "n4"], 46.98, 187.9, "GB/s"),
        ("failed_run", "fault", ["n5"], None, None, None),
    ]
    page = html.unescape((folder / "diagnosis.html").read_text())
    assert all(each["text"] in printed.out and each["text"] in page for each in found)


def test_a_slow_gpu_has_its_node_and_its_rank(tmp_path):
    copy = {"operation": "host_to_device", "strategy": None, "variant": "alone", "src": "host"}
    rows = [made_up(seconds=3 if gpu == 2 else 1, dst=str(gpu), **copy) for gpu in range(4)]
    (finding,) = runner.diagnose(save(tmp_path, rows, host="box"))["findings"]
    assert facts(finding, "nodes", "ranks") == ("slow_gpu", "fault", ["box"], [2])


def test_an_undecided_pair_says_what_to_run():
    rows = [row for row in pairs(lambda a, b: a == 0, 8) if row["host_names"] in DISJOINT]
    link, never_ran = runner.diagnose(pd.DataFrame(rows))["findings"]
    assert facts(link, "advice") == ("slow_link", "fault", "Run n0 with n2 and n1 with n2.")
    assert facts(never_ran) == ("pairs_not_run", "note")


def test_a_check_lists_its_findings_as_the_terminal_does(call, write, tmp_path):
    began = "2026-03-04T05:06:07+00:00"
    rows = [
        made_up(1 << 30, 0.04, host_names="a", throttling="hw_thermal", temperature_c=91),
        made_up(1 << 30, status="timeout", host_names="b", started_at=began),
    ]
    arguments = save(tmp_path / "out", rows, finished=False), "--expect", "rules.yaml"
    write("rules.yaml", json.dumps(AT_LEAST_100))
    found = json.loads(call("check", *arguments, "--json").out)["findings"]
    assert [facts(each, "nodes", "measured", "expected", "unit", "since") for each in found] == [
        ("missed_limit", "fault", ["a"], pytest.approx(46.98, 1e-3), 100, "GB/s", None),
        ("failed_run", "fault", ["b"], None, None, None, began),
        ("unfinished_run", "fault", [], None, None, None, None),
        ("throttled", "warning", ["a"], 91, None, "°C", None),
    ]
    printed = call("check", *arguments).out
    assert all(each["text"] in printed for each in found)


def failed(host_names, reason="it hung"):
    return made_up(64, status="error", reason=reason, host_names=host_names)


@pytest.mark.parametrize(
    "rows, drain",
    [
        (pairs(lambda a, b: False), []),
        (pairs(lambda a, b: 3 in (a, b)), ["n3"]),
        (pairs(lambda a, b: 3 in (a, b) or 1 in (a, b)), ["n1", "n3"]),
        (pairs(lambda a, b: (a, b) == (1, 2)), []),
        ([made_up(1 << 30, 0.04, host_names="n0 n1 n2")], []),
        ([*pairs(lambda a, b: (a, b) == (1, 2)), failed("n2")], ["n2"]),
        ([*pairs(lambda a, b: False), failed("n0 n4"), failed("n1 n4")], ["n4"]),
        ([*pairs(lambda a, b: False), failed("n0 n1 n2")], []),
        ([*pairs(lambda a, b: False), failed("n0 n1 n2", "lost node n1")], ["n1"]),
    ],
)
def test_drain_names_the_nodes_at_fault_and_not_their_partners(rows, drain):
    assert runner.check(pd.DataFrame(rows), AT_LEAST_100)["drain"] == drain
