"""Many dated runs and long soaks: each node's present state, and since when it has held."""

import json
import shutil
from dataclasses import asdict
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import runner
from runner.commands.check import judge_folder
from runner.results import saved
from tests.helpers.machines import machine
from tests.helpers.pages import cells, page_of
from tests.helpers.simulated_nights import nights, soak, when, with_one
from tests.helpers.support import ROOT, made_up, save

LIMIT = [{"min": {"busbw_gb_s": 100}}]


def judged(make, shares, noise=0.01, expect=LIMIT, seed=0):
    return runner.check(make(np.random.default_rng(seed), shares, noise).table, expect)


def faults(verdict, *keys):
    found = [finding for finding in verdict["findings"] if finding["level"] == "fault"]
    return [tuple(finding[key] for key in ("code", *keys)) for finding in found]


@given(st.integers(1, 12), st.integers(3, 27), st.floats(0.3, 0.7), st.integers(0, 1 << 30))
@settings(max_examples=6)
def test_a_node_that_fell_is_named_with_its_night_and_its_share(nodes, start, share, seed):
    shares = with_one([1] * start + [share] * (28 - start), nodes)
    verdict = judged(nights, shares, seed=seed)
    node = "n1" if nodes > 1 else "n0"
    ((code, since, measured, expected),) = faults(verdict, "since", "measured", "expected")
    assert (code, since, verdict["drain"]) == ("slow_node", when(start), [node])
    assert measured / expected == pytest.approx(share, rel=0.06)


def test_a_decline_is_dated_from_its_start_and_not_from_an_earlier_small_step():
    own = [1] * 20 + [0.93] * 30 + list(0.93 * 0.96 ** np.arange(1, 16))
    ((_, since, text),) = faults(judged(nights, with_one(own)), "since", "text")
    assert when(49) <= since <= when(52) and "has declined since" in text


def test_a_node_that_was_never_faster_says_so_and_a_miss_is_dated_too():
    verdict = judged(nights, with_one([0.2] * 9))
    assert faults(verdict, "since") == [("slow_node", when(0)), ("missed_limit", when(0))]
    assert "since it was first measured" in verdict["findings"][0]["text"]


@pytest.mark.parametrize("before, after", [(5, 1), (0, 1), (5, 9)])
def test_a_repaired_node_is_history_and_no_finding(before, after):
    verdict = judged(nights, with_one([1] * before + [0.2] * 6 + [1] * after))
    assert (verdict["verdict"], verdict["drain"], verdict["checked"]) == ("pass", [], 4)
    assert not any("n1" in finding["text"] for finding in verdict["findings"])
    (spell,) = verdict["history"]
    assert (spell["nodes"], spell["first"], spell["last"]) == (
        ["n1"],
        when(before),
        when(before + 5),
    )
    assert spell["share"] == pytest.approx(0.2, abs=0.01)


def test_a_node_that_was_taken_out_stays_at_fault():
    verdict = judged(nights, with_one([1] * 5 + [0.5] + [np.nan] * 4))
    assert faults(verdict, "nodes", "since") == [("slow_node", ["n1"], when(5))]
    assert verdict["findings"][-1]["text"].endswith("by an earlier one: n1 (2026-01-06).")


def test_nodes_that_all_slowed_together_fail_and_none_is_drained():
    verdict = judged(nights, np.tile([1] * 6 + [0.6] * 2, (8, 1)))
    assert (faults(verdict, "since"), verdict["drain"]) == ([("slowed", when(6))], [])


def test_all_but_one_that_slowed_are_drained():
    shares = np.tile([1] * 6 + [0.6] * 2, (8, 1))
    shares[0] = 1
    assert judged(nights, shares)["drain"] == [f"n{number}" for number in range(1, 8)]


@pytest.mark.parametrize(
    "own, since",
    [
        ([1] * 2 + [0.5] * 26, 2),
        ([0.5] * 26 + [1] * 2, 0),  # nobody repairs a node within a run
        ([1] * 23 + [0.5] * 5, 23),
        ([1, 1, 0.5] * 9, 2),
        ([1, 0.7, 1, 0.7, 1], 1),
        ([1] * 27 + [0.5], None),  # one dip
        ([1] * 28, None),
    ],
)
def test_in_a_soak_every_pass_counts(own, since):
    found = faults(judged(soak, with_one(own)), "nodes", "since")
    assert found == ([] if since is None else [("slow_node", ["n1"], when(since, "5min"))])


