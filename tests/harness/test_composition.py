"""Cases in sequence and side by side, through the timing loop."""

from dataclasses import replace
from functools import partial

import pytest

from runner import operations
from runner.harness import composition, rows, worker
from runner.harness.context import Heartbeat
from runner.harness.group import Group
from tests.support import BRIEFLY, plan


def measured(arguments, join):
    """The row for the first point of each job, joined into one case."""
    from runner.gpu.streams import Streams
    from runner.machine import probe

    jobs = plan(*BRIEFLY, "sizes=8MiB", "gpus=2", *arguments, machine=probe.probe()).jobs

    def prepare(point, context):
        prepares = [
            partial(operations.of(each.job).prepare, each.points[0], context) for each in jobs
        ]
        return join(context, prepares)

    point, heartbeat = jobs[0].points[0], Heartbeat(memoryview(bytearray(16)).cast("q"))
    task = replace(jobs[0].task([point]), prepare=prepare)
    return rows.answered(point, [worker.answer(task, point, Group(), heartbeat, Streams())]).row


def in_sequence(context, prepares):
    return composition.in_sequence([prepare() for prepare in prepares])


def side_by_side(context, prepares):
    return composition.side_by_side(context, context.device(0), prepares)


@pytest.mark.parametrize("join", [in_sequence, side_by_side])
@pytest.mark.parametrize(
    "arguments",
    [
        ("device=cpu", "operation=all_reduce,memcpy"),
        pytest.param(("operation=all_reduce,h2d",), marks=pytest.mark.gpu),
        pytest.param(
            ("operation=all_reduce,h2d", "launch=once", "device.separate=true"),
            marks=pytest.mark.gpu,
        ),
        pytest.param(("operation=all_reduce,h2d", "graph=false"), marks=pytest.mark.gpu),
        pytest.param(("operation=all_reduce,h2d", "transfer=pageable"), marks=pytest.mark.gpu),
    ],
)
def test_every_part_runs_and_is_checked(join, arguments):
    row = measured(arguments, join)
    assert (row["status"], row["wrong"], row["size_bytes"]) == ("ok", 0, 16 << 20)

    def with_an_idle_copy(context, prepares):
        return join(context, [prepares[0], lambda: replace(prepares[1](), call=int)])

    assert measured(arguments, with_an_idle_copy)["wrong"] == 8 << 20
