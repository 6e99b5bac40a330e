"""Chunks within slices, phases in any order, plain steps among phases, and the shipped proofs."""

from collections import Counter
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.model.code import Source
from runner.schedules.language import Phase, Schedule, pull, push, result
from runner.schedules.language import given as start
from runner.schedules.lowering import lower
from runner.schedules.staging import stage
from runner.schedules.strategies import double_tree
from runner.schedules.strategy import Strategy, equal_nodes
from runner.schedules.verifier import ScheduleError
from tests.schedules.test_schedules import (
    PAIRS,
    STRATEGIES,
    Memory,
    computed,
    of_function,
    verified,
)


def hops(schedule, block):
    """Return each step's messages between ranks."""
    steps, _ = stage(lower(schedule, block, 4))
    return [[*step.fetches, *step.sends] for step in steps]


@st.composite
def phases_along_each_axis(draw):
    """Draw ranks in a shuffled grid of up to three axes, and a phase along each, in any order."""
    name = draw(st.sampled_from(["all_gather", "reduce_scatter", "all_to_all"]))
    shape = draw(st.sampled_from([(2, 2), (2, 3), (3, 1), (4, 2), (2, 2, 2), (2, 3, 2)]))
    grid = np.reshape(draw(st.permutations(range(prod(shape)))), shape)
    offered = st.sampled_from([s for s, c in PAIRS if c == name and s != "hierarchical"])
    phases = [
        Phase(name, np.moveaxis(grid, axis, -1).reshape(-1, shape[axis]), draw(offered))
        for axis in draw(st.permutations(range(len(shape))))
    ]
    return name, grid.size, phases


@given(phases_along_each_axis(), st.integers(1, 9))
def test_slices_find_their_way_through_phases_in_any_order(case, units):
    name, ranks, phases = case
    got, expected = computed(of_function(lambda n: phases, name, ranks), block=2 * units)
    assert got == expected


@pytest.mark.parametrize("name, order", [("scatter", 1), ("gather", -1)])
def test_a_root_reaches_its_rails_through_its_own_node(name, order):
    phases = [Phase(name, [[0, 1, 2]]), Phase(name, [[0, 3], [1, 4], [2, 5]])][::order]
    got, expected = computed(of_function(lambda n, root: phases, name, 6), 4)
    assert got == expected


