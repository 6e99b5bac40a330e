"""A traced job's collectives as a table and a figure: in the job, and alone."""

from collections.abc import Sequence

import pandas as pd

from runner.analysis.training.costs import FIGURE, Cost
from runner.model.figure.spec import FigureSpec
from runner.model.units import format_size, format_time
from runner.report.charts.bars import Bars
from runner.report.plotting.sheet import Sheet
from runner.report.tables.table import Column, Table, axis_columns, numbers

_MOST_BARS, _MOST_WAYS = 18, 3


def table(cost: Cost) -> Table:
    rows = cost.collectives
    columns = [
        *axis_columns(rows, ["operation", "dtype"]),
        numbers("size", rows["requested_bytes"], format_size),
        Column("ranks", list(rows["job_group"].fillna(""))),
        numbers("calls", rows["occurrences"], "{:,}".format),
        numbers("share", rows["share"], "{:.0%}".format),
        numbers("in the job", rows["job_time_s"], format_time),
        *(
            numbers(f"{way.where}: {way.name}", way.times["time_s"][rows.index], format_time)
            for way in cost.ways
        ),
        numbers("late rank", rows["late_rank"], str),
        numbers("wait for it", rows["late_s"].where(rows["late_rank"].notna()), format_time),
    ]
    of_what = "in the job" if rows["job_total_s"].notna().any() else "alone"
    return Table(
        f"The collectives of {cost.trace}",
        [column for column in columns if any(column.cells)],
        key=f"Times are medians for one call. The share is of all calls' time {of_what}.",
    )


def sheet(costs: Sequence[Cost], table: pd.DataFrame) -> Sheet | None:
    panels, left_out = [], None
    for cost in costs:
        if (bars := _bars(cost)).empty:
            continue
        each = bars["collective"].value_counts().max()
        shown = bars[bars["collective"].isin(bars["collective"].unique()[: _MOST_BARS // each])]
        if len(shown) < len(bars) or cost.ways[_MOST_WAYS:]:
            left_out = "Shows the costliest collectives and the first settings; the table has all"
        drawn = Bars(FigureSpec(), "time_s", f"Time in all its calls, {cost.period}")
        panels.append(drawn.panel(cost.trace if costs[1:] else "", shown))
    if not panels:
        return None
    differences = [way.difference() for cost in costs for way in cost.ways[:1]]
    replayed = [way.rows for cost in costs for way in cost.ways]
    return Sheet(
        FIGURE,
        "The job's collectives: time in the job" + " and replayed" * bool(replayed),
        panels,
        pd.concat(replayed) if replayed else table[table["trace"] == costs[0].trace],
        ["a time in the job includes waiting for other ranks"],
        next((f"The replay ran {why}" for why in differences if why), None),
        left_out,
        width=48,
        least_width=24,
        across=2,
    )


def _bars(cost: Cost) -> pd.DataFrame:
    rows = cost.collectives.reset_index(names="label")
    calls = rows["occurrences"].astype(float) / cost.steps
    spent = rows["job_total_s"] / cost.steps
    parts = [pd.DataFrame({"name": rows["name"] + ", in the job", "y": spent, "strategy": None})]
    for way in cost.ways[:_MOST_WAYS]:
        times = way.times.loc[rows["label"], ["time_s", "time_p25_s", "time_p75_s"]]
        own = times.set_axis(rows.index).set_axis(["y", "low", "high"], axis=1).mul(calls, axis=0)
        name = rows["name"] + f", {way.where}" + f": {way.name}" * bool(cost.ways[1:])
        parts.append(own.assign(name=name, strategy=way.rows["strategy"].iloc[0]))
    bars = pd.concat(parts).sort_index(kind="stable").dropna(subset="y")
    ends = bars.reindex(columns=["low", "high"]).apply(lambda end: end.fillna(bars["y"]))
    return bars.assign(**ends, collective=bars.index, transfer=None).reset_index(drop=True)
