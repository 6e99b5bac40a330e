"""Predictions as tables and figures, in which they never look like measured times."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.performance import rankings
from runner.analysis.prediction import beside
from runner.analysis.prediction.estimate import ROUNDING
from runner.analysis.prediction.findings import FIGURE, JOB_FIGURE
from runner.analysis.prediction.totals import (
    STEP_TIMES,
    TIMES,
    job_totals,
    predicted_collectives,
    predicted_curves,
)
from runner.analysis.table import grouping, row_kinds
from runner.analysis.training import costs
from runner.model import families
from runner.model.axes import METHOD
from runner.model.figure.names import Names
from runner.model.figure.spec import TABLE, FigureSpec
from runner.model.units import format_number, format_size, format_time
from runner.report.charts import chart, predicted, scales
from runner.report.charts.bands import SCALES
from runner.report.plotting import legends, palette
from runner.report.plotting.sheet import Panel, Sheet
from runner.report.tables.table import Column, Table, axis_columns, naming, not_empty, numbers
from runner.results.saved import Saved

_MOST_PANELS, _MOST_WAYS, _SIZES = 6, 6, 3
_MOST_COLUMNS = 20
_STRATEGY = ("strategy", "strategy_params")
_OF_A_COLUMN = [axis for axis in METHOD if axis not in beside.UNRECORDED]
_SPREAD = ["a band is the 80% interval"]


def tables_of_totals(table: pd.DataFrame) -> Iterator[Table]:
    for totals in job_totals(predicted_collectives(table)):
        columns = [
            Column("with", list(totals["way"])),
            naming(numbers("ranks", totals["ranks"], "{:,}".format)),
            *_times(totals),
            *_times(totals, "predicted step", STEP_TIMES),
            numbers("scaling efficiency", totals["scaling_efficiency"], "{:.0%}".format),
            Column("only for", list(totals["covered"])),
        ]
        trace, period = totals[["trace", "period"]].iloc[0]
        title = f"Predicted, not measured: the time of {trace} in collectives, {period}"
        yield Table(title, not_empty(columns))


def tables(table: pd.DataFrame, names: Names) -> Iterator[Table]:
    for name, rows in predicted_curves(table).groupby("run", sort=False):
        yield _table(names.renamed(str(name)), rows, [])
    collectives = predicted_collectives(table).dropna(subset="time_s")
    if len(collectives):
        axes = grouping.varying(collectives, ["trace"])
        axes += costs.swept_axes(collectives, [*costs.KEY, "resized_ranks"])
        axes += ["operation", "dtype", "job_group", "resized_ranks"]
        yield _table("the job", collectives, axes)


def _table(name: str, rows: pd.DataFrame, axes: list[str]) -> Table:
    columns = [
        *axis_columns(rows, axes),
        numbers("nodes", rows["hosts"], "{:,}".format),
        naming(numbers("size", rows["size_bytes"], format_size)),
        *_times(rows),
        numbers("predicted busbw GB/s", rows["busbw_gb_s"], format_number),
        numbers("error in the test", rows["backtest_error"], "{:+z.0%}".format),
    ]
    key = "The test predicts the largest measured run by the same method."
    if (nearest := rows["extrapolated_from_bytes"]).notna().any():
        columns.append(numbers("extrapolated from", nearest, format_size))
        key += " A size beyond the measured ones is extrapolated from the nearest that they cover."
    return Table(f"Predicted, not measured: {name}", columns, key=key)


def _times(
    rows: pd.DataFrame, heading: str = "predicted time", names: Sequence[str] = TIMES
) -> list[Column]:
    text = partial(format_time, digits=2 if names is TIMES else 3)
    return [
        numbers(each, rows[name], text)
        for each, name in zip((heading, "80% from", "to"), names, strict=True)
    ]


def sheets(saved: Saved) -> Iterator[Sheet]:
    collectives = predicted_collectives(saved.predictions)
    if of_each_trace := job_totals(collectives)[:_MOST_PANELS]:
        yield _job_sheet(of_each_trace, collectives)
    if len(predicted_curves(saved.predictions)):
        rows, spec = _against_nodes(saved)
        every, shown = (predicted_curves(each) for each in (saved.predictions, rows))
        note = _left_out(every["size_bytes"].nunique(), shown["size_bytes"].nunique(), "sizes")
        yield chart.sheet(rows, spec, FIGURE).noting([note] if note else [])


def contest(saved: Saved) -> tuple[pd.DataFrame, FigureSpec] | None:
    """Return the rows and the keys of the figure's table, if strategies compete in the figure."""
    curves = predicted_curves(saved.predictions)
    if grouping.count(curves, _STRATEGY) < 2 or len(predicted_collectives(saved.predictions)):
        return None
    rows, spec = _against_nodes(saved)
    if spec.series or grouping.count(rows, _OF_A_COLUMN) > _MOST_COLUMNS:
        return None
    return rows, replace(spec, kind=TABLE)


