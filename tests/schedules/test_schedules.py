import random
import time
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from runner.model.collectives import COLLECTIVES
from runner.schedules import in_place, ordering
from runner.schedules.language import Op, Phase, Schedule, pull, result, scratch
from runner.schedules.language import given as start
from runner.schedules.lowering import lower
from runner.schedules.staging import stage
from runner.schedules.strategy import Strategy, _verified, shipped
from runner.schedules.verifier import ScheduleError, verify

# The search needs a topology, and has tests of its own.
STRATEGIES = {name: Strategy(source) for name, source in shipped().items() if name != "search"}
PAIRS = [(name, collective) for name, each in STRATEGIES.items() for collective in each.functions()]
ALL_REDUCE = COLLECTIVES["all_reduce"]


def verified(strategy, collective, ranks, root=0):
    """Build the schedule on two equal nodes, if the rank count allows that."""
    nodes = np.split(np.arange(ranks), 1 if ranks % 2 else 2)
    return STRATEGIES[strategy].verified(collective, nodes, root)


def by_definition(name, inputs, root):
    """Return each rank's output, worked out independently of the product's definitions."""
    n = len(inputs)
    return {
        "all_reduce": lambda: [sum(inputs)] * n,
        "all_gather": lambda: [np.concatenate(inputs)] * n,
        "reduce_scatter": lambda: np.split(sum(inputs), n),
        "broadcast": lambda: [inputs[root]] * n,
        "reduce": lambda: [sum(inputs) if r == root else [] for r in range(n)],
        "gather": lambda: [np.concatenate(inputs) if r == root else [] for r in range(n)],
        "scatter": lambda: np.split(inputs[root], n),
        "all_to_all": lambda: [
            np.concatenate([np.split(x, n)[r] for x in inputs]) for r in range(n)
        ],
        "sendrecv": lambda: [inputs[r - 1] for r in range(n)],
    }[name.removesuffix("_v")]()


class Memory:
    def __init__(self, lowered, extents, seed):
        self.lowered = lowered
        draw = np.random.default_rng(seed)
        self.arenas = [draw.integers(1 << 40, size=extent) for extent in extents]
        self.inputs = [a[part].copy() for a, part in zip(self.arenas, lowered.inputs, strict=True)]

    def move(self, sources, destinations, length):
        total = sum(self.arenas[rank][at : at + length] for rank, at in sources)
        assert len(total) == length
        for rank, at in destinations:
            assert at * self.lowered.itemsize % 16 == 0
            self.arenas[rank][at : at + length] = total

    def output(self, rank):
        return list(self.arenas[rank][self.lowered.outputs[rank]])


def perhaps_in_place(draw, schedule):
    if schedule.collective.has_in_place and draw(st.booleans()):
        with suppress(ScheduleError):
            return in_place.rewritten(schedule)
    return schedule


@st.composite
def lowered_schedules(draw):
    strategy, name = draw(st.sampled_from(PAIRS))
    ranks = draw(st.integers(1, 9))
    itemsize = draw(st.sampled_from([2, 4, 8]))
    root = draw(st.integers(0, ranks - 1))
    block = COLLECTIVES[name].block_length(draw(st.integers(8, 5000)), ranks, itemsize)
    assume(block)
    schedule = perhaps_in_place(draw, verified(strategy, name, ranks, root))
    return schedule, lower(schedule, block, itemsize), draw(st.integers(0, 1000))


