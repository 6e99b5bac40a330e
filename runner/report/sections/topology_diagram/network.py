"""A topology as circles, boxes and lines. Once the panel has its size, its unit is the point."""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from runner.model.topology import Topology
from runner.report.plotting import text_metrics
from runner.report.plotting.sheet import Finish, Panel
from runner.report.plotting.style import em
from runner.report.sections.topology_diagram.places import Places, places_of
from runner.report.sections.topology_diagram.shades import Shades
from runner.topologies.graph import Floats, Graph, graph_of

# Lengths are in ems.
_RADIUS = 0.75  # of a rank's circle
_WIDEST, _THINNEST = 0.38, 0.08  # of a link
_LONGEST_NAME = 8  # of a switch
_BESIDE = 5  # the panel's room for the colour bar
_WIDEST_PANEL = 130
_LEAST_GAP, _BEST_GAP = 2.8, 3.5  # between the middles of the two nearest ends
_MARGIN = 2.5  # around the ends, for the links that bend outwards
_BENDS = (0, 1.5, -1.5, 2.1, -2.1)  # how far a link may swing out to pass other ends
_ALONG = np.linspace(0, 1, 33)[:, None]
_ALIKE = 0.05  # two directions within this share of each other have one lane
_MOST_RATES = 6  # in the legend
_INK, _IDLE = "#333333", "#BBBBBB"
_IDLE_DASH = (0, (2, 1.5))


@dataclass(frozen=True)
class Network:
    topology: Topology
    shades: Shades

    @cached_property
    def _graph(self) -> Graph:
        return graph_of(self.topology)

    @cached_property
    def _places(self) -> Places:
        return places_of(self.topology)

    @cached_property
    def _extent(self) -> Floats:
        """The layout's width and height, as multiples of the least distance between two ends."""
        points = self._places.points
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        return np.asarray(np.ptp(points, axis=0) / distances[distances > 0].min())

    @property
    def best_width(self) -> float:
        across = _BEST_GAP * self._extent[0]
        if self._places.in_layers:
            across = 2.6 * _RADIUS * self.topology.gpus
        return float(min(across + _BESIDE + 2 * _MARGIN, _WIDEST_PANEL))

    @property
    def _tiers(self) -> int:
        return len(np.unique(self._places.points[:, 1]))

    def panel(self) -> Panel:
        def heights(width: float) -> tuple[float, float]:
            room = width - _BESIDE
            if self._places.in_layers:
                fits = room >= 2 * _RADIUS * self.topology.gpus
                return (10 if fits else inf), max(16, self._tiers * max(4, room / 6))
            across, upwards = self._extent
            fits = room >= _LEAST_GAP * across + 2 * _MARGIN
            in_proportion = room * upwards / max(across, 1)
            best = np.clip(in_proportion, 16, max(32, _BEST_GAP * upwards))
            return (10 if fits else inf), float(best)

        return Panel("", self._paint, heights)

    def _paint(self, plot: Axes, width: float) -> Finish:
        plot.set(xticks=[], yticks=[])
        plot.spines[:].set_visible(False)
        self._add_legend_entries(plot)
        if self.shades.is_load:
            self.shades.add_the_key(plot, width)

        def finish() -> None:
            size = np.array(plot.bbox.size) * 72 / plot.figure.dpi
            plot.set(xlim=(0, size[0]), ylim=(0, size[1]))
            points = self._fitted(size)
            self._paint_links(plot, points)
            self._paint_ends(plot, points)

        return finish

    def _fitted(self, size: Floats) -> Floats:
        """Return the places of the ends within a panel of `size`."""
        places = self._places.points
        margin = _points(1.2 if self._places.in_layers else _MARGIN)
        spans = np.ptp(places, axis=0)
        scales = (size - 2 * margin) / np.where(spans > 1e-9, spans, 1e-9)
        if not self._places.in_layers:
            scales = np.minimum(scales, 1.25 * scales.min())
        middle = (places.max(axis=0) + places.min(axis=0)) / 2
        return np.asarray(size / 2 + (places - middle) * scales)

    def _width(self, rate: float) -> float:
        """The width goes with the rate's square root, so that a slow link can still be seen."""
        thinning = min(1, (60 / len(self.topology.links)) ** 0.5)
        share = (rate / self._graph.rates.max()) ** 0.5
        return _points(max(_WIDEST * thinning * share, _THINNEST))

    def _paint_links(self, plot: Axes, points: Floats) -> None:
        """A link whose two directions differ has a lane with an arrowhead for each."""
        graph, values = self._graph, self.shades.values
        lanes: list[tuple[int, Floats, float]] = []  # each has its arc, its path and its width
        heads: list[tuple[int, Floats]] = []
        for arc in range(0, graph.arcs, 2):
            path = _path(
                points, int(graph.tails[arc]), int(graph.heads[arc]), self._places.in_layers
            )
            width = self._width(graph.rates[arc])
            if np.isclose(values[arc], values[arc + 1], rtol=_ALIKE, atol=0):
                lanes.append((arc, path, width))
                continue
            for own, way in ((arc, path), (arc + 1, path[::-1])):
                lane = way + _to_the_right(way) * (0.5 * width + _points(0.05))
                lanes.append((own, lane, width))
                if values[own]:
                    heads.append((own, _arrowhead(lane, 0.9 * width + _points(0.2))))
        lanes.sort(key=lambda lane: values[lane[0]])  # the busiest lie on top
        colours = self.shades.scale.to_rgba(values)
        lines = LineCollection(
            [path for _, path, _ in lanes],
            linewidths=[width if values[arc] else 0.6 * width for arc, _, width in lanes],
            colors=[colours[arc] if values[arc] else _IDLE for arc, _, _ in lanes],
            linestyles=["-" if values[arc] else _IDLE_DASH for arc, _, _ in lanes],
        )
        plot.add_collection(lines, autolim=False)
        shapes = PolyCollection([shape for _, shape in heads], lw=0, zorder=2.5)
        shapes.set_facecolor([colours[arc] for arc, _ in heads])
        plot.add_collection(shapes, autolim=False)

    def _paint_ends(self, plot: Axes, points: Floats) -> None:
        ranks = points[: self.topology.gpus]
        plot.plot(*ranks.T, ms=_points(2 * _RADIUS), zorder=3, clip_on=False, **_RANK)
        face = text_metrics.small()
        for end, (x, y) in zip(self._graph.ends, points, strict=True):
            is_a_switch = isinstance(end, str)
            plot.text(
                x,
                y,
                text_metrics.shortened(str(end), _LONGEST_NAME * em(), face),
                ha="center",
                va="center_baseline",
                fontproperties=face,
                color="black",
                bbox=_SWITCH if is_a_switch else None,
                zorder=4,
            )

    def _add_legend_entries(self, plot: Axes) -> None:
        plot.plot([], [], ms=_points(1), label="rank", **_RANK)
        if self.topology.switches:
            look: dict[str, Any] = _RANK | {"marker": "s", "mfc": _SWITCH["fc"]}
            plot.plot([], [], ms=_points(1), label="switch", **look)
        rates = np.unique(self._graph.rates)[::-1]
        if len(rates) > _MOST_RATES:
            rates = rates[np.linspace(0, len(rates) - 1, _MOST_RATES).round().astype(int)]
        for rate in rates:
            colour = _INK if self.shades.is_load else self.shades.scale.to_rgba(rate / 1e9)
            label = f"{float(f'{rate / 1e9:.3g}'):g} GB/s"
            plot.plot([], [], lw=self._width(rate), c=colour, solid_capstyle="butt", label=label)
        if not self.shades.values.all():
            plot.plot([], [], color=_IDLE, ls=_IDLE_DASH, lw=_points(0.2), label="idle")


