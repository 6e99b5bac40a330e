"""`strategy=search`, and the command that saves its schedules."""

import subprocess
import sys
from itertools import product

import numpy as np
import pytest

from runner.config.topologies import topology_named
from runner.model.code import Source
from runner.model.errors import Unsupported
from runner.schedules import in_place
from runner.schedules.cost import Traffic
from runner.schedules.search import trees
from runner.schedules.strategy import Strategy, pack, shipped
from runner.topologies.bounds import bound_s
from tests.helpers.support import ROOT, SEARCHED
from tests.helpers.topologies import WIDE_RATES, random_topology, topology_of

GIB = 1 << 30
SIX = SEARCHED.removeprefix("operation=").split(",")
SEARCH = Strategy(shipped()["search"])
# The ring of the ranks' numbers has the slow link, and a fast link lies across it.
KITE = topology_of((0, 1, 5), (1, 2, 50), (2, 3, 50), (3, 0, 25), (0, 2, 50))


def searched(topology, collective, size, root=0, **more):
    return SEARCH.verified(collective, topology.nodes, root, {}, size, topology, **more)


def cost(topology, collective, size, root=0):
    return Traffic.of(searched(topology, collective, size, root), topology).cost(size)


def best_shipped_s(topology, collective, size, root):
    times = []
    for strategy in map(Strategy, shipped().values()):
        if strategy != SEARCH and collective in strategy.functions():
            try:
                schedule = strategy.verified(collective, topology.nodes, root)
            except Unsupported:
                continue
            times.append(Traffic.of(schedule, topology).cost(size).seconds)
    return min(times)


@pytest.mark.parametrize("seed", range(10))
def test_a_spanning_tree_is_the_cheapest_of_all(seed):
    costs = np.random.default_rng(seed).integers(1, 30, (5, 5)).astype(float)
    np.fill_diagonal(costs, np.inf)

    def reaches_the_root(parents, rank):
        for _ in range(4):
            rank = rank and parents[rank - 1]
        return rank == 0

    least = min(
        costs[parents, range(1, 5)].sum()
        for parents in product(range(5), repeat=4)
        if all(reaches_the_root(parents, rank) for rank in range(1, 5))
    )
    tree = trees.spanning(costs, root=0, cost_of_depth=1e-6)
    assert sorted(receiver for _, receiver in tree) == [1, 2, 3, 4]
    assert sum(costs[hop] for hop in tree) == least


def test_among_equally_cheap_trees_the_shallowest_is_taken():
    costs = np.where(np.eye(4), np.inf, 1)
    assert trees.spanning(costs, root=3, cost_of_depth=0.01) == ((3, 0), (3, 1), (3, 2))


def test_a_small_all_gather_takes_two_steps_over_the_dgx1s_own_links():
    found = cost(topology_named("dgx1"), "all_gather", 1024)
    assert (found.steps, found.hops, found.is_relayed) == (2, 2, False)


@pytest.mark.parametrize(
    "collective",
    [
        "all_gather",
        *(pytest.param(name, marks=pytest.mark.long) for name in SIX if name != "all_gather"),
    ],
)
def test_a_large_collective_comes_near_the_bound(collective):
    bound = bound_s(KITE, collective, GIB, 1)
    assert bound <= cost(KITE, collective, GIB, 1).seconds <= 1.05 * bound
    assert best_shipped_s(KITE, collective, GIB, 1) > 1.2 * bound


@pytest.mark.long
@pytest.mark.parametrize("name", ["dgx1", "a100_x2"])
def test_a_known_machines_all_gather_is_within_a_tenth_of_its_optimum(name):
    best_gb_s = {"dgx1": 171.43, "a100_x2": 346.67}[name]
    assert 1 <= cost(topology_named(name), "all_gather", GIB).seconds * best_gb_s * 1e9 / GIB <= 1.1


@pytest.mark.long
def test_an_all_reduce_passes_a_weak_rank_only_once_each_way():
    """A reduce-scatter and an all-gather would each move most of the buffer over its link."""
    weak = topology_of((0, 1, 100), (1, 2, 100), (2, 0, 100), (2, 3, 1))
    assert cost(weak, "all_reduce", GIB).seconds <= 1.05 * GIB / 1e9


