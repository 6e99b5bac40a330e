"""Bounds on topologies: the time for 256 GPUs, and how tight an all-to-all's is

Times are a process's CPU seconds, summed over its threads. It takes about three minutes.
"""

import random
import time
from dataclasses import replace

from benchmarks.common import show
from runner.config.topologies import topology_named
from runner.topologies.bounds import bound_s, communicating_pairs, prices
from runner.topologies.bounds.best_prices import best_prices
from runner.topologies.graph import graph_of
from tests.helpers.topologies import WIDE_RATES, random_topology, topology_of

COLLECTIVES = ("all_gather", "reduce_scatter", "broadcast", "reduce", "all_reduce", "all_to_all")
FAMILIES = ("torus_16x16", "mesh_8x32", "ring_256", "rails_32x8", "mi250_16x16", "full_mesh_256")


def fat_tree(gpus):
    """Boxes of 8 GPUs, a leaf switch for two boxes, and 8 spines with half the leaves' rate."""
    boxes = [(rank, f"nvswitch{rank // 8}", 300) for rank in range(gpus)]
    leaves = [(rank, f"leaf{rank // 16}", 25) for rank in range(gpus)]
    spines = [(f"leaf{leaf}", f"spine{n}", 25) for leaf in range(gpus // 16) for n in range(8)]
    return topology_of(*boxes, *leaves, *spines, name=f"fat tree of {gpus}")


def uneven(topology):
    """Slow each link by up to 20%, which leaves no two things alike."""
    rng = random.Random(0)
    links = tuple(link._replace(gb_s=link.gb_s * rng.uniform(0.8, 1)) for link in topology.links)
    return replace(topology, name=f"{topology.name}, uneven", links=links)


def large_topologies():
    regular = [*map(topology_named, FAMILIES), fat_tree(256)]
    irregular = {
        "irregular": random_topology(0, 256, switches=0, rates=[25, 50]),
        "irregular, 32 switches": random_topology(5, 256, switches=32),
        "irregular, 0.01 to 1,000 GB/s": random_topology(6, 256, switches=32, rates=WIDE_RATES),
        "irregular, 1,024 switches": random_topology(7, 256, switches=1024),
    }
    named = [replace(topology, name=name) for name, topology in irregular.items()]
    return [*regular, *map(uneven, regular), *named]


def exchange_on(topology):
    return graph_of(topology), communicating_pairs("all_to_all", topology.gpus)


def seconds_for(topology, collective):
    start = time.process_time()
    bound_s(topology, collective, 1 << 30)
    return time.process_time() - start


def tightness(topology):
    exchange = exchange_on(topology)
    if best_prices(*exchange) is not None:
        return "exact"
    bound, reached = prices.adjust_prices(*exchange)
    return f"{bound / reached:.1%}"


def main(machine):
    print("  The last column is the all-to-all's bound over the time of the best routes found.")
    print(f"  {'':<32}" + "".join(f"{collective:>15}" for collective in COLLECTIVES))
    slowest = 0
    for topology in large_topologies():
        seconds = [seconds_for(topology, collective) for collective in COLLECTIVES]
        slowest = max(slowest, *seconds)
        cells = "".join(f"{each:>13.1f} s" for each in seconds)
        print(f"  {topology.name:<32}{cells}{tightness(topology):>9}", flush=True)
    show("the slowest / the limit", f"{slowest:.1f} s", "30 s", slowest / 30, most=1)

    print("  An all-to-all's bound from the rounds / from the linear program, where both can run:")
    small = [*map(topology_named, ("torus_8x8", "rails_8x8", "mi250_4x16")), fat_tree(64)]
    for topology in [topology_named("mesh_16x16"), *map(uneven, small)]:
        exchange = exchange_on(topology)
        exact = prices.bound_at(*exchange, best_prices(*exchange))
        rounds = prices.adjust_prices(*exchange).bound
        show(topology.name, f"{rounds * 1e9:.2f} ns", f"{exact * 1e9:.2f} ns", rounds / exact)
