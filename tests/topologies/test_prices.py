"""The searches for prices, which large all-to-alls depend on."""

import numpy as np
import pytest

from runner.config.topologies import topology_named
from runner.topologies.bounds import best_prices, communicating_pairs, paths, prices
from runner.topologies.bounds.symmetry import kinds_of
from runner.topologies.graph import graph_of
from tests.helpers.topologies import random_topology, topology_of


def exchange_on(topology, collective="all_to_all"):
    return graph_of(topology), communicating_pairs(collective, topology.gpus)


@pytest.mark.parametrize("collective", ["all_to_all", "sendrecv"])
@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=pytest.mark.long) for s in (5, 6, 7))])
def test_the_rounds_enclose_the_exact_time_closely(seed, collective):
    exchange = exchange_on(random_topology(seed, gpus=10, rates=[25, 50]), collective)
    exact = prices.bound_at(*exchange, best_prices.best_prices(*exchange))
    bound, reached = prices.adjust_prices(*exchange)
    assert 0.97 * exact < bound <= exact * (1 + 1e-9)
    assert exact * (1 - 1e-9) <= reached < 1.03 * exact


def test_the_rounds_end_on_the_cut_that_halves_a_mesh():
    bound, _ = prices.adjust_prices(*exchange_on(topology_named("mesh_3x6")))
    assert bound == pytest.approx(9 * 9 / (3 * 50e9), rel=1e-9, abs=0)


def test_the_rounds_take_over_where_the_program_is_too_large(monkeypatch):
    exchange = exchange_on(topology_of((0, 1, 10), (1, 2, 20)))
    monkeypatch.setattr(best_prices, "_MOST_CONSTRAINTS", 5)
    assert best_prices.best_prices(*exchange) is None
    assert prices.exchange(*exchange) == pytest.approx(2 / 10e9, rel=1e-3, abs=0)


@pytest.mark.parametrize("seed", range(5))
def test_the_arcs_earn_what_the_pairs_pay(seed):
    graph, pairs = exchange_on(random_topology(seed, gpus=20))
    rng = np.random.default_rng(seed)
    some_free = rng.integers(0, 4, graph.arcs).astype(float)
    pairs &= rng.random(pairs.shape) < 0.5
    paid = paths.distances(graph, some_free)[:, :20][pairs].sum()
    assert paths.loads(graph, some_free, pairs) @ some_free == paid


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("torus_6x6", 1), ("torus_4x8", 2), ("full_mesh_9", 1), ("rails_4x8", 4), ("mesh_1x5", 4)],
)
def test_arcs_that_are_alike_share_a_price(name, kinds):
    assert len(set(kinds_of(*exchange_on(topology_named(name))).of_arcs)) == kinds
