"""The links between nodes."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from runner.analysis.links import holding, layouts
from runner.analysis.links.layouts import Pairs
from runner.analysis.links.pair_rates import Pair
from runner.model.collectives import COLLECTIVES
from runner.model.topology import End, Link, Topology


class Node(NamedTuple):
    ranks: range
    has_one_card: bool  # which each of its ranks can fill; otherwise each rank has an equal share

    @property
    def end(self) -> End:
        """Where the network meets the node."""
        if len(self.ranks) == 1:
            return self.ranks[0]
        return f"node{self.ranks[0] // len(self.ranks)}"


def links_of(
    nodes: Sequence[Node], pairs: Pairs, within: Sequence[Link], rows: pd.DataFrame, on_cpu: bool
) -> tuple[list[Link], str]:
    """Return the network that explains the pairs, and a sentence on it.

    `within` are the links within the nodes, and `rows` are the collectives over all ranks.
    """
    own_links = "Each pair of nodes has a link of its own"
    if _is_a_star(pairs):
        ports = _star(nodes, pairs)
        sentence = (
            "Each node has one port on a switch, since a pair runs at its slower node's rate."
        )
    elif not on_cpu and len(nodes) > 2:
        ports = _mesh_behind_ports(nodes, pairs)
        sentence = (
            "Each node has one port. Some pairs are slower than both of their ports, so the "
            "ports are joined by a link for each pair."
        )
    else:
        return _mesh(nodes, pairs), f"{own_links}."
    if not on_cpu:  # a GPU cluster's switches may reduce, which says nothing of its ports
        rows = rows.loc[[not COLLECTIVES[name].reduces for name in rows["operation"]]]
    with_ports = Topology("", nodes[-1].ranks.stop, (*within, *ports))
    if layouts.SLOW * holding.excess_rate(with_ports, rows) > 1:
        sentence = f"{own_links}, since a collective was too fast for shared ports."
        return _mesh(nodes, pairs), sentence
    return ports, sentence


def _is_a_star(pairs: Pairs) -> bool:
    """Return whether every pair runs at about the rate of the slower of its two nodes."""
    star = layouts.star("network")
    return len(pairs) > 1 and layouts.explains(layouts.links_of(star, pairs), star, pairs)


def _star(nodes: Sequence[Node], pairs: Pairs) -> list[Link]:
    links = layouts.links_of(layouts.star("network"), pairs)
    return links + _to_the_ranks(nodes, layouts.best_rates(pairs))


def _mesh_behind_ports(nodes: Sequence[Node], pairs: Pairs) -> list[Link]:
    links = layouts.links_of(layouts.mesh_behind_ports(""), _completed(nodes, pairs))
    return links + _to_the_ranks(nodes, layouts.best_rates(pairs))


def _mesh(nodes: Sequence[Node], pairs: Pairs) -> list[Link]:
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
