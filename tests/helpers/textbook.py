"""Made-up runs on a cluster whose collectives take the times that textbooks give."""

import math

from tests.helpers.support import made_up

SIZES = [1 << power for power in range(2, 33, 2)]
LATENCY, RATE = 5e-6, 25e9  # of a link between nodes


def ring(nodes, size, steps=1):
    ranks = 8 * nodes
    return steps * (ranks - 1) * (LATENCY + size / ranks / RATE)


def tree(nodes, size):
    return 2 * math.log2(8 * nodes) * LATENCY + 2.2 * size / RATE


def pairs(nodes, size):
    return 8 * max(nodes - 1, 0.1) * (LATENCY + size / (8 * nodes) / RATE)


def runs(law, counts=(1, 2, 4, 8), each=8, **columns):
    columns = {"strategy": "library"} | columns
    return [
        made_up(size, law(nodes, size), hosts=nodes, ranks=each * nodes, **columns)
        for nodes in counts
        for size in SIZES
    ]


def links(shared_card=False):
    def link(rate):
        return lambda nodes, size: LATENCY + size / rate

    own = {"operation": "sendrecv", "strategy": "ring"}
    rails = runs(link(RATE / 8), (2,), 1, group="rail", **own) * shared_card
    return runs(link(10 * RATE), (1,), **own) + runs(link(RATE), (2,), **own) + rails
