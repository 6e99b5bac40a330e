"""A topology's bound in a chart: a reference that is no series, and so never the fastest."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes

from runner.analysis.table import grouping, row_kinds
from runner.model.bound import beats_the_bound
from runner.report.plotting import legends
from runner.report.plotting.style import em

NAME = "bound"
COLUMN = "bound:y"  # where the bound lies on the chart's y axis, for a row that has one
_OF_A_BOUND = ("operation", "topology", "root", "requested_bytes")
_TIMES = ("time_s", "time_min_s", "time_p25_s", "time_p75_s", "time_p99_s", "time_max_s")
_RATES = ("algbw_gb_s", "busbw_gb_s", "bound_share")


def with_the_bound(rows: pd.DataFrame, y: str) -> pd.DataFrame:
    """Add `COLUMN` to pooled rows. It is empty where `y` has no bound, as a speed-up has none."""
    values = pd.Series(np.nan, rows.index)
    if y in _TIMES:
        values = rows["bound_s"]
    elif y in _RATES:
        values = rows["y"] * rows["time_s"] / rows["bound_s"]
    if values.notna().any():
        values = values.where(row_kinds.has_a_bound(rows))
    return rows.assign(**{COLUMN: values})


def meaning(rows: pd.DataFrame) -> str:
    """Return what a footer says of the line. It must not deny what the figure shows."""
    if beats_the_bound(rows.dropna(subset=COLUMN)).any():
        return "times pass the bound where the topology does not describe the machine"
    return "no algorithm can pass the topology's bound"


def notes_of_missing_shares(rows: pd.DataFrame, y: str) -> list[str]:
    """A line of shares passes over such a row's size, and would else seem to have a value there."""
    if y == "bound_share" and (row_kinds.has_a_bound(rows) & beats_the_bound(rows)).any():
        return ["Times that beat the bound have no share, and are left out"]
    return []


def draw_lines(plot: Axes, rows: pd.DataFrame, x: str, y: str, label: str) -> None:
    """Draw one line for each collective and topology in a panel, however many series it has."""
    rows = rows.dropna(subset=COLUMN)
    along = "requested_bytes" if x == "size_bytes" else x
    for positions in grouping.groups(rows, [axis for axis in _OF_A_BOUND if axis != along]):
        line = rows.iloc[positions].groupby(x)[COLUMN].first()
        look = _look(y, label)
        if len(line) == 1:
            look |= {"marker": "_", "ms": 2 * 72 * em(), "path_effects": []}
        plot.plot(line.index.to_numpy(float), line.to_numpy(), **look)


def draw_across_bars(plot: Axes, rows: pd.DataFrame, y: str, label: str) -> None:
    """Neighbouring bars with the same bound share one line."""
    values = rows[COLUMN].to_numpy(float)
    changes = np.flatnonzero(~np.isclose(values[1:], values[:-1], atol=0)) + 1
    for places in np.split(np.arange(len(values)), changes):
        if not np.isnan(value := values[places[0]]):
            ends = [value, value], [places[0] - 0.5, places[-1] + 0.5]
            plot.plot(*ends, color=plot.get_facecolor(), lw=2.5, marker="")  # parts it from a bar
            plot.plot(*ends, **_look(y, label))


def _look(y: str, label: str) -> dict[str, Any]:
    """The line's hatching lies on the side that cannot be reached."""
    angle = -135 if y in _TIMES else 45
    hatched = patheffects.withTickedStroke(spacing=5, angle=angle, length=0.7, linewidth=0.4)
    return {
        "color": "#555555",
        "lw": 0.7,
        "ls": "-",
        "marker": "",
        "zorder": 2,
        "label": legends.labelled(label),
        "path_effects": [hatched],
    }
