"""Topologies for tests."""

import random

from runner.model.topology import Link, Topology

RATES = (5, 12.5, 25, 50, 100, 300)
WIDE_RATES = (0.01, 0.1, 1, 10, 100, 1000)
LATENCIES = (0.5, 1, 2, 5)


def topology_of(*links, name="made_up"):
    """Each link is (end, end, gb_s) or (end, end, gb_s, latency_us). The latency is 1 otherwise."""
    ranks = {end for link in links for end in link[:2] if isinstance(end, int)}
    made = [Link((one, other), *(*figures, 1)[:2]) for one, other, *figures in links]
    return Topology(name, len(ranks), tuple(made))


def random_topology(seed, gpus=None, switches=None, rates=RATES):
    """Return a connected topology with unequal links. It has 2 to 8 GPUs and up to 3 switches.

    A random tree joins all ends, and up to two more links for each end close circles.
    """
    rng = random.Random(seed)
    if gpus is None:
        gpus = rng.randint(2, 8)
    if switches is None:
        switches = rng.choice([0, 0, 1, 2, 3])
    ends = [*range(gpus), *(f"switch{number}" for number in range(switches))]
    rng.shuffle(ends)
    pairs = {(rng.randrange(later), later) for later in range(1, len(ends))}
    for _ in range(rng.randint(0, 2 * len(ends)) if pairs else 0):
        pairs.add(tuple(sorted(rng.sample(range(len(ends)), 2))))
    links = [
        Link((ends[one], ends[other]), rng.choice(rates), rng.choice(LATENCIES))
        for one, other in sorted(pairs)
    ]
    return Topology(f"random_{seed}", gpus, tuple(links))
