"""A panel of horizontal bars, each with its name and its value."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from runner.model.figure.spec import FigureSpec
from runner.model.units import format_number, format_time
from runner.report.charts import scales
from runner.report.charts.measures import RATIOS
from runner.report.plotting import palette, text_metrics
from runner.report.plotting.sheet import Panel, halved
from runner.report.plotting.style import em

_BESIDE = 0.3  # of a panel's width: longer names stand above their bars
_LEAST_PLACES = 3  # so that a single bar is no block


@dataclass(frozen=True)
class Bars:
    """What a figure's panels share. Rows have the column `name`."""

    spec: FigureSpec
    y: str
    label: str

    def panel(self, title: str, rows: pd.DataFrame, whole: pd.DataFrame | None = None) -> Panel:
        """`rows` may be a part of `whole`, and then has its scale."""
        whole = rows if whole is None else whole

        def heights(width: float) -> tuple[float, float]:
            each = 1.25 if _names_fit(rows, width) else 2.2
            return 4 + each * len(rows), max(14, 5 + 1.3 * each * len(rows))

        def halves() -> list[Panel]:
            parts = halved(range(len(rows)))
            return [self.panel(title, rows.iloc[list(at)], whole) for at in parts]

        return Panel(title, partial(self._paint, rows, whole), heights, halves)

    def _paint(self, rows: pd.DataFrame, whole: pd.DataFrame, plot: Axes, width: float) -> None:
        beside, face = _names_fit(rows, width), text_metrics.small()
        places, values = np.arange(len(rows)), rows["y"].to_numpy(float)
        spread = np.clip([values - rows["low"], rows["high"] - values], 0, None)
        whiskers = {"lw": 0.8, "ecolor": "#555555"}
        thickness = 0.7 if beside else 0.4
        plot.barh(places, values, thickness, color=_colours(rows), xerr=spread, error_kw=whiskers)
        margin = max(0, _LEAST_PLACES - len(rows)) / 2
        plot.set_ylim(
            len(rows) - (0.4 if beside else 0.65) + margin, -0.6 - 0.2 * (not beside) - margin
        )
        plot.set(xlabel=self.label, ylabel=self.spec.xlabel or "")
        plot.grid(False, axis="y")
        if beside:
            plot.set_yticks(places, list(rows["name"]))
        else:
            plot.set_yticks([])
            for place, name in enumerate(rows["name"]):
                text = text_metrics.shortened(name, (width - 4) * em(), text_metrics.font())
                where = ("axes fraction", "data")
                plot.annotate(text, (0, place - 0.2), (3, 1), where, "offset points", va="bottom")
        texts = list(map(format_time if self.y.startswith("time") else format_number, values))
        room = (max(text_metrics.width(text, face) for text in texts) / em() + 1) / width
        ends = values + spread[1]
        self._scale(plot, whole, min(0.5, room / (1 - _BESIDE * beside)))
        for place, (text, end) in enumerate(zip(texts, ends, strict=True)):
            at = (float(np.clip(max(end, 0), *plot.get_xlim())), place)
            plot.annotate(
                text, at, (3, 0), textcoords="offset points", va="center", fontproperties=face
            )
        if self.y in RATIOS:
            plot.axvline(1, color=palette.GREY, lw=0.8, zorder=0.9)

    def _scale(self, plot: Axes, rows: pd.DataFrame, room: float) -> None:
        """`room` is the share of the axis that the values' texts need."""
        values, ends = rows["y"], rows[["y", "high"]].max(axis=1)
        wide = self.y.startswith("time") and ends.max() > 100 * values.min()
        starts_at_0 = self.spec.ylim and any(end is not None and end <= 0 for end in self.spec.ylim)
        scale = self.spec.yscale or ("log" if wide and not starts_at_0 else "linear")
        plot.set_xscale(scale)
        if scale == "log":
            low = values.min() / 3
            plot.set_xlim(low, low * (ends.max() / low) ** (1 / (1 - room)))
        else:
            low = min(0, 1.05 * values.min())
            plot.set_xlim(low, low + (max(0, ends.max()) - low) / (1 - room) or 1)
        if self.spec.ylim:
            plot.set_xlim(*self.spec.ylim)
        scales.measure_ticks(plot.xaxis, self.y, scale)


def _names_fit(rows: pd.DataFrame, width: float) -> bool:
    widest = max(text_metrics.width(name, text_metrics.font()) for name in rows["name"])
    return widest <= _BESIDE * width * em()


def _colours(rows: pd.DataFrame) -> list[str]:
    axis = next((axis for axis in palette.FIXED if rows[axis].notna().any()), None)
    if axis is None:
        return [palette.GREY]
    kinds = list(rows[axis].dropna().unique())
    looks = dict(zip(kinds, palette.distinct(axis, kinds), strict=True))
    return [looks[kind][0] if kind in looks else palette.GREY for kind in rows[axis]]
