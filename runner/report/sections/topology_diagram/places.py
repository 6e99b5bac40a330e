"""Where a topology's ranks and switches stand in its figure. No layout has a random part."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import dist, inf

import networkx as nx
import numpy as np

from runner.model.topology import End, Link, Topology
from runner.topologies.graph import Floats, graph_of

_MOST_ON_A_CIRCLE = 12
_LONGEST_LINK = 2.0  # in a free layout, as a multiple of the fastest link's length

_Places = dict[End, tuple[float, float]]


@dataclass(frozen=True)
class Places:
    points: Floats  # an x and a y for each vertex of the topology's `Graph`
    in_layers: bool  # x and y may then have scales of their own


def places_of(topology: Topology) -> Places:
    """Choose the layout that people would draw by hand, and else a free one."""
    joins_ranks = any(set(link.between).isdisjoint(topology.switches) for link in topology.links)
    ends = graph_of(topology).ends
    if not joins_ranks:
        found = _in_layers(topology)
    elif columns := _columns_of_a_grid(topology):
        found = {rank: (rank % columns, -(rank // columns)) for rank in range(topology.gpus)}
    elif len(ends) <= _MOST_ON_A_CIRCLE:
        found, free = _on_a_circle(ends), _free(topology)
        if _is_roomy(free) and _crossings(topology, free) < _crossings(topology, found) / 2:
            found = free
    elif _is_dense(topology):
        found = _on_a_circle(ends)
    else:
        found = _free(topology)
    return Places(np.array([found[end] for end in ends], float), in_layers=not joins_ranks)


def _on_a_circle(ends: Sequence[End]) -> _Places:
    angles = 2 * np.pi * (np.arange(len(ends)) + 0.5) / len(ends)
    return {end: (np.sin(at), np.cos(at)) for end, at in zip(ends, angles, strict=True)}


def _crossings(topology: Topology, places: _Places) -> int:
    """Count the pairs of links that cross if they are drawn straight."""

    def parts(link: Link, other: Link) -> bool:
        """Whether the ends of `other` lie on different sides of the line through `link`."""
        start, end, one, two = (complex(*places[at]) for at in (*link.between, *other.between))
        return ((one - start) / (end - start)).imag * ((two - start) / (end - start)).imag < -1e-9

    return sum(parts(a, b) and parts(b, a) for a, b in combinations(topology.links, 2))


def _is_roomy(places: _Places) -> bool:
    """Whether the ends are far enough apart for a paper's column."""
    distances = [dist(one, other) for one, other in combinations(places.values(), 2)]
    return min(distances) >= max(distances) / 5


def _is_dense(topology: Topology) -> bool:
    """Whether a third of all pairs have a link. On a circle, no link passes over a third end."""
    count = graph_of(topology).vertices
    return len(topology.links) >= count * (count - 1) / 6


def _in_layers(topology: Topology) -> _Places:
    """The ranks form a row, and each tier of switches a row above it.

    Where ranks have several switches, each rank's fastest one stands below: an NVSwitch.
    """
    fastest: dict[End, End] = {
        rank: max(links := topology.links_of(rank), key=lambda end: links[end].gb_s)
        for rank in range(topology.gpus)
    }
    switches = list(dict.fromkeys(fastest.values()))
    row: list[End] = sorted(fastest, key=lambda rank: switches.index(fastest[rank]))
    found: _Places = {rank: (place, 0) for place, rank in enumerate(row)}
    if any(len(topology.links_of(rank)) > 1 for rank in row):
        found |= _row_of(topology, switches, found, y=-0.6)
    height = 0
    while neighbours := [
        end for own in found for end in topology.links_of(own) if end not in found
    ]:
        height += 1
        found |= _row_of(topology, list(dict.fromkeys(neighbours)), found, y=height)
    return found


def _row_of(topology: Topology, switches: list[End], placed: _Places, y: float) -> _Places:
    """Each switch stands amid its neighbours. If those places crowd, the row is spread evenly."""
    middles = {
        switch: float(
            np.mean([placed[end][0] for end in topology.links_of(switch) if end in placed])
        )
        for switch in switches
    }
    in_order = sorted(switches, key=middles.__getitem__)
    xs = np.array([middles[switch] for switch in in_order])
    even_gap = topology.gpus / len(switches)
    if np.diff(xs).min(initial=inf) < 0.75 * even_gap:
        xs = (np.arange(len(switches)) + 0.5) * even_gap - 0.5
    return {switch: (x, y) for switch, x in zip(in_order, xs.tolist(), strict=True)}


def _columns_of_a_grid(topology: Topology) -> int | None:
    """Return the width at which the ranks form a mesh or a torus of two dimensions, if any."""
    gpus = topology.gpus
    if topology.switches:
        return None
    pairs = {tuple(sorted(map(int, link.between))) for link in topology.links}
    for columns in range(2, gpus // 2 + 1):
        if gpus % columns:
            continue
        across = {(rank, rank + 1) for rank in range(gpus) if (rank + 1) % columns}
        down = {(rank, rank + columns) for rank in range(gpus - columns)}
        wraps = {(first, first + columns - 1) for first in range(0, gpus, columns)}
        wraps |= {(top, top + gpus - columns) for top in range(columns)}
        if across | down <= pairs <= across | down | wraps:
            return columns
    return None


def _free(topology: Topology) -> _Places:
    """Use Kamada and Kawai's layout, in which slow links are longer. It lies on its long side."""
    fastest = max(link.gb_s for link in topology.links)
    graph = nx.Graph()
    graph.add_nodes_from(graph_of(topology).ends)
    for link in topology.links:
        graph.add_edge(*link.between, weight=min((fastest / link.gb_s) ** 0.25, _LONGEST_LINK))
    points = np.array(list(nx.kamada_kawai_layout(graph).values()))
    _, _, turn = np.linalg.svd(points - points.mean(axis=0))
    return dict(zip(graph, map(tuple, points @ turn.T), strict=True))
