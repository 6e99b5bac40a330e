"""A soak's rows against time."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.health import soak
from runner.model.columns import FAILED
from runner.report.plotting import legends, palette, ticks
from runner.report.plotting.sheet import Panel, Sheet

_MOST_DOTS = 3000
_HIGHEST = 2  # one very fast row would flatten the dips
_UNITS = (("h", 3600), ("min", 60))
_DRIFT_COLOURS = ("#0072B2", "#009E73")


def sheet(soaked: soak.Soak) -> Sheet:
    rows, drifts, drawn = soaked.rows, len(soaked.drifts), len(_DRIFT_COLOURS)
    notes = [f"ordinary rows are a sample of {_MOST_DOTS:,}"] * (len(_usual(rows)) > _MOST_DOTS)
    notes += ["rows without a rate are drawn at 0"] * bool(rows["status"].isin(FAILED).any())
    notes += [f"rates above {_HIGHEST} are drawn there"] * bool((rows["share"] > _HIGHEST).any())
    return Sheet(
        soak.FIGURE,
        "Soak: every point's rate against time",
        [Panel("", partial(_paint, soaked))],
        rows,
        notes,
        left_out=f"Lines follow {drawn} of {drifts:,} drifting points" if drifts > drawn else None,
        width=50,
    )


def _usual(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["share"].notna() & ~rows["is_dip"]]


def _paint(soaked: soak.Soak, plot: Axes, width: float) -> None:
    rows = soaked.rows
    unit, seconds = next((u for u in _UNITS if rows["elapsed_s"].max() > 3 * u[1]), ("s", 1))
    rows = rows.assign(x=rows["elapsed_s"] / seconds, share=rows["share"].clip(upper=_HIGHEST))
    usual = _usual(rows)
    usual = usual.sample(min(len(usual), _MOST_DOTS), random_state=0)
    wrong = rows["status"] == "wrong"
    for name, own, colour, marker in (
        ("a row", usual, palette.GREY, "."),
        ("dip", rows[rows["is_dip"]], "#E69F00", "v"),
        ("wrong value", rows[wrong].assign(share=0), "#D55E00", "X"),
        ("failure", rows[rows["status"].isin(FAILED) & ~wrong].assign(share=0), "#000000", "s"),
    ):
        if len(own):
            many = len(own) > _MOST_DOTS
            plot.plot(own["x"], own["share"], marker, color=colour, label=name, rasterized=many)
    for (name, _), colour in zip(soaked.drifts, _DRIFT_COLOURS, strict=False):
        own = _usual(rows[rows["name"] == name])
        plot.plot(own["x"], own["share"], color=colour, label=legends.labelled(f"drift: {name}"))
    plot.set(xlabel=f"Time since the start ({unit})", ylabel="Rate / the point's median")
    plot.set_ylim(-0.05, max(1.2, plot.get_ylim()[1]))
    ticks.place(plot.xaxis, ticks.linear, ticks.number_text)
    ticks.place(plot.yaxis, ticks.linear, ticks.number_text)