@pytest.mark.parametrize("make", [nights, soak])
def test_scatter_and_a_lucky_reading_are_no_fault(make):
    shares = np.ones((16, 28))
    shares[3, 20] = 2
    verdict = judged(make, shares, noise=0.08)
    assert (verdict["verdict"], verdict["history"]) == ("pass", [])


def test_dates_that_a_spreadsheet_has_changed_are_read_or_refused():
    table = nights(np.random.default_rng(0), with_one([1] * 5 + [0.5])).table
    times = pd.to_datetime(table["started_at"])
    plain = table.assign(started_at=times.dt.strftime("%Y-%m-%d %H:%M"))
    assert runner.check(plain, LIMIT) == runner.check(table, LIMIT)
    with pytest.raises(runner.UsageError, match="'01/01/2026 02:00' is not a date"):
        runner.check(table.assign(started_at=times.dt.strftime("%m/%d/%Y %H:%M")))


def pairs_on(night, names, share=lambda pair: 1, **columns):
    rows = []
    for pair in combinations(names, 2):
        place = {"hosts": 2, "host_names": " ".join(pair), "started_at": when(night)} | columns
        if share(pair):
            rows.append(made_up(1 << 30, 0.005 / share(pair), **place))
        else:
            rows.append(made_up(1 << 30, status="timeout", **place))
    return rows


def test_a_node_whose_network_fell_is_dated_and_its_partners_are_spared():
    rows = [
        row
        for night in range(8)
        for row in pairs_on(night, "abcde", lambda pair, n=night: 1 - 0.5 * ("c" in pair and n > 4))
    ]
    verdict = runner.check(pd.DataFrame(rows), LIMIT)
    assert faults(verdict, "nodes", "since") == [("slow_node", ["c"], when(5))]


def run_on(folder, night, rows, **config):
    """A result folder as a run leaves it."""
    save(folder, rows, started=when(night), finished=True)
    (folder / "config.yaml").write_text(yaml.safe_dump({"expect": LIMIT} | config))
    return folder


def test_the_same_command_replaces_rows_that_it_no_longer_has(tmp_path):
    """With a GPU missing, the pairs of c had 15 ranks. The next night has other pairs too."""
    broken = pairs_on(0, "abc", lambda pair: "c" not in pair, ranks=15)
    run_on(tmp_path / "0", 0, broken)
    run_on(tmp_path / "1", 1, pairs_on(1, "abd"))
    assert runner.check(tmp_path)["drain"] == ["c"]  # it has not run again
    run_on(tmp_path / "2", 2, pairs_on(2, "bcd"), strategy={"name": "tree"})
    assert runner.check(tmp_path)["drain"] == ["c"]  # that was another command
    run_on(tmp_path / "3", 3, pairs_on(3, "bcd"), tags={"driver": "new"})
    verdict = runner.check(tmp_path)
    assert verdict["verdict"] == "pass"
    assert [(each["nodes"], each["what"]) for each in verdict["history"]] == [
        (["c"], "2 failed rows")
    ]


def test_a_run_on_the_node_alone_does_not_clear_its_network(tmp_path):
    run_on(tmp_path / "0", 0, pairs_on(0, "abc", lambda pair: "c" not in pair))
    run_on(tmp_path / "1", 1, pairs_on(1, "abd"))
    run_on(tmp_path / "2", 2, [made_up(1 << 30, host_names="c", started_at=when(2))])
    assert runner.check(tmp_path)["drain"] == ["c"]


def test_a_run_that_stopped_early_clears_nothing_that_it_did_not_reach(tmp_path):
    run_on(tmp_path / "0", 0, pairs_on(0, "abcd", lambda pair: "c" not in pair))
    alone = [made_up(1 << 30, host_names=node, started_at=when(1)) for node in "abcd"]
    crashed = run_on(tmp_path / "1", 1, alone)
    save(crashed, alone, started=when(1), finished=False)
    run_on(tmp_path / "2", 2, pairs_on(2, "abd"))
    assert runner.check(tmp_path)["drain"] == ["c"]


@pytest.mark.parametrize("share", [0, 0.2])
def test_a_repaired_node_is_cleared_by_a_run_with_two_others(tmp_path, share):
    everyone = made_up(1 << 30, 1, hosts=8, host_names=" ".join("abcdefgh"), started_at=when(0))
    rows = pairs_on(0, "abcdefgh", lambda pair: share if "c" in pair else 1)
    run_on(tmp_path / "0", 0, [*rows, everyone])
    run_on(tmp_path / "1", 1, pairs_on(1, "abc"), cache="warm")  # a later release's key
    assert runner.check(tmp_path)["passed"]


