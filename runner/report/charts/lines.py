"""A panel of lines, with their bands, their outliers, and the curves to set them against."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.acceptance.published_lines import lines_behind
from runner.analysis.table import row_kinds
from runner.model.axes import SIZE_AXES, STARTED_AT
from runner.model.collectives import COLLECTIVES
from runner.model.figure.spec import FigureSpec
from runner.report.charts import bands, bound, fastest, predicted, scales
from runner.report.charts.measures import RATIOS
from runner.report.plotting import legends, palette
from runner.report.plotting.sheet import Panel, halved

IDEAL = "ideal"
PUBLISHED = "published"
WITH_IDEAL = ("time_s", "time_min_s", "algbw_gb_s", "busbw_gb_s")
_MOST_MARKERS = 16  # on one line
_WIDEST_SHOWN = 2  # the y axis has room for this factor around a prediction
_OUTLIER_LOOKS = [
    ("#D55E00", "x"),
    ("#E69F00", "+"),
    ("#009E73", "1"),
    ("#56B4E9", "2"),
    ("#CC79A7", "3"),
]


@dataclass(frozen=True, kw_only=True)
class Lines:
    """What a figure's panels share. A row's column `series` is its line's place in `names`."""

    spec: FigureSpec
    x: str
    y: str
    labels: tuple[str, str]  # of the two axes
    axes: list[str]  # those that tell the series apart
    firsts: pd.DataFrame  # a row of each series
    names: list[str]
    outliers: dict[str, str]  # the name in the legend, by the name in the rows
    ideal: str | None  # its name in the legend
    bound: str | None  # the same
    with_published: bool
    span: tuple[float, float]  # the least and the greatest x of all panels

    def panel(self, title: str, rows: pd.DataFrame) -> Panel:
        def halves() -> list[Panel]:
            parts = halved(sorted(rows["series"].unique()))
            return [self.panel(title, rows[rows["series"].isin(part)]) for part in parts]

        return Panel(title, partial(self._paint, rows), halves=halves)

    def _paint(self, rows: pd.DataFrame, plot: Axes, width: float) -> None:
        looks = palette.of_series(self.firsts, self.axes)
        columns = rows[[self.x, "y", "low", "high"]].to_numpy(float)
        usual = (rows["outlier"] == "").to_numpy()
        is_predicted = row_kinds.is_predicted(rows).to_numpy()
        shade = 0.6 / max(3, rows["series"].nunique())  # many bands together must not hide lines
        # Series that share a line take turns with its markers, or the last would hide the others.
        turns = {
            series: {"markevery": (turn, len(tie))}
            for tie in predicted.ties(rows, self.x)
            for turn, series in enumerate(tie)
        }
        for number, look in enumerate(looks):
            in_series = (rows["series"] == number).to_numpy()
            measured = in_series & usual & ~is_predicted
            label = legends.labelled(self.names[number])
            if measured.any():
                _line(plot, columns[measured], look | {"zorder": 3}, label, shade)
                if self.ideal and measured.sum() > 1:
                    self._ideal(plot, rows[measured].sort_values(self.x), look["color"])
            if (in_series & is_predicted).any():
                own_label = "_predicted" if measured.any() else label
                part = columns[in_series & is_predicted]
                _predicted_line(plot, part, look | turns.get(number, {}), own_label, shade)
            if (in_series & ~usual).any():
                self._outliers(plot, rows[in_series & ~usual], look["ls"])
        if is_predicted.any():
            plot.plot([], [], label=predicted.NAME, **palette.PREDICTED_LEGEND)
        if self.bound:
            bound.draw_lines(plot, rows, self.x, self.y, self.bound)
        if self.with_published:
            self._published(plot, rows[usual], looks)
        if self.y in RATIOS:
            plot.axhline(1, color=palette.GREY, lw=0.8, zorder=1)
        plot.set(xlabel=self.labels[0], ylabel=self.labels[1])
        if self.x == STARTED_AT:
            scales.set_up_dates(plot, self.span, self.spec)
        else:
            scales.set_up_x(plot, self.x, np.unique(columns[:, 0]).tolist(), self.spec)
        scales.set_up_y(plot, self.y, self.spec)
        if fastest.any_in(rows):
            fastest.draw(plot, rows, self.x, looks)

    def _outliers(self, plot: Axes, rows: pd.DataFrame, dash: Any) -> None:
        for (name, label), look in zip(self.outliers.items(), _OUTLIER_LOOKS, strict=False):
            own = rows[rows["outlier"] == name].sort_values(self.x)
            if own.empty:
                continue
            colour, marker = (palette.GREY, ".") if name == bands.OTHER_OUTLIERS else look
            x, y, low, high = own[[self.x, "y", "low", "high"]].to_numpy(float).T
            # Outliers are judged along sizes or time. At another x, they may be like the rest.
            along = self.x in ("size_bytes", *SIZE_AXES, STARTED_AT)
            look_of: dict[str, Any] = {
                "color": colour,
                "marker": marker,
                "ls": dash if along else "",
                "lw": _width(0.6),
            }
            if self.x == STARTED_AT:
                look_of["markevery"] = _extremes(y)
            plot.plot(x, y, label=legends.labelled(label), zorder=2.5, **look_of)
            if along:
                plot.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)
            else:
                plot.vlines(x, low, high, color=colour, alpha=0.4)

    def _published(self, plot: Axes, rows: pd.DataFrame, looks: Sequence[dict[str, Any]]) -> None:
        """Draw each as a wide, pale line. Where there are several, each has its series' colour."""
        lines = lines_behind(rows)
        look: dict[str, Any] = {"lw": _width(3.5), "alpha": 0.3, "zorder": 1.5, "ls": "-"}
        for line in lines:
            own = looks[line.rows["series"].min()]["color"]
            colour = own if len(lines) > 1 else palette.GREY
            plot.plot(line.sizes, line.values(self.y), color=colour, marker="", **look)
        if lines:
            plot.plot([], [], color=palette.GREY, marker="", label=PUBLISHED, **look)

    def _ideal(self, plot: Axes, line: pd.DataFrame, colour: str) -> None:
        """Draw the line as it would be with its best bus bandwidth at every rank count."""
        line = line[line["ranks"] > 1]
        collective = COLLECTIVES.get(line["operation"].iloc[0]) if len(line) > 1 else None
        if not collective or collective.uneven:  # whose factor also depends on the traffic
            return
        factor = collective.bus_factor
        # At a constant bus bandwidth, y is in proportion to this.
        power = {"busbw_gb_s": 0, "algbw_gb_s": -1}.get(self.y, 1)
        shape = np.array([float(factor(ranks)) for ranks in line["ranks"]]) ** power
        best = np.min if power == 1 else np.max
        x = line[self.x].to_numpy(float)
        y = best(line["y"] / shape) * shape
        look: dict[str, Any] = {"ls": (0, (1, 1.5)), "lw": _width(0.8), "zorder": 2}
        label = legends.labelled(str(self.ideal))
        if len(self.names) > 1 and label not in plot.get_legend_handles_labels()[1]:
            plot.plot([], [], color=palette.GREY, label=label, **look)
        plot.plot(x, y, color=colour, label=label if len(self.names) == 1 else "_ideal", **look)


