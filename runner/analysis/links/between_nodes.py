"""The links between nodes."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from runner.analysis.links import layouts
from runner.analysis.links.layouts import Pairs
from runner.analysis.links.pair_rates import Pair
from runner.model.topology import End, Link


class Node(NamedTuple):
    ranks: range
    has_one_card: bool  # which each of its ranks can fill; otherwise each rank has an equal share

    @property
    def end(self) -> End:
        """Where the network meets the node."""
        if len(self.ranks) == 1:
            return self.ranks[0]
        return f"node{self.ranks[0] // len(self.ranks)}"


def is_a_star(pairs: Pairs) -> bool:
    """Return whether every pair runs at about the rate of the slower of its two nodes."""
    star = layouts.star("network")
    return len(pairs) > 1 and layouts.explains(layouts.links_of(star, pairs), star, pairs)


def star(nodes: Sequence[Node], pairs: Pairs) -> list[Link]:
    links = layouts.links_of(layouts.star("network"), pairs)
    return links + _to_the_ranks(nodes, layouts.best_rates(pairs))


def mesh_behind_ports(nodes: Sequence[Node], pairs: Pairs) -> list[Link]:
    links = layouts.links_of(layouts.mesh_behind_ports(""), _completed(nodes, pairs))
    return links + _to_the_ranks(nodes, layouts.best_rates(pairs))


def mesh(nodes: Sequence[Node], pairs: Pairs) -> list[Link]:
    links = layouts.links_of(layouts.mesh, _completed(nodes, pairs))
    totals = {
        node.end: sum(link.gb_s for link in links if node.end in link.between) for node in nodes
    }
    return links + _to_the_ranks(nodes, totals)


def _completed(nodes: Sequence[Node], pairs: Pairs) -> Pairs:
    """Give a pair that was not measured the rate of its slower node, and the least latency."""
    best = layouts.best_rates(pairs)
    latencies = (pair.latency_us for pair in pairs.values() if pair.latency_us is not None)
    latency_us = min(latencies, default=None)
    assumed = {
        (one, other): Pair(min(best[one], best[other]), latency_us)
        for one, other in combinations([node.end for node in nodes], 2)
        if (one, other) not in pairs and (other, one) not in pairs
    }
    return {**assumed, **pairs}


def _to_the_ranks(nodes: Sequence[Node], rates: dict[End, float]) -> list[Link]:
    """Join each rank to its node's end of the network. The pairs' links have all the latency."""
    links = []
    for node in nodes:
        if len(node.ranks) > 1:
            shares = 1 if node.has_one_card else len(node.ranks)
            links += [Link((rank, node.end), rates[node.end] / shares, 0) for rank in node.ranks]
    return links