def test_a_two_level_all_to_all_sends_one_message_to_each_other_node():
    schedule = STRATEGIES["hierarchical"].verified("all_to_all", equal_nodes(12, 3))
    every = [hop for step in hops(schedule, 64) for hop in step]
    crossing = [hop for hop in every if hop.source.rank // 4 != hop.destination.rank // 4]
    assert Counter(hop.length for hop in crossing) == {4 * 64: 12 * 2}
    assert all(hop.source.rank % 4 == hop.destination.rank % 4 for hop in crossing)


def swap_and_add(chunks):
    return Schedule([[pull(result(r), start(r), start(r ^ 2)) for r in range(4)]], chunks)


NODES = [[0, 1], [2, 3]]


def test_plain_steps_work_on_what_a_phase_left():
    phases = [Phase("reduce_scatter", NODES), swap_and_add(chunks=2), Phase("all_gather", NODES)]
    got, expected = computed(of_function(lambda n: phases, "all_reduce", 4), 1001)
    assert got == expected


def test_a_phase_deals_slices_to_the_ranks_from_which_plain_steps_take_them_on():
    within = [pull(result(r), start(r, r % 2), start(r ^ 1, r % 2)) for r in range(4)]
    phases = [Phase("reduce_scatter", [[2, 0], [3, 1]]), Schedule([within])]
    got, expected = computed(of_function(lambda n: phases, "reduce_scatter", 4), 6)
    assert got == expected


@pytest.mark.parametrize(
    "phases, message",
    [
        ([Phase("reduce_scatter", NODES), swap_and_add(1)], "phase 2: rank 0 holds 1/2 of a"),
        ([Phase("reduce_scatter", NODES), Phase("all_reduce", NODES)], "phase 2: different chunks"),
        ([Phase("all_reduce", NODES), Phase("all_reduce", NODES)], "phase 2: .* counted twice"),
        ([Phase("reduce", NODES), Phase("all_reduce", NODES)], "left nothing on rank 1"),
        ([Phase("all_reduce", NODES)], r"leave that rank with chunk 0 of ranks \[0, 1\]"),
        ([Phase("all_reduce", NODES), [pull(result(0), start(0))]], "phase 2: it is no Phase"),
        ([Phase("all_reduce", range(4))], "is no list of groups"),
        ([Phase("all_reduce", NODES, "bruck")], "bruck has no all_reduce"),
        ([Phase("all_reduce", NODES, "hierarchical")], "is made of phases"),
        ([Phase("all_reduce", NODES, "search")], "is for a whole topology"),
        (Schedule([Phase("all_reduce", NODES)]), "a Phase is no step"),
        (
            [Phase("all_reduce", NODES), Schedule([[push(result(0), result(2))]])],
            r"phase 2: step 3: rank 0's output\[0\] is read before .* is in `given`",
        ),
    ],
)
def test_a_mistake_among_phases_is_named(phases, message):
    with pytest.raises(ScheduleError, match=message):
        of_function(lambda n: phases, "all_reduce", 4)


def test_a_chunk_may_pass_through_the_place_of_a_shorter_one_without_harming_the_next_slice():
    def copies(r, chunks):
        return [pull(result(r, 2 * origin + k), start(origin, k)) for origin, k in chunks]

    def detour(n):
        second_slice = copies(0, [(1, 0), (1, 1)])
        there = [pull(result(0, 1), start(0, 0))]
        back = [pull(result(0, 0), result(0, 1))]
        rest = copies(0, [(0, 1)]) + copies(1, [(0, 0), (0, 1), (1, 0), (1, 1)])
        return Schedule([second_slice, there, back, rest], chunks=2)

    got, expected = computed(of_function(detour, "all_gather", 2), 6)  # chunks of 4 and 2
    assert got == expected


@given(st.lists(st.integers(0, 9), min_size=16, max_size=16).filter(any))
def test_each_uneven_slice_is_cut_by_its_own_length(units):
    def halves(n):
        ops = [
            push(start(a, 2 * b + k), result(b, 2 * a + k))
            for a in range(n)
            for b in range(n)
            for k in (0, 1)
        ]
        return Schedule([ops], chunks=2)

    def two_levels(n):
        return [Phase("all_to_all", NODES, halves), Phase("all_to_all", [[0, 2], [1, 3]], "bruck")]

    lengths = 2 * np.reshape(units, (4, 4))
    block = int(lengths.max())
    schedule = of_function(two_levels, "all_to_all_v", 4)
    lowered = lower(schedule, block, 8, counts=(8 * lengths).tolist())
    memory = Memory(lowered, lowered.extents, seed=0)
    for move in (move for step in lowered.steps for move in step):
        memory.move(move.sources, move.destinations, move.length)
    for (sender, receiver), length in np.ndenumerate(lengths):
        sent = memory.inputs[sender][receiver * block :][:length]
        assert memory.output(receiver)[sender * block :][:length] == list(sent)


@pytest.mark.parametrize(
    "ranks, first, second",
    [  # each rank's parent, as ncclGetDtree gives it
        (
            12,
            [None, 2, 4, 2, 8, 6, 4, 6, 0, 10, 8, 10],
            [1, 3, 1, 11, 5, 7, 5, 3, 9, 7, 9, None],
        ),
        (
            13,
            [None, 2, 4, 2, 8, 6, 4, 6, 0, 10, 12, 10, 8],
            [9, None, 3, 5, 3, 9, 7, 5, 7, 1, 11, 0, 11],
        ),
    ],
)
def test_the_double_tree_has_nccls_shape(ranks, first, second):
    steps = hops(STRATEGIES["double_tree"].verified("all_reduce", [range(ranks)]), 8 * 4)
    assert sum(hop.length for step in steps for hop in step) == 2 * (ranks - 1) * 8 * 4
    for tree, expected in zip(double_tree.trees(ranks), (first, second), strict=True):
        parents = {child: rank for rank in tree for child in tree[rank]}
        assert [parents.get(rank) for rank in range(ranks)] == expected


@pytest.mark.parametrize("ranks", [2, 5, 8, 11])
def test_bruck_has_one_partner_in_each_of_its_logarithmic_steps(ranks):
    steps = hops(verified("bruck", "all_to_all", ranks), 4)
    distances = [{(hop.destination.rank - hop.source.rank) % ranks for hop in s} for s in steps]
    assert distances == [{1 << bit} for bit in range((ranks - 1).bit_length())]


@pytest.mark.parametrize("name", ["all_reduce", "all_gather", "reduce_scatter"])
def test_a_bidirectional_ring_sends_half_of_a_rings_bytes_each_way(name):
    def by_distance(strategy):
        moved = Counter()
        for hop in (hop for step in hops(verified(strategy, name, 5), 80) for hop in step):
            moved[(hop.destination.rank - hop.source.rank) % 5] += hop.length
        return moved

    half = by_distance("ring")[1] / 2
    assert by_distance("bidirectional_ring") == {1: half, 4: half}


def test_a_librarys_function_with_a_collectives_name_is_no_collective():
    text = b"""
from functools import partial, reduce
from torch import gather
from runner.schedules.strategies.ring import all_reduce, broadcast
all_gather = partial(all_reduce)
"""
    found = Strategy(Source("mine", "/nowhere/mine.py", text)).functions()
    assert set(found) == {"all_reduce", "broadcast", "all_gather"}