_RANK: dict[str, Any] = {"ls": "", "marker": "o", "mfc": "white", "mec": _INK, "mew": 0.8}
_SWITCH: dict[str, Any] = {"boxstyle": "square,pad=0.3", "fc": "#DDDDDD", "ec": _INK, "lw": 0.8}


def _points(ems: float) -> float:
    return 72 * em() * ems


def _path(points: Floats, tail: int, head: int, in_layers: bool) -> Floats:
    """Return a straight line, or else the flattest curve that passes over no other end."""
    start, end = points[tail], points[head]
    others = np.delete(points, [tail, head], axis=0)
    straight = start + (end - start) * _ALONG
    sideways = _to_the_right(straight)[0]
    if np.dot(sideways, (start + end) / 2 - points.mean(axis=0)) < 0:
        sideways = -sideways  # the first choice is away from the middle, where there is room
    clearance = _points(_RADIUS + 0.6)
    swing = (1 - np.abs(2 * _ALONG - 1) ** 3) * sideways * _points(1)
    paths = [straight + bend * swing for bend in _BENDS]
    if in_layers and abs(end[0] - start[0]) > 2 * abs(end[1] - start[1]) > 0:
        # A flat line would graze the ends beside its own. This curve leaves both layers steeply.
        eased = 3 * _ALONG**2 - 2 * _ALONG**3
        return np.asarray(start + (end - start) * np.hstack([eased, _ALONG]))

    def room(path: Floats) -> float:
        distances = np.linalg.norm(path[:, None] - others, axis=2)
        return float(min(distances.min(initial=inf), clearance))

    return np.asarray(max(paths, key=room))


def _to_the_right(path: Floats) -> Floats:
    """Return a unit vector at each point of a path, square to its direction."""
    x, y = np.gradient(path, axis=0).T
    return np.asarray(np.column_stack([y, -x]) / np.hypot(x, y)[:, None])


def _arrowhead(lane: Floats, size: float) -> Floats:
    """It stands beyond the middle, where fewer links cross."""
    at = round(0.62 * (len(lane) - 1))
    right = _to_the_right(lane)[at]
    ahead = np.array([-right[1], right[0]])
    return np.asarray(lane[at] + size * np.array([1.4 * ahead, right - ahead, -right - ahead]))