@pytest.mark.parametrize("strategy, name", PAIRS)
def test_every_strategy_verifies_for_any_rank_count_and_root(strategy, name):
    for ranks in (*range(1, 10), 17):
        for root in {0, ranks // 2, ranks - 1}:
            assert verified(strategy, name, ranks, root).steps


@given(lowered_schedules())
def test_staged_schedules_compute_the_collective_with_only_local_arithmetic(case):
    schedule, lowered, seed = case
    steps, extents = stage(lowered)
    memory = Memory(lowered, extents, seed)
    for phases in steps:
        for hop in phases.fetches:
            memory.move([hop.source], [hop.destination], hop.length)
        for move in reversed(phases.moves):
            assert {place.rank for place in move.sources + move.destinations} == {move.rank}
            memory.move(move.sources, move.destinations, move.length)
        for hop in phases.sends:
            memory.move([hop.source], [hop.destination], hop.length)
    expected = by_definition(schedule.collective.name, memory.inputs, schedule.root)
    assert [memory.output(rank) for rank in range(schedule.ranks)] == [list(e) for e in expected]


@given(lowered_schedules())
def test_ranks_at_any_pace_are_right_if_they_keep_to_the_waits(case):
    """A rank's input exists only while it is inside the call, and is read back as it leaves."""
    schedule, lowered, seed = case
    memory = Memory(lowered, lowered.extents, seed)
    waits = ordering.waits(schedule)
    pick = random.Random(seed)
    expected = by_definition(schedule.collective.name, memory.inputs, schedule.root)
    ticks = [0] * schedule.ranks
    inside = set(range(schedule.ranks))
    for arena in memory.arenas:
        arena[:] = -1
    while inside:
        ready = [
            r
            for r in inside
            if not ticks[r] or all(ticks[o] >= t for o, t in waits[ticks[r] - 1][r].items())
        ]
        rank = pick.choice([min(ready), max(ready), pick.choice(ready)])
        if not ticks[rank]:
            memory.arenas[rank][:] = -2
            memory.arenas[rank][lowered.inputs[rank]] = memory.inputs[rank]
        elif ticks[rank] <= len(lowered.steps):
            for move in lowered.steps[ticks[rank] - 1]:
                if move.rank == rank:
                    memory.move(move.sources, move.destinations, move.length)
        else:
            assert memory.output(rank) == list(expected[rank])
            memory.arenas[rank][:] = -3
            inside.remove(rank)
            continue
        ticks[rank] += 1


@given(
    st.sampled_from(PAIRS),
    st.integers(2, 7),
    st.sampled_from(["drop", "twice", "lose", "foreign"]),
    st.randoms(),
)
def test_the_verifier_rejects_mutations(pair, ranks, kind, pick):
    schedule = verified(*pair, ranks)
    steps = [[op for op, _ in step] for step in schedule.steps]
    step = pick.choice(steps)
    op = step.pop(pick.randrange(len(step)))
    if kind == "twice":
        step.append(op._replace(sources=[*op.sources, op.sources[0]]))
    elif kind == "lose":
        step.append(op._replace(sources=op.sources[1:]))
    elif kind == "foreign":
        step.append(op._replace(sources=[scratch(0, 999), *op.sources[1:]]))
    with pytest.raises(ScheduleError):
        verify(Schedule(steps, schedule.chunks), COLLECTIVES[pair[1]], ranks)


@pytest.mark.parametrize(
    "steps, message",
    [
        ([[pull(result(0), start(0), start(1)), pull(result(1), result(0))]], "read while another"),
        ([[pull(result(0), start(0)), pull(result(0), start(1))]], "written twice"),
        ([[pull(start(0), start(0), start(1))]], "read-only"),
        (
            [[pull(result(0), start(0), start(1))], [pull(result(1), result(0), start(1))]],
            "counted twice",
        ),
        ([[Op(0, [start(0)], [result(0), result(1)])]], r"ends with chunk 0 of ranks \[0\]"),
    ],
)
def test_the_verifier_says_what_is_wrong(steps, message):
    with pytest.raises(ScheduleError, match=message):
        verify(Schedule(steps), ALL_REDUCE, 2)


@pytest.mark.parametrize("strategy, buffers", [("ring", 5 * 7), ("fused", 2 * 8), ("naive", 8 * 9)])
def test_bytes_read_and_written(strategy, buffers):
    lowered = lower(verified(strategy, "all_reduce", 8), 8192, 4)
    moved = sum(m.length * len(m.sources + m.destinations) for step in lowered.steps for m in step)
    assert moved == buffers * 8192


@pytest.mark.parametrize("ranks", [3, 5, 6, 7, 8])
def test_halving_doubling_is_logarithmic_and_sends_no_more_than_a_ring(ranks):
    schedule = verified("halving_doubling", "all_reduce", ranks)
    steps, _ = stage(lower(schedule, 64 * ranks, 4))
    assert len(steps) == 2 * (ranks - 1).bit_length()
    assert sum(hop.length for step in steps for hop in step.fetches) == 2 * (ranks - 1) * 64 * ranks


def test_64_ranks_are_verified_and_lowered_without_blowing_up():
    began = time.process_time()
    for strategy in (strategy for strategy, name in PAIRS if name == "all_reduce"):
        schedule = verified(strategy, "all_reduce", 64)
        steps, _ = stage(lower(schedule, 1 << 20, 4))
        moved = sum(hop.length for step in steps for hop in (*step.fetches, *step.sends))
        assert moved >= 2 * 63 << 20  # no all-reduce of 64 ranks can send less
        assert all(any(row[rank] for row in ordering.waits(schedule)) for rank in range(64))
    assert time.process_time() - began < 20  # a guard against a wrong complexity, not a benchmark


@st.composite
def grids(draw):
    """Draw ranks in a shuffled grid, and shipped strategies for its three phases."""
    rows = draw(st.integers(1, 4))
    columns = draw(st.integers(2, 4))
    grid = np.reshape(draw(st.permutations(range(rows * columns))), (rows, columns))
    names = draw(
        st.sampled_from(
            [("reduce_scatter", "all_reduce", "all_gather"), ("reduce", "all_reduce", "broadcast")]
        )
    )
    between = grid.T if names[0] == "reduce_scatter" else grid.T[:1]
    phases = [
        Phase(
            name,
            groups,
            draw(st.sampled_from([s for s, c in PAIRS if c == name and s != "hierarchical"])),
        )
        for name, groups in zip(names, (grid, between, grid), strict=True)
    ]
    return grid.size, phases


def of_function(function, collective, ranks):
    return _verified(function, COLLECTIVES[collective], ranks, 0, {})


def computed(schedule, block, seed=0):
    lowered = lower(schedule, block, 8)
    memory = Memory(lowered, lowered.extents, seed)
    for move in (move for step in lowered.steps for move in step):
        memory.move(move.sources, move.destinations, move.length)
    expected = by_definition(schedule.collective.name, memory.inputs, 0)
    return [memory.output(rank) for rank in range(schedule.ranks)], [list(e) for e in expected]


@given(grids(), st.integers(1, 700))
def test_phases_of_any_strategies_over_any_groups_compute_an_all_reduce(grid, block):
    ranks, phases = grid
    got, expected = computed(of_function(lambda n: phases, "all_reduce", ranks), block)
    assert got == expected


@pytest.mark.parametrize("name, order", [("all_gather", 1), ("reduce_scatter", -1)])
def test_phases_also_make_collectives_that_give_each_rank_a_slice(name, order):
    grid = np.arange(6).reshape(2, 3)
    phases = [Phase(name, grid), Phase(name, grid.T)][::order]
    got, expected = computed(of_function(lambda n: phases, name, 6), 4)
    assert got == expected


def test_hierarchical_sends_less_between_nodes_than_a_ring():
    def across(strategy):
        schedule = STRATEGIES[strategy].verified("all_reduce", [range(8), range(8, 16)])
        steps, _ = stage(lower(schedule, 16 * 64, 4))
        hops = [hop for step in steps for hop in (*step.fetches, *step.sends)]
        crossing = [hop for hop in hops if hop.source.rank < 8 <= hop.destination.rank]
        return len(steps), len(hops), sum(hop.length for hop in crossing) // 64

    assert across("ring") == (30, 30 * 16, 30)
    assert across("hierarchical") == (16, 16 * 16, 16)


def test_a_short_last_output_chunk_can_hold_a_full_one_on_the_way():
    def detour(n):
        first = [pull(result(0, 1), start(0, 0), start(1, 0))]
        keep = [pull(result(r, 0), result(0, 1)) for r in range(n)]
        last = [pull(result(r, 1), start(0, 1), start(1, 1)) for r in range(n)]
        return Schedule([first, keep, last], chunks=2)

    got, expected = computed(of_function(detour, "all_reduce", 2), 16448)
    assert got == expected
