"""A traced job's collectives as a table and a figure: in the job, and alone."""

from collections.abc import Iterator, Sequence

import pandas as pd

from runner.analysis.findings.finding import Finding, of_type
from runner.analysis.training.costs import Cost
from runner.analysis.training.findings import FIGURE, CollectiveCost
from runner.model.figure.spec import FigureSpec
from runner.model.trace import spelled_out
from runner.model.units import format_share, format_size, format_time
from runner.report.charts.bars import Bars
from runner.report.plotting.sheet import Sheet
from runner.report.tables.table import Column, Table, axis_columns, naming, not_empty, numbers

_MOST_BARS, _MOST_WAYS = 18, 3


def tables(findings: Sequence[Finding]) -> list[Table]:
    costs = _costs(findings)
    return [*map(_table, costs), *filter(None, map(_table_of_ranks, costs))]


def _costs(findings: Sequence[Finding]) -> list[Cost]:
    by_trace = {found.cost.trace: found.cost for found in of_type(findings, CollectiveCost)}
    return list(by_trace.values())


def _table(cost: Cost) -> Table:
    rows = cost.collectives
    sum_heading = "time per step" if rows["job_steps"].notna().any() else "total time"
    columns = [
        *axis_columns(rows, ["operation", "dtype"]),
        naming(numbers("size", rows["requested_bytes"], format_size)),
        Column("through", list(rows["job_call"].fillna(""))),
        Column("ranks", [spelled_out(group) for group in rows["job_group"].fillna("")]),
        numbers("calls", rows["occurrences"], "{:,}".format),
        numbers("median", rows["job_time_s"], format_time),
        *(
            numbers(f"{way.where}: {way.name}", way.times["time_s"][rows.index], format_time)
            for way in cost.ways
        ),
        numbers(sum_heading, rows["total_s"], format_time),
        numbers("share", rows["share"], format_share),
        numbers("exposed", rows["exposed_s"], format_time),
        numbers("share of exposed", rows["job_exposed_share"], format_share),
        numbers("late rank", rows["late_rank"], str),
        numbers("mean wait for it", rows["late_s"].where(rows["late_rank"].notna()), format_time),
    ]
    key = (
        "The column 'calls' counts the calls that one rank makes in the whole trace. "
        "The column 'median' is the time that one call takes in the job."
    )
    if cost.ways:
        key += " A replayed time is the median of one call."
    if rows["total_s"].notna().any():
        key += (
            f" The columns '{sum_heading}' and 'exposed' sum the calls on the average rank, and "
            "add up to the headline. Calls that run at once share their time."
        )
    else:
        key += " The share is of all calls' time alone."
    return Table(f"The collectives of {cost.trace}", not_empty(columns), key=key)


def _table_of_ranks(cost: Cost) -> Table | None:
    sums = cost.replay.timeline.sums if cost.replay else []
    if len(sums) < 2:
        return None
    columns = [
        numbers("rank", [each.rank for each in sums], str),
        numbers("in collectives", [each.total_s for each in sums], format_time),
        numbers("exposed", [each.exposed_s for each in sums], format_time),
    ]
    return Table(f"Each rank of {cost.trace}, {cost.period}", columns)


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
        # The bars are shares of one sum. On a log axis, a hundredth would look like a third.
        drawn = Bars(FigureSpec(yscale="linear"), "time_s", f"Time in all its calls, {cost.period}")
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
        spread=["a time in the job is the sum of its calls, which wait for other ranks"],
        warning=next((f"The replay ran {why}" for why in differences if why), None),
        left_out=left_out,
        width=48,
        least_width=24,
        across=2,
    )


def _bars(cost: Cost) -> pd.DataFrame:
    """Return each collective's bar in the job, followed by its bar for each way of the replay."""
    rows = cost.collectives.reset_index(names="label")
    calls, spent = rows["calls"], rows["total_s"]
    of_no_way = dict.fromkeys(["operation_family", "strategy", "transfer", "source"])  # so, grey
    parts = [pd.DataFrame({"name": rows["name"] + ", in the job", "y": spent, **of_no_way})]
    for way in cost.ways[:_MOST_WAYS]:
        times = way.times.loc[rows["label"], ["time_s", "time_p25_s", "time_p75_s"]]
        times = times.set_axis(rows.index).set_axis(["y", "low", "high"], axis=1)
        name = rows["name"] + f", {way.where}"
        if len(cost.ways) > 1:
            name += f": {way.name}"
        of_the_way = way.rows.iloc[[0] * len(rows)].set_axis(rows.index)  # these give the colour
        parts.append(of_the_way.assign(**times.mul(calls, axis=0), name=name))
    bars = pd.concat(parts).sort_index(kind="stable").dropna(subset="y")
    ends = bars.reindex(columns=["low", "high"]).apply(lambda end: end.fillna(bars["y"]))
    return bars.assign(**ends, collective=bars.index).reset_index(drop=True)
