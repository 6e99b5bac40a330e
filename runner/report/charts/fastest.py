"""A row of markers above a panel's lines, which names the fastest series at each x."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from runner.analysis.prediction import beside
from runner.analysis.table import row_kinds
from runner.model.axes import STARTED_AT
from runner.report.plotting import palette, text_metrics, ways

PLACE = "fastest:place"  # the column that `with_places` adds
KEY = "The top row marks the fastest, in brackets where another is too close to tell"
_ALONE, _CLOSE = "alone", "close"
_SHARE = 0.12  # of the panel's height


def with_places(rows: pd.DataFrame, x: str) -> pd.DataFrame:
    """Mark the fastest row at each x. A panel that mixes several workloads gets no marks."""
    rows = rows.reset_index(drop=True)
    places = pd.Series("", rows.index)
    for _, panel in rows[rows["outlier"] == ""].groupby("panel"):
        rankings = beside.deciding(ways.with_arguments_joined(panel))
        winners = [ranking.rows[0] for ranking in rankings]
        if rows.loc[winners, x].is_unique:
            places.update(pd.Series([_CLOSE if r.is_tie else _ALONE for r in rankings], winners))
            places.loc[[row for row in winners if _is_undercut(panel, row, x)]] = ""
    return rows.assign(**{PLACE: places})


def _is_undercut(panel: pd.DataFrame, winner: int, x: str) -> bool:
    """Whether a faster line passes the winner's x, but did not compete for lack of a point."""
    if x == STARTED_AT:
        return False
    at, seconds = panel[[x, "time_s"]].loc[winner].to_numpy(float)
    is_predicted = row_kinds.is_predicted(panel)
    for _, line in panel[is_predicted == is_predicted[winner]].groupby("series"):
        places, times = line.sort_values(x)[[x, "time_s"]].to_numpy(float).T
        passes = places[0] < at < places[-1] and at not in places
        if passes and np.interp(at, places, times) < seconds:
            return True
    return False


def any_in(rows: pd.DataFrame) -> bool:
    return PLACE in rows and bool((rows[PLACE] != "").any())


def draw(plot: Axes, rows: pd.DataFrame, x: str, looks: Sequence[dict[str, Any]]) -> None:
    """Make room above the lines, whose limits must be set, and draw the row there."""
    scale = plot.yaxis.get_transform()
    low, high = scale.transform(plot.get_ylim())
    plot.set_ylim(*scale.inverted().transform([low, low + (high - low) / (1 - _SHARE)]))
    strip = Rectangle(
        (0, 1 - _SHARE), 1, _SHARE, transform=plot.transAxes, fc="#EEEEEE", lw=0, zorder=3.5
    )
    plot.add_patch(strip)
    plot.spines[:].set_zorder(4)
    where = plot.get_xaxis_transform()
    height = 1 - _SHARE / 2
    size = 1.3 * matplotlib.rcParams["lines.markersize"]
    winners = rows[rows[PLACE] != ""]
    columns = winners[x], winners["series"], winners[PLACE], row_kinds.is_predicted(winners)
    for at, series, place, is_predicted in zip(*columns, strict=True):
        look = palette.as_predicted(looks[series]) if is_predicted else looks[series]
        plot.plot([at], [height], transform=where, zorder=4, **look | {"ls": "", "ms": size})
        if place == _CLOSE:
            for bracket, side in (("(", -1), (")", 1)):
                plot.annotate(
                    bracket,
                    xy=(at, height),
                    xycoords=where,
                    xytext=(side * size * 0.85, 0),
                    textcoords="offset points",
                    ha="center",
                    va="center_baseline",
                    fontproperties=text_metrics.small(),
                    zorder=4,
                )
