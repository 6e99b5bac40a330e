"""Sends and receives, and jobs whose ranks do different things."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.analysis.overview import overview_of
from runner.model.trace import JobGroup, Mesh
from runner.results import saved
from runner.results.traces.calls import Call, RankTrace
from runner.results.traces.descriptions import Describer
from tests.helpers import traces
from tests.helpers.machines import machine
from tests.helpers.support import column, plan
from tests.helpers.traces import Recording, read

EVERYONE = range(4)


def pipeline(folder, slow_rank=None):
    """Two stages of two ranks. The first stage waits 5 ms for its gradients, and so ends last."""
    for rank in EVERYONE:
        recording, stage, peer = Recording(), rank // 2, (rank + 2) % 4
        own_stage = [2 * stage, 2 * stage + 1]
        waits_for_the_slow_rank = slow_rank in own_stage and rank != slow_rank
        calls = [
            ("recv" if stage else "send", 1000, EVERYONE, 1000, {"Rank": peer}),
            ("send" if stage else "recv", 1000, EVERYONE, 1000 if stage else 5000, {"Rank": peer}),
            ("allreduce", 64 << stage, own_stage, 2000 + 4000 * waits_for_the_slow_rank, {}),
            ("allreduce", 1, EVERYONE, 3000 if stage else 1000, {}),
        ]
        for step in range(12):
            recording.step(step * 40_000, 40_000)
            for place, (name, elements, ranks, micros, more) in enumerate(calls):
                issued = step * 40_000 + place * 10_000
                recording.collective(name, elements, ranks, issued + 10, micros, issued, **more)
        recording.write(folder / f"rank{rank}.json", rank, world=4)
    return folder


def test_a_pipelines_stages_are_not_added_up_and_the_first_is_not_late(imported, tmp_path):
    result = imported(pipeline(tmp_path / "job"))
    assert ("sendrecv", "float32", "4000", "stride", "0-2:2 of 4", "24") in traces.described(
        result.rows
    )
    assert column(result.rows, "late_rank") == [""] * 4
    summary = overview_of(saved.load([result.folder])).summary
    assert "The average rank spends 8.00 ms a step in collectives" in summary.headline
    (spread,) = [finding for finding in summary.findings if finding.code == "ranks_differ"]
    assert re.search("from 7.00 ms on rank [23] to 9.00 ms on rank [01]", spread.text)


def test_a_late_rank_is_still_named_within_its_stage(tmp_path):
    trace, _ = read(pipeline(tmp_path, slow_rank=3))
    assert {each.late_rank for each in trace.collectives} == {3, None}


def test_sends_replay_between_their_ends(tmp_path):
    points = plan("+experiment=replay", f"trace={pipeline(tmp_path)}", machine=machine(4)).points
    sends = [point for point in points.values() if point.operation == "sendrecv"]
    found = {(point.size_bytes, point.rank_map.members, point.refused) for point in sends}
    assert found == {(4000, (0, 2), False), (4000, (1, 3), False)}


def test_a_batch_of_sends_and_receives_shares_its_kernel(tmp_path):
    recording = Recording()
    recording.describe("send", 10, [4, 5, 6], issued=0, **{"Dst Rank": 2})
    recording.describe("recv", 20, [4, 5, 6], issued=10, **{"Src Rank": 0})
    recording.kernel("ncclDevKernel_SendRecv(Args)", 100, 400, launched=20)
    trace, said = read(recording.write(tmp_path / "t.json", rank=5, world=8))
    assert {each.nbytes: each.groups[-1] for each in trace.collectives}[40] == (5, 6)
    assert (4, 5) in {each.nbytes: each.groups for each in trace.collectives}[80]
    for each in trace.collectives:
        assert (each.times.median, each.times.charged) == pytest.approx((400e-6, 200e-6))
    assert not said


def test_gloos_operator_names_the_other_end(tmp_path):
    recording = Recording()
    arguments = {"Input Dims": [[[8]], [], [], []], "Concrete Inputs": ["", "", "2", "0"]}
    recording.on_the_host("c10d::recv_", 0, 10, **arguments)
    recording.on_the_host("gloo:recv", 5, 90, **{"Input Dims": [[8]], "Input type": ["float"]})
    (traced,) = read(recording.write(tmp_path / "t.json", world=4))[0].collectives
    assert (traced.operation, str(traced.group), traced.remark) == ("sendrecv", "0-2:2 of 4", None)


def test_more_ranks_widen_a_pipelines_stages():
    traced = {
        "tensor": ("all_reduce", "0-7 of 128"),
        "data": ("all_reduce", "0-24:8 of 128"),
        "stages": ("broadcast", "0-96:32 of 128"),
        "sends": ("sendrecv", "32-64:32 of 128"),
        "all": ("barrier", "0-127 of 128"),
    }
    groups = {name: (operation, JobGroup.parse(text)) for name, (operation, text) in traced.items()}
    mesh = Mesh(groups.values())
    assert {name: str(mesh.resized(*each, 512)) for name, each in groups.items()} == {
        "tensor": "0-7 of 512",
        "data": "0-120:8 of 512",
        "stages": "0-384:128 of 512",
        "sends": "0-128:128 of 512",
        "all": "0-511 of 512",
    }


@given(st.integers(1, 4), st.integers(2, 4), st.integers(2, 4), st.integers(1, 64))
def test_a_pipelines_groups_fit_any_rank_count(tensor, data, stages, ranks):
    width = tensor * data
    traced = [
        ("all_reduce", JobGroup(tuple(range(tensor)), width * stages)),
        ("all_reduce", JobGroup(tuple(range(0, width, tensor)), width * stages)),
        ("sendrecv", JobGroup((0, width), width * stages)),
    ]
    for operation, group in traced:
        resized = Mesh(traced).resized(operation, group, ranks)
        members = [rank for sibling in resized.siblings() for rank in sibling]
        assert len(set(members)) == len(members) and set(members) <= set(range(ranks))
        assert operation != "sendrecv" or resized.size == min(2, ranks)


def test_a_stages_row_names_that_stage(tmp_path):
    trace, _ = read(pipeline(tmp_path))
    assert {each.nbytes: str(each.group) for each in trace.collectives}[512] == "2-3 of 4"


def test_a_send_without_a_group_takes_the_widest_subgroup(tmp_path):
    groups = [{"pg_name": n, "ranks": g} for n, g in enumerate(([0, 1, 2, 3], [2, 3], [1, 3]))]
    call = Describer(RankTrace(tmp_path, rank=3, world=4), groups).with_likeliest_group(
        Call("send", "gloo", "float", 8, peer=0)
    )
    assert (call.group, call.guessed) == ((1, 3), True)
