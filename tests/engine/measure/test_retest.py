"""Which points of single nodes are measured again, on made-up nodes."""

import time
from collections import Counter

import pytest

import runner
from runner.engine import run as engine
from runner.engine.measure.progress import Observer
from runner.engine.measure.request import Request
from runner.harness.protocol.messages import Event, Failed
from tests.helpers.made_up_cluster import MadeUpPool, nodes, run
from tests.helpers.support import read_rows

COPIES = ("operation=host_to_device", "group=node", "sizes=256MiB", "retest=9")
REDUCTION = ("strategy=library", "group=node", "sizes=[4KiB,8GiB]", "retest=9")


def retested(folder, *columns):
    rows = [row for row in read_rows(folder) if row["alone"] == "True"]
    return sorted(" ".join(row[name] for name in ("host_names", *columns)) for row in rows)


def test_only_the_slow_path_of_a_node_is_measured_again(tmp_path):
    def share(point):
        return 0.5 if (point.host_names, point.dst) == ("n002", "1") else 1

    assert retested(run(tmp_path, nodes(4, gpus=3), *COPIES, share=share), "dst") == ["n002 1"]


def test_on_one_node_a_path_is_slow_against_the_nodes_other_paths(tmp_path):
    folder = run(tmp_path, nodes(1), *COPIES, share=lambda point: 0.5 if point.dst == "5" else 1)
    assert retested(folder, "dst") == ["n000 5"]


@pytest.mark.parametrize(("again", "verdict"), [(1, "pass"), (0.9, "fail")])
def test_the_retest_of_a_missed_limit_decides(tmp_path, again, verdict):
    def share(point):
        return again if point.alone else 0.9

    folder = run(tmp_path, nodes(1), *REDUCTION, "verdict=true", share=share)
    assert retested(folder, "requested_bytes") == [f"n000 {8 << 30}"]
    assert runner.check(folder)["verdict"] == verdict


@pytest.mark.parametrize("fast, count", [(1, 0), (2, 14)], ids=["luck", "the rest are slow"])
def test_a_node_is_slow_against_what_two_others_reach(tmp_path, fast, count):
    def share(point):
        return 2 if point.group_index < fast else 1

    assert len(retested(run(tmp_path, nodes(16, gpus=2), *REDUCTION, share=share))) == count


def test_the_limit_keeps_the_slowest_points_of_each_node(tmp_path):
    def share(point):
        return {"1": 0.6, "2": 0.3, "3": 0.5}.get(point.dst, 1)

    folder = run(tmp_path, nodes(2), *COPIES[:-1], "retest=2", share=share)
    assert retested(folder, "dst") == ["n000 2", "n000 3", "n001 2", "n001 3"]


class CountingPool(MadeUpPool):
    """Records the points of each set of workers. `fails(point)` makes a point's worker die."""

    def __init__(self, machines, share=lambda point: 1, fails=lambda point: False):
        super().__init__(machines, share)
        self.starts, self.fails = [], fails

    def start(self, tasks, timeout):
        if tasks:
            self.starts.append([point for task in tasks for point in task.points])
        if tasks and self.fails(point := tasks[0].points[0]):
            self.attempt += 1
            died = Failed("timing", "died", died=True)
            self.events.put(Event(self.attempt, point.workers[0], died))
        else:
            super().start(tasks, timeout)

    def run(self, *overrides):
        (finished,) = engine.run(Request.of(overrides), self, Observer())
        return finished


def test_the_health_preset_starts_workers_twice_and_once_more_for_all_slow_nodes(tmp_path):
    def share(point):
        is_slow = point.host_names in ("n000", "n002") and getattr(point, "src", None) == "3"
        return 0.4 if is_slow else 1

    pool = CountingPool(nodes(4), share)
    pool.run("+experiment=health", f"out={tmp_path}")
    copies, retests, reductions = pool.starts
    assert (len(copies), len(reductions)) == (4 * (8 + 8 + 56), 4)
    assert Counter(point.host_names for point in retests) == {"n000": 8, "n002": 8}
    checked = runner.check(tmp_path)
    assert (checked["checked"], checked["drain"]) == (4 * 73, ["n000", "n002"])


def test_repeats_and_other_timings_do_not_share_workers(tmp_path):
    pool = CountingPool(nodes(1, gpus=1))
    sweep = "timing=steady,call", "operation=host_to_device,device_to_host", "repeats=2"
    pool.run(*sweep, "share_workers=true", "sizes=1MiB", f"out={tmp_path}")
    assert [len(points) for points in pool.starts] == [2, 2, 2, 2]


def test_a_resumed_run_repeats_a_retest_only_if_it_failed(tmp_path):
    def share(point):
        return 0.5 if point.dst == "5" else 1

    command = *COPIES, f"out={tmp_path}"
    assert CountingPool(nodes(1), share, fails=lambda point: point.alone).run(*command).exit_code
    for expected in ([("5", True)], []):
        pool = CountingPool(nodes(1), share)
        assert pool.run(*command, "resume=true").statuses == {"ok": 9}
        assert [(p.dst, p.alone) for points in pool.starts for p in points] == expected


def test_each_pass_of_a_soak_has_its_retests_even_when_the_time_runs_out(tmp_path, monkeypatch):
    skipped = [0]
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + skipped[0])

    def share(point):
        if point.repeat == 2:
            skipped[0] = 3600
        return 0.5 if point.dst == "0" and not point.alone else 1

    keys = "duration=1h", "timeout=7200", "verdict=true"
    folder = run(tmp_path, nodes(1, gpus=3), *COPIES, *keys, share=share)
    assert retested(folder, "dst", "repeat") == ["n000 0 0", "n000 0 1", "n000 0 2"]
    assert [row["repeat"] for row in read_rows(folder)].count("2") == 2
    assert not runner.check(folder)["misses"]
