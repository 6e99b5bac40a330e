"""The bound against published optima, closed forms, brute force and the shipped schedules."""

import random
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import pytest

from runner.config.topologies import topology_named
from runner.model.errors import Unsupported
from runner.model.topology import Topology
from runner.schedules.cost import Traffic
from runner.schedules.strategy import Strategy, shipped
from runner.topologies.bounds import bound_s
from tests.helpers import brute_force
from tests.helpers.support import ROOT
from tests.helpers.topologies import RATES, WIDE_RATES, random_topology, topology_of

SHARED = ROOT.parent / "shared" / "topologies"
SIX = ("all_gather", "reduce_scatter", "broadcast", "reduce", "all_to_all", "all_reduce")
ALL = (*SIX, "gather", "scatter", "sendrecv")
GIB = 1 << 30
HUGE = 5040 * GIB  # it divides into slices, and no latency matters
OPTIMA = {  # of an all-gather, in GB/s
    "dgx1": 171.43,
    "a100_x2": 346.67,
    "a100_x4": 266.67,
    "mi250_x2": 354.13,
    "torus_4x4": 213.33,
}


def gb_s(topology, collective, size=HUGE, root=0):
    return size / bound_s(topology, collective, size, root) / 1e9


@pytest.mark.parametrize("name", OPTIMA)
def test_shipped_machines_have_their_known_optima(name):
    assert gb_s(topology_named(name), "all_gather", GIB) == pytest.approx(OPTIMA[name], abs=0.005)


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared/topologies")
@pytest.mark.parametrize("name", OPTIMA)
def test_the_public_files_have_their_known_optima(name):
    topology = topology_named(str(SHARED / f"{name}.yaml"))
    assert gb_s(topology, "reduce_scatter", GIB) == pytest.approx(OPTIMA[name], abs=0.005)


@pytest.mark.parametrize("n", [2, 5])
def test_on_one_switch_the_bound_is_the_ports_rate_as_busbw(n):
    star = topology_of(*[(rank, "switch", 100) for rank in range(n)])
    expected = dict.fromkeys(ALL, 100 * n / (n - 1))
    expected |= {"broadcast": 100, "reduce": 100, "sendrecv": 100, "all_reduce": 50 * n / (n - 1)}
    assert {collective: gb_s(star, collective) for collective in ALL} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "collective", "expected"),
    [
        ("ring_8", "all_gather", 2 * 50 * 8 / 7),
        ("ring_8", "broadcast", 2 * 50),
        ("ring_8", "all_reduce", 50 * 8 / 7),
        ("ring_8", "all_to_all", 8 * 2 * 50 / 16),  # 16 slices cross two links
        ("ring_8", "sendrecv", 50 * (1 + 1 / 7)),  # some bytes go the long way round
        ("full_mesh_6", "all_to_all", 6 * 50),
        ("full_mesh_6", "all_reduce", 3 * 50),  # the links make three spanning trees
        ("torus_4x8", "all_to_all", 32 * 8 * 50 / 256),  # 256 slices cross eight links
        ("rails_4x8", "all_reduce", 8 * 25 * 4 / 6),  # the boxes are like four GPUs on a switch
    ],
)
def test_closed_forms(name, collective, expected):
    assert gb_s(topology_named(name), collective) == pytest.approx(expected)


def test_an_all_reduce_can_beat_a_reduce_scatter_and_an_all_gather():
    line = topology_of((0, 1, 10), (1, 2, 10))
    assert gb_s(line, "all_reduce") == pytest.approx(10)
    assert gb_s(line, "reduce_scatter") == gb_s(line, "all_gather") == pytest.approx(15)


def test_a_small_size_takes_the_longest_of_the_shortest_ways():
    topology = topology_of((0, 1, 50, 1), (1, "s", 50, 0), ("s", 2, 50, 2), (0, 2, 50, 9))
    microseconds = {collective: bound_s(topology, collective, 48, 1) * 1e6 for collective in ALL}
    from_the_middle = dict.fromkeys(["broadcast", "reduce", "gather", "scatter"], 2)
    assert microseconds == pytest.approx(dict.fromkeys(ALL, 3) | from_the_middle)


def test_latency_and_bandwidth_are_not_added():
    assert bound_s(topology_of((0, 1, 1, 1)), "broadcast", 1000) == pytest.approx(1e-6)


def test_there_is_no_bound_without_known_bytes_on_a_link():
    pair = topology_of((0, 1, 50))
    assert bound_s(pair, "barrier", GIB) is None
    assert bound_s(pair, "all_to_all_v", GIB) is None
    assert bound_s(pair, "all_gather", 1) is None
    assert bound_s(Topology("alone", 1, ()), "all_reduce", GIB) is None


