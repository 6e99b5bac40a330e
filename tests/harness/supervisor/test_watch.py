"""Which rank a failure is blamed on, when the reports come late or out of order."""

import time

import pytest

from runner.harness.protocol.messages import Failed
from runner.harness.supervisor.watch import Watch
from tests.helpers.machines import machine
from tests.helpers.support import plan


@pytest.mark.parametrize("gpus, blamed", [(2, "rank 1 was killed"), (0, "rank 0 lost its peer")])
def test_a_killed_rank_has_time_to_free_its_gpu(monkeypatch, gpus, blamed):
    planned = plan("strategy=library", "gpus=2", "sizes=4KiB", machine=machine(gpus))
    (point,) = planned.points.values()
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    watch = Watch(point, timeout=60)
    watch.begin()
    watch.hear(0, Failed("checking", "lost its peer"))
    monkeypatch.setattr(time, "monotonic", lambda: 2)
    watch.over()
    watch.hear(1, Failed("checking", "was killed", died=True))
    monkeypatch.setattr(time, "monotonic", lambda: 3)
    assert watch.over() and watch.failure().reason == f"during checking, {blamed}"
