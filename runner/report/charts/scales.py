"""An axis's scale, limits and ticks: the quantity's own, unless the figure's keys say otherwise."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from runner.model.axes import IN_BYTES, OWN, find
from runner.model.errors import UsageError
from runner.model.figure.spec import FigureSpec
from runner.model.figure.values import Limits
from runner.report.charts.measures import RATIOS, measure_of
from runner.report.plotting import dates, ticks

_LEAST_RATIOS = 0.78, 1.28  # in a narrower range, noise around 1 would look like a change


def scale_of_x(x: str, spec: FigureSpec) -> str:
    return spec.xscale or ("linear" if x.startswith(OWN) or find(x).linear else "log")


def scale_of_y(y: str, spec: FigureSpec) -> str:
    return spec.yscale or ("log" if measure_of(y).is_time or y in RATIOS else "linear")


def refuse_bad_limits(
    key: str, scale: str, limits: Limits | None, values: "pd.Series[Any]"
) -> None:
    """Refuse a scale or limits that could not show `values`. `key` is x or y."""
    low, high = values.min(), values.max()
    first, last = limits or (None, None)
    if scale == "log" and any(end is not None and end <= 0 for end in (first, last)):
        raise UsageError(
            f"{key}lim must be above 0 on a log scale. Leave that end open, or set {key}scale "
            "to linear"
        )
    if scale == "log" and low <= 0:
        raise UsageError(f"a log scale cannot show {key} = {low:g}. Set {key}scale to linear")
    if (first is not None and first >= high) or (last is not None and last <= low):
        raise UsageError(
            f"{key}lim leaves nothing to see: {key} runs from {low:.3g} to {high:.3g}. "
            "Times and sizes may have units, as in 10us..1ms and 1KiB..1GiB"
        )


def set_up_x(plot: Axes, x: str, values: Sequence[float], spec: FigureSpec) -> None:
    """Give the x axis its scale, limits and ticks. `values` are distinct, and ascend."""
    logarithmic = scale_of_x(x, spec) == "log"
    plot.set_xscale(scale_of_x(x, spec))
    if spec.xlim:
        plot.set_xlim(*spec.xlim)
    if x in IN_BYTES:
        choices = ticks.sizes(values) if logarithmic else ticks.linear_sizes
        ticks.place(plot.xaxis, choices, ticks.size_text)
    elif logarithmic:
        ticks.place(plot.xaxis, ticks.counts(values), ticks.count_text)
    else:
        whole = all(value == int(value) for value in values)
        ticks.place(plot.xaxis, ticks.whole if whole else ticks.linear, ticks.count_text)


def set_up_dates(plot: Axes, span: tuple[float, float], spec: FigureSpec) -> None:
    """Make the x axis one of dates. Every panel shows the whole `span`, and so has one label."""
    limits = dates.limits(spec.xlim)
    plot.update_datalim([(x, 1) for x in (*span, *limits) if x is not None], updatey=False)
    plot.autoscale(axis="x")
    if spec.xlim:
        plot.set_xlim(*limits)
    dates.set_up(plot)
    if spec.xlabel is not None:
        plot.set_xlabel(spec.xlabel)


def set_up_y(plot: Axes, y: str, spec: FigureSpec) -> None:
    """Give the y axis its scale, limits and ticks, once the lines have been drawn."""
    scale = scale_of_y(y, spec)
    plot.set_yscale(scale)
    low, high = plot.get_ylim()
    if y in RATIOS:
        plot.set_ylim(min(low, _LEAST_RATIOS[0]), max(high, _LEAST_RATIOS[1]))
    elif scale == "linear" and not y.startswith(OWN):
        plot.set_ylim(0, 1.06 * plot.dataLim.y1 or 1)
    if spec.ylim:
        plot.set_ylim(*spec.ylim)
    measure_ticks(plot.yaxis, y, scale)


def measure_ticks(axis: Any, y: str, scale: str) -> None:
    text: ticks.Text
    if y in RATIOS:
        logarithmic, text = ticks.ratios, ticks.ratio_text
    elif measure_of(y).is_time:
        logarithmic, text = ticks.logarithmic, ticks.time_text
    elif measure_of(y).in_percent:
        logarithmic, text = ticks.logarithmic, ticks.percent_text
    else:
        logarithmic, text = ticks.logarithmic, ticks.count_text
    ticks.place(axis, logarithmic if scale == "log" else ticks.linear, text)