def best_algorithms(topology, root):
    """Return the nanoseconds for each byte of the whole buffer."""
    n = topology.gpus
    ranks = range(n)
    to_the_root = [(rank, root) for rank in ranks if rank != root]
    to_the_next = [(rank, (rank + 1) % n) for rank in ranks]
    return {
        "all_reduce": brute_force.best_all_reduce(topology),
        "all_gather": brute_force.best_broadcasts(topology, ranks) / n,
        "broadcast": brute_force.best_broadcasts(topology, [root]),
        "gather": brute_force.best_exchange(topology, to_the_root) / n,
        "all_to_all": brute_force.best_exchange(topology, permutations(ranks, 2)) / n,
        "sendrecv": brute_force.best_exchange(topology, to_the_next),
    }


def few_and_many(quick, long):
    """Return a range of seeds for the quick tests, and one for the long tests."""
    many = pytest.param(range(quick, quick + long), id="many", marks=pytest.mark.long)
    return [pytest.param(range(quick), id="few"), many]


@pytest.mark.parametrize("seeds", few_and_many(quick=3, long=12))
@pytest.mark.parametrize("rates", [RATES, WIDE_RATES, [25]], ids=["unequal", "wide", "equal"])
def test_the_best_algorithm_takes_just_as_long_as_the_bound(rates, seeds):
    for seed in seeds:
        switches = seed % 3
        topology = random_topology(seed, gpus=5 - switches, switches=switches, rates=rates)
        root = seed % topology.gpus
        for collective, best in best_algorithms(topology, root).items():
            found = 1 / gb_s(topology, collective, root=root)
            assert found == pytest.approx(best, rel=1e-5), (seed, collective)


@pytest.mark.parametrize("seeds", few_and_many(quick=4, long=30))
def test_no_cut_is_better_than_the_one_found(seeds):
    for seed in seeds:
        topology = random_topology(seed, gpus=7, rates=WIDE_RATES if seed % 2 else RATES)
        cuts = [(ranks, rate) for ranks, rate in brute_force.cuts(topology) if 0 < len(ranks) < 7]
        assert gb_s(topology, "reduce") == pytest.approx(min(rate for _, rate in cuts))
        for_each_gpu = min(rate / len(ranks) for ranks, rate in cuts)
        assert gb_s(topology, "reduce_scatter") == pytest.approx(7 * for_each_gpu)


def test_rates_may_be_as_far_apart_as_a_file_allows(capfd):
    fast = [(0, 1, 1e6), (1, 2, 1e6), (0, 2, 1e6), (3, 4, 1e6)]
    topology = topology_of(*fast, (0, 3, 1e-6), (2, 4, 1e-6))
    assert gb_s(topology, "broadcast") == pytest.approx(2e-6)
    assert gb_s(topology, "all_reduce") == pytest.approx(2e-6)
    assert gb_s(topology, "all_gather") == pytest.approx(2e-6 * 5 / 3)
    assert gb_s(topology, "all_to_all") == pytest.approx(2e-6 * 5 / 6, rel=2e-3)
    assert capfd.readouterr() == ("", "")


def shares_of_the_bound(seed, strategies, speedup=1):
    """Return bound / time by strategy, collective and size.

    The schedules get `speedup` times the rates that the bound assumes.
    """
    rng = random.Random(seed)
    topology = random_topology(seed, gpus=rng.randint(2, 6))
    links = tuple(link._replace(gb_s=link.gb_s * speedup) for link in topology.links)
    used = replace(topology, links=links)
    root = rng.randrange(topology.gpus)
    sizes = [rng.randint(6, 100), rng.randint(10**4, 10**6), GIB]
    shares = {}
    for name in strategies:
        strategy = Strategy(shipped()[name])
        for collective in strategy.functions().keys() & ALL:
            for size in sizes:
                with suppress(Unsupported):
                    schedule = strategy.verified(collective, used.nodes, root, {}, size, used)
                    seconds = Traffic.of(schedule, used).cost(size).seconds
                    bound = bound_s(topology, collective, size, root)
                    shares[name, collective, size] = bound / seconds
    return shares


def above_one(shares):
    return {case: share for case, share in shares.items() if share > 1 + 1e-9}


FIXED = sorted(shipped().keys() - {"search"})


@pytest.mark.parametrize("seeds", few_and_many(quick=4, long=16))
def test_no_shipped_schedule_beats_the_bound(seeds):
    for seed in seeds:
        shares = shares_of_the_bound(seed, FIXED)
        assert {collective for _, collective, _ in shares} >= set(SIX)
        assert not above_one(shares), seed


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_no_searched_schedule_beats_the_bound(seed):
    shares = shares_of_the_bound(seed, ["search"])
    assert {collective for _, collective, _ in shares} >= set(SIX)
    assert not above_one(shares)


def test_schedules_beat_a_bound_that_is_one_percent_too_high():
    beaten = above_one(shares_of_the_bound(2, FIXED, speedup=1.01))
    assert {collective for _, collective, _ in beaten} >= set(SIX)
