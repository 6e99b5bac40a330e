"""A cluster's slowest nodes beside the rest. Unlike a map of pairs, it can be read at any count."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.diagnosis.findings import NODE_CHART
from runner.analysis.table import row_kinds
from runner.model.errors import brief
from runner.report.plotting import ticks
from runner.report.plotting.sheet import Panel, Sheet

_MOST_NAMED = 12
_LOOKS = {  # label, colour, marker, and the shift from the middle of its row
    "alone": ("alone", "#0072B2", "o", -0.15),
    "median_pair": ("median of its pairs", "#D55E00", "s", 0.15),
}


def sheets(nodes: pd.DataFrame, table: pd.DataFrame) -> Iterator[Sheet]:
    """Yield the chart of a `node_table`, if some node is slow as a whole.

    A node with a slow GPU is named too, or it would stretch the range of the others.
    """
    shares = nodes[list(_LOOKS)].dropna(axis=1, how="all").dropna(how="all")
    slow = shares.index.intersection(nodes.index[nodes["has_slow_part"]])
    if not nodes["is_slow"][slow].any():
        return
    named = shares.loc[slow].min(axis=1).nsmallest(_MOST_NAMED).index
    height = 6 + 1.8 * (len(named) + 1)
    paint = partial(_paint, shares.loc[named], shares.drop(slow))
    yield Sheet(
        name=NODE_CHART,
        title="The slow nodes beside the others",
        panels=[Panel("", paint, lambda _: (height, max(height, 12)))],
        rows=row_kinds.measured(table),
        spread=["each node in its worst test", "median and range of the others"],
        left_out=f"The slowest {len(named)} of {len(slow):,}" if len(named) < len(slow) else None,
    )


def _paint(named: pd.DataFrame, others: pd.DataFrame, plot: Axes, width: float) -> None:
    for column in map(str, named):
        label, colour, marker, shift = _LOOKS[column]
        if len(named.columns) == 1:
            shift = 0
        places = [place + shift for place in range(len(named) + 1)]
        plot.plot([*named[column], others[column].median()], places, marker, c=colour, label=label)
        plot.hlines(places[-1], others[column].min(), others[column].max(), colour, alpha=0.5)
    names = [*(brief(name, 30) for name in named.index), f"the other {len(others):,}"]
    plot.set_yticks(range(len(names)), names)
    plot.set(xlabel="Share of the healthy nodes' bandwidth", ylim=(len(named) + 0.6, -0.6))
    plot.set_xlim(0, 1.05 * max(1, plot.dataLim.x1))
    ticks.place(plot.xaxis, ticks.linear, "{:.0%}".format)