@pytest.mark.long
@pytest.mark.parametrize("seed", range(6))
def test_it_is_never_slower_than_a_shipped_strategy(seed):
    topology = random_topology(seed, gpus=2 + seed % 4, rates=WIDE_RATES[seed % 2 * 3 :])
    root = seed % topology.gpus
    for collective, size in product(SIX[seed % 2 :: 2], (960, 960 << 10)):
        rival = best_shipped_s(topology, collective, size, root)
        assert cost(topology, collective, size, root).seconds <= rival


@pytest.mark.parametrize("rates", [(1e-6, 1e-6, 25), (1e6, 1e6, 1e-6)])
def test_rates_that_are_far_apart(rates):
    line = topology_of(*[(rank, rank + 1, rate) for rank, rate in enumerate(rates)])
    bound = bound_s(line, "all_to_all", 1024)
    assert 0.999 * bound <= cost(line, "all_to_all", 1024).seconds <= 1.05 * bound


def test_in_place_it_passes_over_a_shipped_schedule_that_has_no_such_form():
    switch = topology_named("switch_3")
    assert len(searched(switch, "all_reduce", 48).steps) == 1
    assert in_place.rewritten(searched(switch, "all_reduce", 48, in_place=True)).steps


def test_too_large_a_topology_is_declined():
    with pytest.raises(Unsupported, match="up to 64 GPUs and 512 links, and ring_65 has 65 and 65"):
        searched(topology_named("ring_65"), "all_gather", 65 << 20)


def test_uneven_slices_are_declined():
    with pytest.raises(Unsupported, match="takes all slices to be equal"):
        searched(KITE, "all_to_all_v", 1024)


@pytest.mark.long
def test_another_process_finds_the_same_schedule():
    script = (
        f"from tests.schedules.test_search import *; "
        f"sys.stdout.buffer.write(pack(searched(KITE, 'all_reduce', {GIB})))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=True)
    searched(KITE, "all_reduce", 1 << 20)  # what came before makes no difference either
    assert done.stdout == pack(searched(KITE, "all_reduce", GIB))


@pytest.mark.long
def test_its_schedules_give_right_results_on_every_executor(run):
    every = SEARCHED, "executor=local,mapped,distributed"
    slow = "topology=mesh_3", "topology.gb_s=0.1"  # so that these sizes are pipelined
    rows = run("strategy=search", *slow, *every, "root=2", "sizes=[100,40004]").ok_rows()
    assert len(rows) == 6 * 3 * 2


def test_a_saved_strategy_has_the_searched_schedules(call, tmp_path):
    wanted = "--operation=all_gather,broadcast", "--root=1", "--sizes=96,96KiB"
    result = call("search", "--topology=mesh_3", *wanted, "--out=line.py")
    assert result.code == 0 and "all_gather at 96 KiB: " in result.out
    saved = Strategy(Source.of_file("strategy", str(tmp_path / "line.py")))
    line = topology_named("mesh_3")
    for collective, (size, nearest) in product(saved.functions(), [(960, 96), (9600, 96 << 10)]):
        schedule = saved.verified(collective, line.nodes, 1, {}, size)
        assert pack(schedule) == pack(searched(line, collective, nearest, 1))
    with pytest.raises(Unsupported, match="searched for root 1"):
        saved.verified("broadcast", line.nodes, 0, {}, 96)
    with pytest.raises(Unsupported, match="searched for 3 ranks"):
        saved.verified("all_gather", [range(4)], 0, {}, 96)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--out=taken.py", "exists already"),
        ("--out=ring.py", "has a strategy named ring"),
        ("--out=a.txt", "must end in .py"),
        (
            "--out=a.py --operation=all_to_all_v",
            "the search has no all_to_all_v; it has all_reduce",
        ),
        ("--out=a.py --operation=all_gather --sizes=8", "less than 16 bytes"),
        ("--out=a.py --root=1", "--root has no effect"),
    ],
)
def test_the_command_refuses(call, write, tmp_path, arguments, cause):
    write("taken.py", "mine")
    result = call("search", "--topology=mesh_3", *arguments.split())
    assert result.code == 2 and cause in result.err
    assert [path.read_text() for path in tmp_path.glob("*.py")] == ["mine"]


@pytest.mark.parametrize("command", ["predict --strategy=search", "draw search"])
def test_what_the_run_gives_the_search_is_no_argument(call, command):
    result = call(*command.split(), "strategy.in_place=true", "--topology=mesh_3")
    assert result.code == 2 and "this strategy takes no arguments" in result.err
