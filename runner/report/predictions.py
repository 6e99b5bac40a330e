"""Predictions as tables and figures, in which they never look like measured times."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from runner.analysis import job_costs
from runner.analysis.prediction.curve import Curve
from runner.analysis.prediction.findings import FIGURE, JOB_FIGURE, TIMES, job_totals, rows_of
from runner.model.errors import brief
from runner.model.units import format_number, format_size, format_time
from runner.report import legends, palette, scales
from runner.report.figure_spec import FigureSpec
from runner.report.sheet import Panel, Sheet
from runner.report.tables import Column, Table, axis_columns, numbers

_MOST_PANELS, _MOST_WAYS, _SIZES = 6, 6, 4
_WARNING = "Dashed lines and open markers are predicted, not measured"
_SPREAD = ["a band is the 80% interval"]


def of_jobs(table: pd.DataFrame) -> list[Table]:
    if (rows := rows_of(table)[1]).empty:
        return []
    totals = job_totals(rows)
    columns = [
        Column("with", list(totals["way"])),
        numbers("ranks", totals["ranks"], "{:,}".format),
        *_times(totals),
        Column(
            "collectives", [*map("{} of {}".format, totals["predicted"], totals["collectives"])]
        ),
    ]
    title = f"Predicted, not measured: the job's time in collectives, {job_costs.period(rows)}"
    return [Table(title, [column for column in columns if any(column.cells)])]


def tables(table: pd.DataFrame) -> Iterator[Table]:
    curves, jobs = rows_of(table)
    named = [(f"{name}", own, list[str]()) for name, own in curves.groupby("run", sort=False)]
    if len(jobs := jobs.dropna(subset="time_s")):
        ways = job_costs.swept(jobs, [*job_costs.KEY, "resized_ranks"])
        named.append(("the job", jobs, [*ways, "operation", "dtype", "job_group", "resized_ranks"]))
    for name, rows, first in named:
        columns = [
            *axis_columns(rows, first),
            numbers("nodes", rows["hosts"], "{:,}".format),
            numbers("size", rows["size_bytes"], format_size),
            *_times(rows),
            numbers("predicted busbw GB/s", rows["busbw_gb_s"], format_number),
            numbers("error in the test", rows["backtest_error"], "{:+.0%}".format),
        ]
        key = "The test predicts the largest measured run by the same method."
        yield Table(f"Predicted, not measured: {name}", columns, key=key)


def _times(rows: pd.DataFrame) -> list[Column]:
    headings = "predicted time", "80% from", "to"
    text = partial(format_time, digits=2)
    return [
        numbers(heading, rows[name], text) for heading, name in zip(headings, TIMES, strict=True)
    ]


def sheets(table: pd.DataFrame, basis: pd.DataFrame) -> Iterator[Sheet]:
    """`basis` has the measured rows, with the `run` of their predictions."""
    curves, jobs = rows_of(table)
    if len(jobs) and len(totals := job_totals(jobs)):
        whole = totals["predicted"].equals(totals["collectives"])
        lacking = None if whole else "Leaves out the collectives that no run predicts"
        yield Sheet(
            JOB_FIGURE,
            "The job's predicted time in collectives",
            [Panel("", partial(_job, totals, job_costs.period(jobs)))],
            jobs,
            _SPREAD,
            _WARNING,
            ". ".join(filter(None, [_left_out(totals["way"].nunique(), _MOST_WAYS), lacking])),
        )
    if names := list(curves["run"].unique()):
        shown = curves[curves["run"].isin(names[:_MOST_PANELS])]
        panels = [
            Panel(brief(name, 100), partial(_series, own, basis[basis["run"] == name]))
            for name, own in shown.groupby("run", sort=False)
        ]
        title = "Predicted time per call against nodes"
        yield Sheet(FIGURE, title, panels, shown, _SPREAD, _WARNING, _left_out(len(names)))


def _left_out(count: int, most: int = _MOST_PANELS) -> str | None:
    return f"Shows {most} of {count:,} series; the tables have all" if count > most else None


def _job(totals: pd.DataFrame, period: str, plot: Axes, width: float) -> None:
    ways = list(totals["way"].unique())[:_MOST_WAYS]
    for way, look in zip(ways, palette.distinct(None, ways), strict=True):
        label = ", ".join(filter(None, [way, "predicted"]))
        _dashed(plot, totals[totals["way"] == way], "ranks", look, legends.labelled(label))
    _finish(plot, "ranks", totals["ranks"], "Ranks", f"Time in collectives, {period}")


def _series(predicted: pd.DataFrame, measured: pd.DataFrame, plot: Axes, width: float) -> None:
    reach = predicted.groupby("size_bytes")["hosts"].nunique()
    every = reach.index[reach == reach.max()]
    # Small sizes all take the same time, so these are spread over the times.
    times = np.log(predicted.groupby("size_bytes")["time_s"].max()[every])
    sizes = sorted(
        {(times - t).abs().idxmin() for t in np.linspace(times.min(), times.max(), _SIZES)}
    )
    curves = [
        Curve(int(own["hosts"].iloc[0]), 0, *own[["size_bytes", "time_s"]].to_numpy(float).T)
        for _, own in measured.sort_values("size_bytes").groupby("hosts")
    ]
    for size, look in zip(sizes, palette.distinct(None, sizes), strict=True):
        own = [curve for curve in curves if curve.sizes[0] <= size <= curve.sizes[-1]]
        hosts, seconds = [curve.hosts for curve in own], [float(curve(size)) for curve in own]
        label = legends.labelled(format_size(size))
        plot.plot(hosts, seconds, color=look[0], marker=look[1], label=label if own else "_none")
        rows = predicted[predicted["size_bytes"] == size]
        _dashed(plot, rows, "hosts", look, "_predicted" if own else label)
    if curves:
        plot.plot([], [], color=palette.GREY, marker="o", label="measured")
    plot.plot([], [], "--", color=palette.GREY, marker="o", mfc="white", label="predicted")
    counts = pd.concat([measured["hosts"], predicted["hosts"]])
    _finish(plot, "hosts", counts, "Nodes", "Time per call")


def _dashed(plot: Axes, rows: pd.DataFrame, x: str, look: palette.Look, label: str) -> None:
    at, seconds, low, high = rows.sort_values(x)[[x, *TIMES]].to_numpy(float).T
    plot.plot(at, seconds, "--", color=look[0], marker=look[1], mfc="white", label=label)
    plot.fill_between(at, low, high, color=look[0], alpha=0.15, lw=0)
    plot.vlines(at, low, high, color=look[0], alpha=0.4)


def _finish(plot: Axes, x: str, values: "pd.Series[int]", xlabel: str, ylabel: str) -> None:
    plot.set(xlabel=xlabel, ylabel=ylabel)
    scales.across(plot, x, sorted(values.astype(float).unique()), FigureSpec())
    scales.upright(plot, "time_s", FigureSpec())
