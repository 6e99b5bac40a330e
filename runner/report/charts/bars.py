"""A panel of horizontal bars, each with its name and its value."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.table import row_kinds
from runner.model import families
from runner.model.figure.spec import FigureSpec
from runner.model.units import format_number, format_share, format_time
from runner.report.charts import bound, scales
from runner.report.charts.measures import RATIOS, measure_of
from runner.report.plotting import palette, text_metrics
from runner.report.plotting.sheet import Panel, halved
from runner.report.plotting.style import em

_BESIDE = 0.3  # of a panel's width: longer names stand above their bars
_LEAST_PLACES = 3  # the axis has room for this many bars, so that a single bar stays slim


@dataclass(frozen=True)
class Bars:
    """Makes the panels of one figure. Each row is a bar, with `name`, `y`, `low` and `high`."""

    spec: FigureSpec
    y: str
    label: str
    bound: str | None = None  # its name in the legend

    def panel(self, title: str, rows: pd.DataFrame, whole: pd.DataFrame | None = None) -> Panel:
        """Return a panel of `rows`. If they are a part of `whole`, they are drawn to its scale."""
        whole = rows if whole is None else whole

        def heights(width: float) -> tuple[float, float]:
            per_bar = 1.25 if _names_fit_beside(rows, width) else 2.2
            least = 4 + per_bar * len(rows)
            best = max(14, 5 + 1.3 * per_bar * len(rows))
            return least, best

        def halves() -> list[Panel]:
            parts = halved(range(len(rows)))
            return [self.panel(title, rows.iloc[list(part)], whole) for part in parts]

        return Panel(title, partial(self._paint, rows, whole), heights, halves)

    def _paint(self, rows: pd.DataFrame, whole: pd.DataFrame, plot: Axes, width: float) -> None:
        names_beside = _names_fit_beside(rows, width)
        values = rows["y"].to_numpy(float)
        below, above = np.clip([values - rows["low"], rows["high"] - values], 0, None)
        plot.barh(
            np.arange(len(rows)),
            values,
            height=0.7 if names_beside else 0.4,
            color=_colours(rows),
            hatch=["////" if each else "" for each in row_kinds.is_predicted(rows)],
            edgecolor=plot.get_facecolor(),
            linewidth=0,
            xerr=np.array([below, above]),
            error_kw={"lw": 0.8, "ecolor": "#555555"},
        )
        plot.set(xlabel=self.label, ylabel=self.spec.xlabel or "")
        plot.grid(False, axis="y")
        _write_names(plot, list(rows["name"]), names_beside, width)

        # Each value stands after its bar's whisker, so the axis needs room for the widest text.
        face = text_metrics.small()
        texts = self._texts(rows)
        widest = max(text_metrics.width(text, face) for text in texts) / em() + 1
        share_for_axes = 1 - _BESIDE if names_beside else 1
        room = min(0.5, widest / width / share_for_axes)
        self._scale(plot, whole, room)
        ends = values + above
        if self.bound:  # a value that would run into the bound stands behind it
            gaps = rows[bound.COLUMN].to_numpy(float) - ends
            is_near = (gaps > 0) & (gaps < room * plot.get_xlim()[1])
            ends = np.where(is_near, ends + gaps, ends)
        for place, (text, end) in enumerate(zip(texts, ends, strict=True)):
            x = float(np.clip(max(end, 0), *plot.get_xlim()))
            plot.annotate(
                text,
                xy=(x, place),
                xytext=(3, 0),
                textcoords="offset points",
                va="center",
                fontproperties=face,
            )
        if self.bound:
            bound.draw_across_bars(plot, rows, self.y, self.bound)
        if self.y in RATIOS:
            plot.axvline(1, color=palette.GREY, lw=0.8, zorder=0.9)

    def _texts(self, rows: pd.DataFrame) -> list[str]:
        """A value beside the bound's line has its share, and so is not taken for the bound's."""
        measure = measure_of(self.y)
        if measure.in_percent:
            return list(map(format_share, rows["y"]))
        texts = list(map(format_time if measure.is_time else format_number, rows["y"]))
        if not self.bound:
            return texts
        return [
            text if pd.isna(share) else f"{text} ({format_share(share)})"
            for text, share in zip(texts, rows["bound_share"], strict=True)
        ]

    def _scale(self, plot: Axes, rows: pd.DataFrame, room: float) -> None:
        """Set the scale and limits of the values' axis. The share `room` stays free for texts."""
        shown = ["y", bound.COLUMN] if self.bound else ["y"]
        smallest = rows[shown].min(axis=1).min()
        largest = rows[[*shown, "high"]].max(axis=1).max()
        wide = measure_of(self.y).is_time and largest > 100 * smallest
        reaches_zero = any(end is not None and end <= 0 for end in self.spec.ylim or ())
        scale = self.spec.yscale or ("log" if wide and not reaches_zero else "linear")
        plot.set_xscale(scale)
        if scale == "log":
            low = smallest / 3
            high = low * (largest / low) ** (1 / (1 - room))
        else:
            low = min(0, 1.05 * smallest)
            high = low + (max(0, largest) - low) / (1 - room)
            if high == 0:  # every value is 0
                high = 1
        plot.set_xlim(low, high)
        if self.spec.ylim:
            plot.set_xlim(*self.spec.ylim)
        scales.measure_ticks(plot.xaxis, self.y, scale)


def _write_names(plot: Axes, names: list[str], beside: bool, width: float) -> None:
    """Write each name beside its bar, or else above it. The first bar is at the top."""
    margin = max(0, _LEAST_PLACES - len(names)) / 2
    if beside:
        plot.set_ylim(len(names) - 0.4 + margin, -0.6 - margin)
        plot.set_yticks(range(len(names)), names)
        return
    plot.set_ylim(len(names) - 0.65 + margin, -0.8 - margin)
    plot.set_yticks([])
    for place, name in enumerate(names):
        plot.annotate(
            text_metrics.shortened(name, (width - 4) * em(), text_metrics.font()),
            xy=(0, place - 0.2),
            xycoords=("axes fraction", "data"),
            xytext=(3, 1),
            textcoords="offset points",
            va="bottom",
        )


def _names_fit_beside(rows: pd.DataFrame, width: float) -> bool:
    widest = max(text_metrics.width(name, text_metrics.font()) for name in rows["name"])
    return widest <= _BESIDE * width * em()


def _colours(rows: pd.DataFrame) -> list[str]:
    """A bar has the colour of its line in other figures. A bar that is no way of work is grey."""
    family = rows["operation_family"]
    is_a_way = family.notna() & ~family.isin([families.TOUR, families.LATENCY])
    is_a_way |= rows[list(palette.FIXED)].notna().any(axis=1)
    colours = np.full(len(rows), palette.GREY, object)
    if is_a_way.any():
        colours[is_a_way.to_numpy()] = [look["color"] for look in palette.of_series(rows[is_a_way])]
    return list(colours)