def _line(plot: Axes, points: np.ndarray, look: dict[str, Any], label: str, shade: float) -> None:
    """Draw a line with its band. Each of `points` is an x, a y, and the ends of the band."""
    x, y, low, high = points[np.argsort(points[:, 0], kind="stable")].T
    look = {"markevery": math.ceil(len(x) / _MOST_MARKERS)} | look
    plot.plot(x, y, label=label, **look)
    plot.fill_between(x, low, high, color=look["color"], alpha=shade, lw=0)
    if len(x) == 1 and low < high:
        plot.vlines(x, low, high, color=look["color"], alpha=0.4)


def _predicted_line(
    plot: Axes, points: np.ndarray, look: dict[str, Any], label: str, shade: float
) -> None:
    """Draw it below the measured lines. A very wide interval runs off the panel."""
    limits = plot.dataLim.frozen()
    _line(plot, points, palette.as_predicted(look) | {"zorder": 2.8}, label, shade)
    plot.dataLim.set(limits)
    x, y, low, high = points.T
    for end in (np.maximum(low, y / _WIDEST_SHOWN), np.minimum(high, y * _WIDEST_SHOWN)):
        plot.update_datalim(np.column_stack([x, end]))


def _extremes(y: np.ndarray) -> list[int]:
    """Return the point farthest from the median in each part of a line, so a dip gets a marker."""
    distances = np.abs(y - np.median(y))
    parts = np.array_split(np.arange(len(y)), min(len(y), _MOST_MARKERS))
    return [int(part[distances[part].argmax()]) for part in parts]


def _width(share: float) -> float:
    """Return a share of the style's line width, in points."""
    return max(0.8, share * float(matplotlib.rcParams["lines.linewidth"]))
