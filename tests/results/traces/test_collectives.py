"""Finding a training job's distinct collectives and their groups."""

import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import runner
from runner.model.trace import JobGroup
from tests.helpers import traces
from tests.helpers.traces import DDP, described, read
from tests.helpers.traces import call as collective


@pytest.mark.parametrize("which", ["job", "job/rank3.json"])
def test_a_row_for_each_collective_with_its_group(imported, tmp_path, which):
    traces.job(tmp_path / "job", 4, traces.mesh, steps=2)
    assert described(imported(which).rows) == {
        ("all_gather", "bfloat16", "4004", "stride", "0-2:2 of 4", "2"),
        ("all_reduce", "float32", "16384", "block", "0-1 of 4", "6"),
        ("reduce_scatter", "float32", "8008", "stride", "0-2:2 of 4", "2"),
        ("all_to_all_v", "float32", "1600", "", "0-3 of 4", "2"),
        ("all_gather", "int64", "32", "", "0-3 of 4", "2"),
        ("barrier", "", "", "", "0-3 of 4", "2"),
    }


def test_groups_that_pytorch_cuts_short_or_that_tile_nothing(tmp_path):
    groups = range(3, 512, 8), range(512), [3, 504]
    calls = [collective("allreduce", 8, ranks) for ranks in groups]
    trace, _ = read(traces.write(tmp_path / "t.json", calls, rank=3, world=512))
    found = {str(each.group): (each.group.kind, len(each.groups)) for each in trace.collectives}
    assert found == {
        "0-504:8 of 512": ("stride", 8),
        "0-511 of 512": ("all", 1),
        "3-504:501 of 512": ("listed", 1),
    }


@given(*[st.integers(1, 6)] * 3, st.integers(1, 64))
def test_groups_divide_any_rank_count(stride, size, outer, ranks):
    group = JobGroup.of(tuple(range(0, stride * size, stride)), stride * size * outer)
    assert JobGroup.parse(str(group)) == group
    resized = group.resized(ranks)
    assert sorted(rank for own in resized.siblings() for rank in own) == list(range(ranks))
    assert resized.size > 1 or size == 1 or ranks == 1
    if outer > 1 and ranks % (stride * size) == 0:
        assert resized.members == group.members


def test_a_stage_keeps_its_own_collectives(tmp_path):
    def calls(rank):
        return [collective("allreduce", 8 << rank // 2, [rank // 2 * 2, rank // 2 * 2 + 1])]

    trace, _ = read(traces.job(tmp_path, 4, calls))
    assert [each.groups for each in trace.collectives] == [((0, 1),), ((2, 3),)]


def test_experts_whose_slices_change_are_one_collective(tmp_path):
    chance = random.Random(0)
    splits = [[[chance.randint(90, 110), chance.randint(10, 30)] for _ in "ab"] for _ in range(9)]

    def calls(rank):
        return [
            collective("all_to_allv", 8 * sum(own[rank]), [0, 1], 100 + at, splits=own[rank])
            for at, own in enumerate(splits)
        ]

    (traced,) = read(traces.job(tmp_path, 2, calls))[0].collectives
    assert (traced.operation, traced.occurrences) == ("all_to_all_v", 9)
    assert traced.counts == tuple(tuple(32 * rows for rows in own) for own in splits[4])


def test_an_all_gather_of_uneven_slices_is_one_collective(tmp_path):
    def calls(rank):
        return [collective("all_gather", 10 + 20 * rank, [0, 1], returned=20 + 40 * rank)] * 3

    (traced,) = read(traces.job(tmp_path, 2, calls))[0].collectives
    assert (traced.nbytes, traced.occurrences) == (160, 3) and "uneven" in traced.remark


def test_compare_keeps_jobs_apart_and_notes_more_calls(call, tmp_path):
    traces.write(tmp_path / "jobs" / "few" / "t.json", DDP)
    traces.write(tmp_path / "jobs" / "many" / "t.json", DDP * 10)
    for name in ("jobs/few", "jobs/many", "jobs"):
        assert call("import", name, "--out", f"out_{name[5:]}", "--no-report").code == 0
    assert re.search("occurrences.*3.*30", call("compare", "out_few", "out_many").out)
    assert list(runner.compare("out_", "out_many")["verdict"]).count("only_base") == 1
