"""A comparison's figures: each point's time ratio, against the threshold."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.comparison.matching import Comparison
from runner.analysis.table import grouping
from runner.model.axes import SIZE_AXES
from runner.model.figure.spec import FigureSpec
from runner.report.charts import chart
from runner.report.plotting import layout
from runner.report.plotting.sheet import Finish, Panel
from runner.report.plotting.style import Drawing

_WORST = "slower"
_RED = "#b3261e"
_MOST_CURVES = 6  # of more than these, the worst get a figure of their own


def worst(result: Comparison) -> str:
    """The name of the figure that shows the worst regression."""
    several = len(grouping.families(result.points)) > 1
    return _WORST if several or result.points["curve"].nunique() > _MOST_CURVES else "ratio"


def drawings(result: Comparison) -> Iterator[Drawing]:
    # A point stands for all its runs, so what told those apart is no longer an axis.
    pooled = [
        axis
        for axis in grouping.of(result.points)
        if axis not in (*result.keys, "hardware", "source")
    ]
    # Among many nodes, an outlier is one whose ratio stands out, and not its time.
    points = result.points.assign(**dict.fromkeys(pooled), time_s=result.points["ratio"])
    slower = points[points["verdict"] == "slower"].sort_values("ratio", ascending=False)
    if len(slower) and worst(result) == _WORST:
        curves = slower["curve"].unique()
        rows = pd.concat(points[points["curve"] == curve] for curve in curves[:_MOST_CURVES])
        family, rows = next(iter(grouping.families(rows).items()))
        series = grouping.distinguishing(rows, ["host_names", *result.keys], ["operation"])
        shown = rows["curve"].nunique()
        left_out = f"The worst {shown} of {len(curves):,} slower curves"
        yield _drawing(rows, family, _WORST, result, series, left_out * (shown < len(curves)))
    parts = grouping.families(points)
    for family, rows in parts.items():
        yield _drawing(rows, family, f"{family}_ratio" if len(parts) > 1 else "ratio", result, [])


def _drawing(
    rows: pd.DataFrame,
    family: str,
    name: str,
    result: Comparison,
    series: list[str],
    left_out: str = "",
) -> Drawing:
    x = "variant" if family in ("tour", "latency") or rows["size_bytes"].isna().all() else None
    facets = ("operation",) if x or grouping.varying(rows, SIZE_AXES) else ()
    spec = FigureSpec(x, "ratio", tuple(axis for axis in series if axis != x), facets)
    sheet, threshold = chart.sheet(rows, spec, name), result.rules.threshold
    return layout.drawing(
        replace(
            sheet,
            panels=[_with_threshold(panel, threshold) for panel in sheet.panels],
            left_out=left_out or (sheet.left_out or "").partition(";")[0],  # there is no filter
        )
    )


def _with_threshold(panel: Panel, threshold: float) -> Panel:
    def paint(plot: Axes, width: float) -> Finish | None:
        finish, low, high = panel.paint(plot, width), 1 / (1 + threshold), 1 + threshold
        line: Callable[..., object]
        if plot.containers:  # bars, which run across
            line, (first, last) = plot.axvline, plot.get_xlim()
            plot.set_xlim(first, max(last, 1.05 * high))
        else:
            line, (first, last) = plot.axhline, plot.get_ylim()
            plot.set_ylim(min(first, low / 1.05), max(last, 1.05 * high))
        for ratio in (low, high):
            line(ratio, color=_RED, ls="--", lw=1, label=f"threshold, {100 * threshold:g}%")
        return finish

    return replace(panel, paint=paint)
