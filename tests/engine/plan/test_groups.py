"""Groups of ranks that run at once: how they are formed, and that each stands alone."""

from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.model import groups
from tests.helpers import faults
from tests.helpers.machines import launched_on
from tests.helpers.support import column, plan

NAMES = st.integers(2, 40).map(lambda count: [f"n{number:02}" for number in range(count)])
PAIRS_OF_FOUR = "gpus=4", "strategy=library", "group=block", "group_size=2", "sizes=[1KiB,4KiB]"


@given(NAMES)
def test_rounds_cover_every_pair_once_and_no_node_twice_at_a_time(names):
    rounds = groups.pairings(names)
    assert len(rounds) == len(names) - 1 + len(names) % 2
    assert sorted(pair for pairs in rounds for pair in pairs) == list(combinations(names, 2))
    assert all(len({end for pair in pairs for end in pair}) == 2 * len(pairs) for pairs in rounds)


@given(NAMES, st.integers(1, 12))
def test_in_a_sample_of_rounds_every_node_meets_several_others(names, most):
    rounds = groups.pairings(names, most)
    pairs = [pair for each in rounds for pair in each]
    met = Counter(end for pair in pairs for end in pair)
    assert rounds == groups.pairings(names, most) and len(set(pairs)) == len(pairs)
    assert len(rounds) == min(most, len(groups.pairings(names)))
    assert min(met[name] for name in names) >= len(rounds) - len(names) % 2


@given(st.lists(st.integers(1, 8), min_size=1, max_size=6), st.data())
def test_groups_of_one_round_hold_every_rank_once(counts, data):
    ranks = iter(data.draw(st.permutations(range(sum(counts)))))
    nodes = {f"n{at}": tuple(next(ranks) for _ in range(count)) for at, count in enumerate(counts)}
    size = data.draw(st.sampled_from([n for n in range(1, 49) if sum(counts) % n == 0]))
    for kind in ("all", "node", "rail", "block", "stride"):
        (together,) = groups.rounds(kind, nodes, size)
        assert sorted(rank for own in together for rank in own) == list(range(sum(counts)))
        assert kind not in groups.SIZED or {*map(len, together)} == {size}


def planned(*arguments, one_gpu_a_task=False):
    """Three nodes of two GPUs."""
    processes = launched_on("abc")
    if one_gpu_a_task:
        for process in processes:
            process.machine.gpus = [process.machine.gpus[process.local_rank]]
    return list(plan("sizes=1MiB", *arguments, machine=None, processes=processes).points.values())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("group=all", {(0, 1, 2, 3, 4, 5): "a b c"}),
        ("group=node", {(0, 1): "a", (2, 3): "b", (4, 5): "c"}),
        ("group=rail", {(0, 2, 4): "a b c", (1, 3, 5): "a b c"}),
        ("group=block group_size=3", {(0, 1, 2): "a b", (3, 4, 5): "b c"}),
        ("group=stride group_size=2", {(0, 3): "a b", (1, 4): "a c", (2, 5): "b c"}),
        ("group=node_pairs", {(0, 1, 2, 3): "a b", (0, 1, 4, 5): "a c", (2, 3, 4, 5): "b c"}),
    ],
)
@pytest.mark.parametrize("one_gpu_a_task", [False, True])
def test_each_group_has_its_own_ranks_and_hosts(arguments, expected, one_gpu_a_task):
    points = planned("strategy=library", *arguments.split(), one_gpu_a_task=one_gpu_a_task)
    assert {tuple(point.workers): point.host_names for point in points} == expected
    for point in points:
        assert (point.ranks, point.hosts) == (len(point.workers), len(point.host_names.split()))
        assert (point.rank_map.placement, point.refused) == ("dedicated", False)
        own = [0 if one_gpu_a_task else worker % 2 for worker in point.workers]
        assert list(map(point.rank_map.gpu, range(point.ranks))) == own


def test_with_one_gpu_a_task_each_copies_to_its_own_and_none_between_two():
    uploads = planned("operation=host_to_device", one_gpu_a_task=True)
    assert [tuple(point.workers) for point in uploads] == [(rank,) for rank in range(6)]
    assert not any(point.refused for point in uploads)
    between = planned("operation=device_to_device", one_gpu_a_task=True)
    assert all(point.refused and "--gpus-per-node" in point.reason for point in between)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("gpus=4 group=block group_size=3", "group_size=3 does not divide 4 ranks"),
        ("gpus=4 group=stride", "group_size"),
        ("group=pairs", "node_pairs"),
    ],
)
def test_groups_that_cannot_be_formed_are_refused(run, arguments, cause):
    result = run(*arguments.split())
    assert (result.code, cause in result.err, result.folder.exists()) == (2, True, False)


def test_on_one_machine_each_group_has_a_checked_row(run):
    sweep = "gpus=4", "strategy=ring,library", "group=block,stride", "group_size=2", "sizes=4KiB"
    rows = run(*sweep).ok_rows()
    assert sorted((r["strategy"], r["group"], r["group_index"], r["ranks"]) for r in rows) == [
        (strategy, group, index, "2")
        for strategy in ("library", "ring")
        for group in ("block", "stride")
        for index in "01"
    ]


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("time.sleep(600)", "timeout"),
        pytest.param("os.kill(os.getpid(), 9)", "error", marks=pytest.mark.long),
        pytest.param("pass", "wrong", marks=pytest.mark.long),
    ],
)
def test_a_fault_in_one_group_costs_only_its_own_row(run, patched, fault, status):
    source = faults.in_call(fault, 1, 1024).replace(
        "if point.", "if point.group_index == 1 and point."
    )
    if status == "wrong":  # both ranks skip the call, so neither waits for the other
        source = source.replace(" and context.group.rank == 1", "")
    result = run(*PAIRS_OF_FOUR, "timeout=3", env=patched(source))
    rows = sorted(result.rows, key=lambda row: (row["requested_bytes"], row["group_index"]))
    assert (result.code, column(rows, "status")) == (1, ["ok", status, "ok", "ok"]), result.out
