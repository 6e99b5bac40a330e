"""A comparison's figures: each point's time ratio, against the threshold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.comparison import findings
from runner.analysis.comparison.result import Comparison
from runner.analysis.table import grouping, row_kinds
from runner.model import families
from runner.model.axes import SIZE_AXES
from runner.model.figure.spec import FigureSpec
from runner.report.charts import chart
from runner.report.plotting import layout
from runner.report.plotting.sheet import Finish, Panel, Sheet
from runner.report.plotting.style import Drawing
from runner.results.saved import FOLDER

_RED = "#b3261e"


def drawings(result: Comparison) -> Iterator[Drawing]:
    threshold = result.criteria.threshold
    # A point stands for all its runs, so what told those apart is no longer an axis.
    of_the_runs = grouping.axes_but(result.points, [*result.keys, "hardware", "source"])
    points = result.points.assign(**dict.fromkeys([*of_the_runs, FOLDER]))
    # Among many nodes, an outlier is one whose ratio stands out, and not its time.
    points = points.assign(time_s=points["ratio"])
    is_any_slower = (points["verdict"] == "slower").any()
    if is_any_slower and findings.figure_of_the_worst(result) == findings.WORST_RATIOS:
        worst = _sheet_of_the_worst(points, result.keys, "slower", findings.WORST_RATIOS)
        yield _drawing(worst, threshold)
    if (points["verdict"] == "erratic").any():
        yield _drawing(_sheet_of_slow_runs(points, result.keys), threshold)
    parts = row_kinds.by_family(points)
    for family, rows in parts.items():
        name = f"{family}_{findings.ALL_RATIOS}" if len(parts) > 1 else findings.ALL_RATIOS
        yield _drawing(_sheet(rows, name), threshold)


def _sheet_of_slow_runs(points: pd.DataFrame, keys: list[str]) -> Sheet:
    """Show the ratio of NEW's slow runs at the erratic points, since the mean understates it."""
    ratio = points["slow_ratio"].where(points["verdict"] == "erratic", points["ratio"])
    points = points.assign(ratio=ratio, ratio_low=np.nan, ratio_high=np.nan, time_s=ratio)
    sheet = _sheet_of_the_worst(points, keys, "erratic", findings.SLOW_RUNS)
    return replace(sheet, title=f"{sheet.title}, in NEW's slow runs", spread=[])


def _sheet_of_the_worst(points: pd.DataFrame, keys: list[str], verdict: str, name: str) -> Sheet:
    """Show the slowest curves with this verdict, as far as they are of the worst one's family."""
    slower = points[points["verdict"] == verdict].sort_values("ratio", ascending=False)
    curves = slower["curve"].unique()
    worst = curves[: findings.MOST_DRAWN_CURVES]
    rows = pd.concat(points[points["curve"] == curve] for curve in worst)
    rows = rows[rows["operation_family"] == rows["operation_family"].iloc[0]]
    series = grouping.distinguishing(rows, ["host_names", *keys], ["operation"])
    sheet = _sheet(rows, name, series)
    shown = rows["curve"].nunique()
    if shown < len(curves):
        return replace(sheet, left_out=f"The worst {shown} of {len(curves):,} {verdict} curves")
    return sheet


def _sheet(rows: pd.DataFrame, name: str, series: Sequence[str] = ()) -> Sheet:
    by_variant = rows["operation_family"].iloc[0] in (families.TOUR, families.LATENCY)
    x = "variant" if by_variant or rows["size_bytes"].isna().all() else None
    spec = FigureSpec(
        x=x,
        y="ratio",
        series=tuple(axis for axis in series if axis != x),
        facets=("operation",) if x or grouping.varying(rows, SIZE_AXES) else (),
    )
    return chart.sheet(rows, spec, name, takes_a_filter=False)


def _drawing(sheet: Sheet, threshold: float) -> Drawing:
    panels = [_with_threshold(panel, threshold) for panel in sheet.panels]
    return layout.drawing(replace(sheet, panels=panels))


def _with_threshold(panel: Panel, threshold: float) -> Panel:
    def paint(plot: Axes, width: float) -> Finish | None:
        finish = panel.paint(plot, width)
        low, high = 1 / (1 + threshold), 1 + threshold
        line: Callable[..., object]
        if plot.containers:  # bars, which run across
            line = plot.axvline
            first, last = plot.get_xlim()
            plot.set_xlim(first, max(last, 1.05 * high))
        else:
            line = plot.axhline
            first, last = plot.get_ylim()
            plot.set_ylim(min(first, low / 1.05), max(last, 1.05 * high))
        for ratio in (low, high):
            line(ratio, color=_RED, ls="--", lw=1, label=f"threshold, {100 * threshold:g}%")
        return finish

    return replace(panel, paint=paint)
