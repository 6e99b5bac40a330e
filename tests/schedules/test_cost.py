"""A schedule's time on a topology. At 1 GB/s, 1,000 bytes take a microsecond."""

import pytest

from runner.model.collectives import COLLECTIVES
from runner.schedules.cost import Traffic
from runner.schedules.language import Op, Schedule, given, pull, push, result, scratch
from runner.schedules.strategy import Strategy, shipped
from runner.schedules.verifier import verify
from tests.helpers.topologies import topology_of

# Its arcs are 0 → 1, 1 → 0, 1 → 2 and 2 → 1.
LINE = topology_of((0, 1, 1, 2), (1, 2, 0.5, 3))
STAR = topology_of(*[(rank, "switch", 1, 1) for rank in range(4)])


def cost(collective, steps, size, topology=LINE, chunks=1):
    schedule = verify(Schedule(steps, chunks), COLLECTIVES[collective], topology.gpus, 0)
    return Traffic.of(schedule, topology).cost(size)


def shipped_cost(name, collective, size, topology):
    schedule = Strategy(shipped()[name]).verified(collective, topology.nodes)
    return Traffic.of(schedule, topology).cost(size)


def test_steps_add_up_and_work_within_a_rank_is_free():
    steps = [
        [pull(result(0), given(0))],
        [push(result(0), result(1))],
        [pull(result(2), result(1))],
    ]
    found = cost("broadcast", steps, 8000)
    assert found.seconds * 1e6 == pytest.approx((2 + 8) + (3 + 16))
    assert (found.steps, found.hops, found.is_relayed) == (2, 2, False)
    assert found.arc_bytes.tolist() == [8000, 0, 8000, 0]
    assert found.busiest_arc == 2


def test_a_step_takes_its_busiest_links_time_and_its_longest_routes_latency():
    found = cost("broadcast", [[push(given(0), result(0), result(1), result(2))]], 8000)
    assert found.seconds * 1e6 == pytest.approx(16 + (2 + 3))
    assert (found.steps, found.hops, found.is_relayed) == (1, 2, True)
    assert found.arc_bytes.tolist() == [16000, 0, 8000, 0]


def test_an_operation_that_fetches_and_sends_waits_for_both():
    everyone = range(3)
    steps = [[Op(1, [given(rank) for rank in everyone], [result(rank) for rank in everyone])]]
    found = cost("all_reduce", steps, 8000)
    assert found.seconds * 1e6 == pytest.approx(16 + (3 + 3))  # the directions do not share
    assert found.hops == 2
    assert found.arc_bytes.tolist() == [8000] * 4


def test_a_chunk_has_its_own_length_in_whichever_slot_it_lies():
    steps = [
        [push(given(0, 1), result(0, 1), scratch(1, 0))],
        [push(scratch(1, 0), result(1, 1))],
        [push(given(0, 0), result(0, 0), result(1, 0))],
    ]
    pair = topology_of((0, 1, 1, 2))
    found = cost("broadcast", steps, 40, pair, chunks=2)  # the chunks have 32 and 8 bytes
    assert (found.steps, found.arc_bytes.tolist()) == (2, [40, 0])
    found = cost("broadcast", steps, 16, pair, chunks=2)  # the second chunk is empty
    assert (found.steps, found.seconds * 1e6) == (1, pytest.approx(2.016))


@pytest.mark.parametrize(
    ("collective", "steps"), [("all_gather", 3), ("reduce_scatter", 3), ("all_reduce", 6)]
)
def test_a_ring_on_a_switch_takes_the_textbooks_time(collective, steps):
    found = shipped_cost("ring", collective, 64_000, STAR)
    assert found.seconds * 1e6 == pytest.approx(steps * (2 + 16))
    assert (found.steps, found.hops) == (steps, 2 * steps)
    assert found.arc_bytes.tolist() == [steps * 16_000] * 8


def test_the_messages_of_one_step_share_a_link():
    found = shipped_cost("all2all", "all_to_all", 48_000, LINE)
    assert found.arc_bytes.tolist() == [32_000] * 4
    assert found.seconds * 1e6 == pytest.approx(64 + (2 + 3))