def test_a_whole_job_that_one_node_slowed_is_over_with_its_repair(tmp_path):
    def night(number, names, share):
        whole = {"hosts": len(names), "ranks": 8 * len(names), "host_names": " ".join(names)}
        rows = pairs_on(number, names, lambda pair: share if "c" in pair else 1)
        run_on(tmp_path / str(number), number, [*rows, made_up(1 << 30, 0.005 / share, **whole)])
        return faults(runner.check(tmp_path), "nodes")

    assert [night(number, "abcdefgh", 1) for number in range(3)] == [[], [], []]
    assert night(3, "abcdefgh", 0.5) == [("slow_node", ["c"])]
    assert night(4, "abc", 1) == []


def test_a_slow_link_stays_until_its_ends_have_run_together(tmp_path):
    run_on(tmp_path / "0", 0, pairs_on(0, "abcdef", lambda pair: 0.3 if pair == ("a", "b") else 1))
    run_on(tmp_path / "1", 1, pairs_on(1, "acdef"))
    run_on(tmp_path / "2", 2, pairs_on(2, "bcdef"))
    assert faults(runner.check(tmp_path), "nodes") == [("slow_link", ["a", "b"])]
    run_on(tmp_path / "3", 3, pairs_on(3, "abc"))
    assert runner.check(tmp_path)["passed"]


@pytest.mark.parametrize("after, found", [(0.6, [("slowed",)]), (1.5, [])])
def test_after_an_upgrade_absent_nodes_are_not_held_to_the_others(after, found):
    shares = np.ones((8, 4))
    shares[:5, 3], shares[5:, 3] = after, np.nan
    verdict = judged(nights, shares)
    assert (faults(verdict), verdict["drain"]) == (found, [])


def test_a_rack_that_ran_on_another_day_is_still_held_to_the_others():
    shares = np.full((8, 2), np.nan)
    shares[:4, 0], shares[4:, 1] = 0.5, 1
    assert judged(nights, shares)["drain"] == ["n0", "n1", "n2", "n3"]


@pytest.mark.parametrize("nodes", [1, 4])
def test_a_node_that_flaps_has_its_spells_and_the_date_of_its_last_fall(nodes):
    verdict = judged(nights, with_one([1, 0.5] * 6, nodes))
    assert (faults(verdict, "since"), len(verdict["history"])) == ([("slow_node", when(11))], 5)


@pytest.mark.parametrize("counts", [[[2], [1]], [[1, 2, 2], [1]]], ids=["lost", "never had"])
def test_a_node_that_lacks_a_gpu_does_not_pass_by_itself(tmp_path, counts):
    for night, gpus in enumerate(counts):
        first, *others = [asdict(machine(n, host=f"n{at}")) for at, n in enumerate(gpus)]
        rows = [made_up(1 << 30, host_names=each["host"]) for each in (first, *others)]
        folder = run_on(tmp_path / str(night), night, rows)
        save(folder, rows, started=when(night), other_nodes=others, **first)
    assert faults(runner.check(tmp_path), "nodes", "expected") == [("missed_limit", ["n0"], 2)]


def test_in_one_table_of_many_nights_a_retest_belongs_to_its_night():
    rows = [row for night in range(6) for row in pairs_on(night, "abcd")]
    again = rows[-1] | {"alone": True}
    rows[-1] = pairs_on(5, "cd", lambda pair: 0.1)[0]
    verdict = runner.check(pd.DataFrame([*rows, again]), LIMIT)
    assert (verdict["verdict"], verdict["checked"]) == ("pass", 6)


def test_a_campaign_of_one_pair_a_day_forgets_no_pair(tmp_path):
    for night, pair in enumerate(combinations("abcd", 2)):
        run_on(tmp_path / str(night), night, pairs_on(night, pair, lambda _, n=night: n > 0))
    verdict = runner.check(tmp_path)
    assert (len(verdict["failed"]), verdict["checked"]) == (1, 5)