def _against_nodes(saved: Saved) -> tuple[pd.DataFrame, FigureSpec]:
    """Return the predicted curves with the measured ones of the same work, and their figure.

    Where strategies compete, each size has a panel. Otherwise each size has a line.
    """
    rows = beside.rows_to_show(saved)
    rows = rows[rows[["occurrences", "virtual_nodes", "tuner"]].isna().all(axis=1)]
    rows = rows.dropna(subset="hosts")
    is_predicted = row_kinds.is_predicted(rows)
    per_node = rows["ranks"] / rows["hosts"]
    work = grouping.codes(rows.assign(per_node=per_node), ["operation", "per_node"])
    rows = rows[np.isin(work, work[is_predicted])]

    rows = pd.concat(
        own[_is_near(own["requested_bytes"], _few_sizes(predicted_curves(own)))]
        for _, own in rows.groupby("operation", sort=False)
    )

    curves = predicted_curves(rows)
    workload, methods = rankings.workload_and_method_axes(curves, families.COLLECTIVES)
    workload = [axis for axis in workload if axis not in (*SCALES, "run")]
    facets = grouping.distinguishing(curves, workload)
    sizes = {"requested_bytes": list(rows["requested_bytes"].unique())}  # so that none is left out
    spec = FigureSpec(x="hosts", facets=(*facets, "requested_bytes"), filter=sizes)
    if not methods:
        spec = replace(spec, facets=tuple(facets), series=("requested_bytes",))
    return rows, spec


def _is_near(sizes: "pd.Series[int]", wanted: Sequence[int]) -> "pd.Series[bool]":
    shares = sizes.to_numpy(float, na_value=0)[:, None] / np.array(wanted)
    return pd.Series(((shares > 1 / ROUNDING) & (shares < ROUNDING)).any(axis=1), sizes.index)


def _job_sheet(of_each_trace: list[pd.DataFrame], rows: pd.DataFrame) -> Sheet:
    totals = pd.concat(of_each_trace)
    ways = list(totals["way"].unique())
    notes = []
    if some_ways := _left_out(len(ways), _MOST_WAYS):
        notes.append(some_ways)
    if any(totals["covered"]):
        notes.append("Leaves out the collectives that no run predicts")
    panels = []
    for lines in of_each_trace:
        trace, period, has_steps = lines[["trace", "period", "has_steps"]].iloc[0]
        paint = partial(_job, ways=ways[:_MOST_WAYS])
        if lines["step_s"].notna().any():
            steps = lines.assign(
                **dict(zip(TIMES, (lines[name] for name in STEP_TIMES), strict=True))
            )
            label = "Time of a step" if has_steps else "Time of the traced work"
            panels.append(Panel(trace, partial(paint, steps, label)))
        panels.append(Panel(trace, partial(paint, lines, f"Time in collectives, {period}")))
    return Sheet(
        name=JOB_FIGURE,
        title="The job's predicted time",
        panels=panels,
        across=2,
        rows=rows,
        spread=_SPREAD,
        warning=predicted.LINES,
        left_out=". ".join(notes),
    )


def _few_sizes(rows: pd.DataFrame) -> list[int]:
    """Pick sizes that are spread over the times, since all small sizes take the same time."""
    by_size = rows.groupby("requested_bytes")
    reach = by_size.size()
    if len(reach) <= _SIZES:
        return list(reach.index)
    times = np.log(by_size["time_s"].median()[reach == reach.max()])
    wanted = np.linspace(times.min(), times.max(), _SIZES)
    return sorted({int((times - each).abs().idxmin()) for each in wanted})


def _left_out(count: int, most: int, what: str = "series") -> str | None:
    return f"Shows {most} of {count:,} {what}; the tables have all" if count > most else None


def _job(totals: pd.DataFrame, ylabel: str, plot: Axes, width: float, ways: list[str]) -> None:
    for way, (colour, marker) in zip(ways, palette.distinct(None, ways), strict=True):
        label = legends.labelled(", ".join(filter(None, [way, predicted.NAME])))
        rows = totals[totals["way"] == way].sort_values("ranks")
        at, seconds, low, high = rows[["ranks", *TIMES]].to_numpy(float).T
        plot.plot(at, seconds, label=label, **palette.as_predicted({"c": colour, "marker": marker}))
        plot.fill_between(at, low, high, color=colour, alpha=0.15, lw=0)
        plot.vlines(at, low, high, color=colour, alpha=0.4)
    plot.set(xlabel="Ranks", ylabel=ylabel)
    scales.set_up_x(plot, "ranks", sorted(totals["ranks"].astype(float).unique()), FigureSpec())
    scales.set_up_y(plot, "time_s", FigureSpec())
