"""A traced job's collectives as a table and a figure: in the job, and alone."""

from collections.abc import Iterator, Sequence

import pandas as pd

from runner.analysis.findings.finding import Finding, of_type
from runner.analysis.training.costs import Cost
from runner.analysis.training.findings import FIGURE, CollectiveCost
from runner.model.figure.spec import FigureSpec
from runner.model.units import format_size, format_time
from runner.report.charts.bars import Bars
from runner.report.plotting.sheet import Sheet
from runner.report.tables.table import Column, Table, axis_columns, not_empty, numbers

_MOST_BARS, _MOST_WAYS = 18, 3


def tables(findings: Sequence[Finding]) -> list[Table]:
    return [_table(cost) for cost in _costs(findings)]


def _costs(findings: Sequence[Finding]) -> list[Cost]:
    by_trace = {found.cost.trace: found.cost for found in of_type(findings, CollectiveCost)}
    return list(by_trace.values())


def _table(cost: Cost) -> Table:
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
        not_empty(columns),
        key=f"Times are medians for one call. The share is of all calls' time {of_what}.",
    )


def sheets(table: pd.DataFrame, findings: Sequence[Finding]) -> Iterator[Sheet]:
    costs = _costs(findings)
    panels = []
    left_out = None
    for cost in costs:
        bars = _bars(cost)
        if bars.empty:
            continue
        bars_a_collective = bars["collective"].value_counts().max()
        costliest = bars["collective"].unique()[: _MOST_BARS // bars_a_collective]
        shown = bars[bars["collective"].isin(costliest)]
        if len(shown) < len(bars) or len(cost.ways) > _MOST_WAYS:
            left_out = "Shows the costliest collectives and the first settings; the table has all"
        drawn = Bars(FigureSpec(), "time_s", f"Time in all its calls, {cost.period}")
        panels.append(drawn.panel(cost.trace if len(costs) > 1 else "", shown))
    if not panels:
        return
    title = "The job's collectives: time in the job"
    rows = table[table["trace"] == costs[0].trace]
    if replayed := [way.rows for cost in costs for way in cost.ways]:
        title += " and replayed"
        rows = pd.concat(replayed)
    differences = [cost.ways[0].difference() for cost in costs if cost.ways]
    yield Sheet(
        name=FIGURE,
        title=title,
        panels=panels,
        rows=rows,
        spread=["a time in the job includes waiting for other ranks"],
        warning=next((f"The replay ran {why}" for why in differences if why), None),
        left_out=left_out,
        width=48,
        least_width=24,
        across=2,
    )


def _bars(cost: Cost) -> pd.DataFrame:
    """Return each collective's bar in the job, followed by its bar for each way of the replay."""
    rows = cost.collectives.reset_index(names="label")
    calls = rows["occurrences"].astype(float) / cost.steps
    spent = rows["job_total_s"] / cost.steps
    parts = [pd.DataFrame({"name": rows["name"] + ", in the job", "y": spent, "strategy": None})]
    for way in cost.ways[:_MOST_WAYS]:
        times = way.times.loc[rows["label"], ["time_s", "time_p25_s", "time_p75_s"]]
        times = times.set_axis(rows.index).set_axis(["y", "low", "high"], axis=1)
        name = rows["name"] + f", {way.where}"
        if len(cost.ways) > 1:
            name += f": {way.name}"
        strategy = way.rows["strategy"].iloc[0]
        parts.append(times.mul(calls, axis=0).assign(name=name, strategy=strategy))
    bars = pd.concat(parts).sort_index(kind="stable").dropna(subset="y")
    ends = bars.reindex(columns=["low", "high"]).apply(lambda end: end.fillna(bars["y"]))
    return bars.assign(**ends, collective=bars.index, transfer=None).reset_index(drop=True)