@pytest.mark.parametrize("minutes, passed", [(10, False), (90, True)])
def test_a_run_right_after_a_failure_is_a_repeat_and_no_repair(tmp_path, minutes, passed):
    night = minutes / 24 / 60
    run_on(tmp_path / "first", 0, pairs_on(0, "abc", lambda pair: "c" not in pair))
    run_on(tmp_path / "second", night, pairs_on(night, "abc"))
    assert runner.check(tmp_path)["passed"] == passed


def test_a_soak_that_was_resumed_days_later_keeps_its_wrong_value(tmp_path):
    rows = [
        made_up(1 << 30, status="wrong", started_at=when(0), repeat=0),
        made_up(1 << 30, started_at=when(3), repeat=1),
    ]
    assert faults(runner.check(run_on(tmp_path, 0, rows))) == [("failed_run",)]


def test_a_run_that_crashed_is_history_once_another_has_run(tmp_path):
    run_on(tmp_path / "0", 0, pairs_on(0, "abc"))
    save(tmp_path / "1", [], started=when(1), finished=False)
    assert faults(runner.check(tmp_path)) == [("unfinished_run",)]
    run_on(tmp_path / "2", 2, pairs_on(2, "abc"))
    assert runner.check(tmp_path)["passed"]


@pytest.fixture(scope="module")
def ten_nights(tmp_path_factory):
    """n1 is slow from the eighth night on, n2 was for two nights, and n3 left after the fifth."""
    shares = np.ones((5, 10))
    shares[1, 7:], shares[2, 3:5], shares[3, 5:] = 0.5, 0.5, np.nan
    folder = tmp_path_factory.mktemp("nights")
    table = nights(np.random.default_rng(0), shares).table.assign(repeat=0)
    for night, (_, rows) in enumerate(table.groupby("started_at")):
        judge_folder(run_on(folder / str(night), night, saved.to_rows(rows), verdict=True))
    return folder


def test_digests_give_the_verdict_of_the_rows_without_reading_them(ten_nights, tmp_path):
    every_row = runner.check(runner.load(ten_nights))
    assert faults(every_row, "nodes", "since") == [("slow_node", ["n1"], when(7))]
    folder = shutil.copytree(ten_nights, tmp_path / "copy")
    unread = folder / "2" / "results.csv"
    unread.write_bytes(b"?" * unread.stat().st_size)
    assert runner.check(folder) == every_row
    unread.write_text("edited\n")
    with pytest.raises(runner.UsageError, match="not a busbench table"):
        runner.check(folder)


def test_a_damaged_digest_is_named_and_its_rows_are_read(ten_nights, tmp_path):
    folder = shutil.copytree(ten_nights, tmp_path / "copy")
    (folder / "3" / "history.json").write_text('{"nodes": 3}')
    with pytest.warns(UserWarning, match="history.json is left out"):
        assert runner.check(folder) == runner.check(ten_nights)


@pytest.mark.parametrize("command, page", [("report", "report"), ("diagnose", "diagnosis")])
def test_the_pages_draw_each_node_against_time(ten_nights, call, command, page):
    result = call(command, ten_nights, "--out", "out")
    html = (result.folder / f"{page}.html").read_text()
    assert "slow since 2026-01-08 02:00 UTC" in result.out
    assert "figures/history.png" in html.partition("<h2>Details")[0]
    assert "<h2>History" in html and "Measured 2026-01-05 02:00 to 2026-01-10 02:00 UTC" in html


def test_the_table_of_history_has_what_is_over(tmp_path):
    table = nights(np.random.default_rng(0), with_one([1, 1, 1, 0.5, 0.5, 1]), noise=0).table
    (history,) = page_of(tmp_path, saved.to_rows(table)).history
    assert [list(row.values()) for row in cells(history)] == [
        ["n1", "slow in all_reduce, 8 ranks, 1 GiB", "50%", "2026-01-04 02:00", "2026-01-05 02:00"]
    ]


@pytest.mark.parametrize(
    "name, first, last",
    [
        ("nights28_n3_declines", "2026-11-14", "2026-11-18"),
        ("soak28_n3_half", "2026-11-01T02:10", "2026-11-01T02:11"),
    ],
)
def test_the_tables_with_known_answers(call, name, first, last):
    path = ROOT.parent / "shared" / "verdicts" / "diagnose" / f"{name}.csv"
    if not path.exists():
        pytest.skip("the tables with known answers are not beside this checkout")
    verdict = json.loads(call("check", path, "--json").out)
    ((_, since),) = faults(verdict, "since")
    assert verdict["drain"] == ["n3"] and first <= since <= last
