"""strategy=search beside the bound and the best shipped strategy. All times are predictions

Each search starts afresh, in a process of its own. Its seconds include verifying the schedule.
"""

import multiprocessing
import time

from benchmarks.common import show, show_share
from runner.config.topologies import topology_named
from runner.machine import host
from runner.schedules.cost import Traffic
from runner.schedules.search import rivals
from runner.schedules.strategy import SEARCH, Strategy, shipped
from runner.topologies.bounds import bound_s
from tests.helpers.topologies import random_topology

GIB = 1 << 30
MACHINES = {"dgx1": 1.1, "a100_x2": 1.1, "a100_x4": 1.1, "mi250_x2": 1.15, "torus_4x4": 1.1}
OTHER_COLLECTIVES = ("reduce_scatter", "all_reduce", "broadcast", "reduce", "all_to_all")


def searched(topology, operation, size):
    """Return the schedule's cost, the bound, the best shipped time, and the search's seconds."""
    size -= size % (16 * topology.gpus)
    start = time.perf_counter()
    schedule = Strategy(shipped()[SEARCH]).verified(
        operation, topology.nodes, 0, {}, size, topology
    )
    seconds = time.perf_counter() - start
    cost = Traffic.of(schedule, topology).cost(size)
    best_shipped, _ = rivals.fastest(operation, topology, size, 0)
    return cost, bound_s(topology, operation, size), best_shipped, seconds


def afresh(cases):
    with multiprocessing.get_context("fork").Pool(host.cores(), maxtasksperchild=1) as pool:
        return pool.starmap(searched, cases, chunksize=1)


def show_search(what, result, most=None):
    cost, bound, best_shipped, seconds = result
    times = f"{cost.seconds * 1e3:.2f} ms", f"{bound * 1e3:.2f} ms"
    show(f"{what} / the bound", *times, cost.seconds / bound, most=most)
    print(
        f"      {cost.steps} steps, found in {seconds:.0f} s; "
        f"the best shipped takes {best_shipped / bound:.2f} of the bound"
    )


def show_ratios(what, results):
    ratios = sorted(cost.seconds / bound for cost, bound, _, _ in results)
    print(f"  all_gather, 1 GiB, {what}:")
    show_share("within 10% of the bound", [ratio <= 1.1 for ratio in ratios], least=1)
    print(f"      median {ratios[len(ratios) // 2]:.3f} of the bound, at worst {ratios[-1]:.3f}")


def main(machine):
    machines = [topology_named(name) for name in MACHINES]
    results = []
    for name, size in (("1 GiB", GIB), ("16 GiB", 16 * GIB)):
        found = afresh([(topology, "all_gather", size) for topology in machines])
        for topology, result in zip(machines, found, strict=True):
            show_search(f"all_gather, {name}, {topology.name}", result, MACHINES[topology.name])
        results += found
    ((small, *_),) = afresh([(machines[0], "all_gather", 1024)])
    show("all_gather, 1 KiB, dgx1: steps", small.steps, 2, small.steps / 2, most=1)

    for switches in (0, 1, 2):
        irregular = [random_topology(seed, 6 + 2 * seed, switches) for seed in range(14)]
        found = afresh([(topology, "all_gather", GIB) for topology in irregular])
        show_ratios(f"6 to 32 GPUs with random links and {switches} switches", found)
        results += found
    tangles = [random_topology(seed, 2 + seed % 3, switches=3) for seed in range(30)]
    found = afresh([(topology, "all_gather", GIB) for topology in tangles])
    show_ratios("2 to 4 GPUs with random links and 3 switches", found)
    results += found
    slowest = max(seconds for *_, seconds in results)
    show(
        "the slowest of these searches / a minute", f"{slowest:.0f} s", "60 s", slowest / 60, most=1
    )

    cases = [(topology, name, GIB) for name in OTHER_COLLECTIVES for topology in machines]
    cases += [
        (topology_named(name), "all_gather", GIB)
        for name in ("rails_8x8", "torus_8x8", "mi250_4x16")
    ]
    found = afresh(cases)
    for (topology, name, _), result in zip(cases, found, strict=True):
        show_search(f"{name}, 1 GiB, {topology.name}", result)
    is_no_slower = [cost.seconds <= best for cost, _, best, _ in results + found]
    show_share("no slower than the best shipped strategy", is_no_slower, least=1)
