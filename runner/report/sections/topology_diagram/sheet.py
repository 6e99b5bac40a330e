"""The figure of a topology: a network, or a matrix where a network could not be read."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from runner.model.errors import UsageError, brief
from runner.model.topology import Topology
from runner.report.plotting import ticks
from runner.report.plotting.sheet import Panel, Sheet
from runner.report.sections.topology_diagram.network import Network
from runner.report.sections.topology_diagram.shades import Shades
from runner.topologies.graph import Graph, graph_of

_MOST_ENDS, _MOST_LINKS = 80, 140  # of a network
_DENSE, _MOST_IN_A_TANGLE = 3, 45  # with so many links for each end, only so many can be followed
_MOST_IN_A_MATRIX = 512  # ends


def sheets(topology: Topology, shades: Shades, name: str, title: str) -> list[Sheet]:
    """Return the ways to draw the topology, the best first."""
    graph = graph_of(topology)
    if graph.vertices > _MOST_IN_A_MATRIX:
        raise UsageError(
            f"{topology.name} has {graph.vertices:,} ranks and switches, and a figure holds "
            f"{_MOST_IN_A_MATRIX}"
        )
    cells = "A cell is the link from its row's rank or switch to its column's; white is no link"
    matrix = Sheet(
        name=name,
        title=title,
        panels=[
            Panel("", partial(_paint_matrix, graph, shades), lambda w: (14, min(0.85 * w, 50)))
        ],
        rows=None,
        spread=[cells],
        less="a smaller topology",
    )
    links = len(topology.links)
    is_a_tangle = links > _MOST_IN_A_TANGLE and links >= _DENSE * graph.vertices
    if graph.vertices > _MOST_ENDS or links > _MOST_LINKS or is_a_tangle:
        return [matrix]
    network = Network(topology, shades)
    spread = ["A link's width shows its rate in each direction"]
    if shades.is_load:
        spread = ["A link's width shows its rate. It has two lanes where its directions differ"]
    as_a_network = replace(
        matrix, panels=[network.panel()], spread=spread, width=network.best_width
    )
    return [as_a_network, matrix]


def _paint_matrix(graph: Graph, shades: Shades, plot: Axes, width: float) -> None:
    cells = np.ones((graph.vertices, graph.vertices, 4))
    colours = shades.scale.to_rgba(shades.values)
    colours[shades.values == 0] = (0.8, 0.8, 0.8, 1)
    cells[graph.tails, graph.heads] = colours
    plot.imshow(cells, interpolation="none", aspect="auto")
    names = [brief(end, 14) for end in graph.ends]
    ticks.cells(plot.yaxis, names)
    ticks.cells(plot.xaxis, names)
    if graph.vertices > graph.gpus:
        for line in (plot.axhline, plot.axvline):
            line(graph.gpus - 0.5, color="#777777", lw=0.5)
    plot.set(xlabel="To", ylabel="From")
    plot.grid(False)
    if not shades.values.all():
        plot.plot([], [], ls="", marker="s", color="#CCCCCC", label="idle")
    shades.add_the_key(plot, width)
