"""Which links a message takes."""

from collections import Counter
from itertools import permutations

import pytest

from runner.topologies.routes import routes_of
from tests.helpers.topologies import random_topology, topology_of


def route(topology, sender, receiver):
    """Return the share of each (tail, head), the hops, the microseconds, and if ranks relay."""
    routes = routes_of(topology)
    graph = routes.graph
    pair = sender * topology.gpus + receiver
    shares = {
        (graph.ends[graph.tails[arc]], graph.ends[graph.heads[arc]]): share
        for arc, share in enumerate(routes.shares[[pair]].toarray()[0])
        if share
    }
    return shares, routes.hops[pair], round(routes.latencies[pair] * 1e6, 9), routes.relayed[pair]


def test_a_message_takes_one_direction_of_each_link():
    topology = topology_of((0, "s", 50, 1), (1, "s", 50, 2))
    assert route(topology, 0, 1) == ({(0, "s"): 1, ("s", 1): 1}, 2, 3, False)
    assert route(topology, 1, 0) == ({(1, "s"): 1, ("s", 0): 1}, 2, 3, False)
    assert route(topology, 1, 1) == ({}, 0, 0, False)


def test_the_fewest_links_win_unless_they_are_far_slower():
    switch = (0, "s", 300), (1, "s", 300)
    assert route(topology_of((0, 1, 75), *switch), 0, 1) == ({(0, 1): 1}, 1, 1, False)
    through = {(0, "s"): 1, ("s", 1): 1}
    assert route(topology_of((0, 1, 70), *switch), 0, 1) == (through, 2, 2, False)


def test_a_longer_way_through_switches_wins_over_a_relay():
    topology = topology_of((0, 1, 50), (1, 2, 50), (0, "a", 50), ("a", "b", 50), ("b", 2, 50))
    assert route(topology, 0, 2) == ({(0, "a"): 1, ("a", "b"): 1, ("b", 2): 1}, 3, 3, False)


def test_ranks_relay_where_nothing_else_leads_to_the_receiver():
    topology = topology_of((0, 1, 50, 1), (1, "s", 50, 2), ("s", 2, 50, 4))
    assert route(topology, 0, 2) == ({(0, 1): 1, (1, "s"): 1, ("s", 2): 1}, 3, 7, True)
    assert route(topology, 1, 2) == ({(1, "s"): 1, ("s", 2): 1}, 2, 6, False)


def test_equal_ways_share_by_their_slowest_links_and_the_last_to_arrive_counts():
    topology = topology_of((0, "a", 30), ("a", 1, 100), (0, "b", 100, 5), ("b", 1, 10))
    shares = {(0, "a"): 0.75, ("a", 1): 0.75, (0, "b"): 0.25, ("b", 1): 0.25}
    assert route(topology, 0, 1) == (shares, 2, 6, False)


def test_a_much_slower_way_is_left_out_with_its_latency():
    topology = topology_of((0, "nv", 300), ("nv", 1, 300), (0, "rail", 25, 9), ("rail", 1, 25, 9))
    assert route(topology, 0, 1) == ({(0, "nv"): 1, ("nv", 1): 1}, 2, 2, False)


def test_ways_that_part_in_the_middle_meet_again():
    spines = [(leaf, spine, 25) for leaf in ("a", "b") for spine in ("x", "y")]
    shares, *_ = route(topology_of((0, "a", 50), (1, "b", 50), *spines), 0, 1)
    halves = dict.fromkeys([("a", "x"), ("a", "y"), ("x", "b"), ("y", "b")], 0.5)
    assert shares == {(0, "a"): 1, ("b", 1): 1} | halves


@pytest.mark.parametrize("seed", range(8))
def test_every_byte_arrives_over_as_many_links_as_the_route_has(seed):
    topology = random_topology(seed)
    for sender, receiver in permutations(range(topology.gpus), 2):
        shares, hops, _, is_relayed = route(topology, sender, receiver)
        held = Counter({sender: 1, receiver: -1})
        for (tail, head), share in shares.items():
            held[tail] -= share
            held[head] += share
        assert max(map(abs, held.values())) < 1e-12
        assert sum(shares.values()) == pytest.approx(hops)
        assert is_relayed == any(isinstance(end, int) for end in held.keys() - {sender, receiver})
