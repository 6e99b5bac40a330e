"""What predicted rows come to, and how well the method did where it could be tried."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from runner.analysis.findings.summary import Level, Summary
from runner.analysis.table import grouping
from runner.analysis.training import costs
from runner.model.columns import PREDICTED, Row
from runner.model.units import counted, format_size, format_time
from runner.results.saved import to_rows

FIGURE, JOB_FIGURE = "prediction", "job_prediction"
TIMES = ["time_s", "time_low_s", "time_high_s"]
_LEADING = 4
_SCOPE = (
    "A prediction cannot foresee congestion, a further tier of switches, a slow node among more, "
    "or an algorithm that the library takes only on more nodes."
)


def rows_of(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The predicted curves' rows, and those of traced jobs."""
    rows = table[table["source"] == PREDICTED]
    of_jobs = rows["occurrences"].notna()
    return rows[~of_jobs].dropna(subset=[*TIMES, "run", "hosts", "size_bytes"]), rows[of_jobs]


def job_totals(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """For each job, a line for each way and scale at which some collective is predicted.

    Errors go together, so the intervals' ends are added. `covered` says what a sum leaves out.
    """
    found = []
    for trace, own in rows.groupby("trace", sort=False):
        named = costs.swept(own, [*costs.KEY, "resized_ranks"]) + grouping.varying(own, ["run"])
        calls = (own["occurrences"] / own["job_steps"].fillna(1)).astype(float)
        predicted = own["time_s"].notna()
        lines = own[TIMES].mul(calls, axis=0).assign(every=1, predicted=predicted)
        lines = lines.assign(spent=own["job_total_s"], part=own["job_total_s"] * predicted)
        lines = lines.assign(way=grouping.labels(own, named), ranks=own["resized_ranks"])
        totals = lines.groupby(["way", "ranks"], sort=False, as_index=False).sum()
        totals = totals.assign(trace=trace, period=costs.period(own))
        totals["covered"] = list(map(_covered, to_rows(totals)))
        found.append(totals[totals["predicted"] > 0])
    return [totals for totals in found if len(totals)]


def _covered(line: Row) -> str:
    if line["predicted"] == line["every"]:
        return ""
    share = (
        f", with {line['part'] / line['spent']:.1%} of their traced time" if line["spent"] else ""
    )
    return f"{line['predicted']:,} of its {line['every']:,} collectives{share}"


def add(summary: Summary, table: pd.DataFrame) -> None:
    curves, jobs = rows_of(table)
    if curves.empty and jobs.empty:
        return
    verdict = "These times are predicted, not measured; each has an 80% interval."
    if len(jobs):
        lines = list(_jobs(jobs))
        summary.add("The job, predicted", Level.RESULT, lines, verdict, figure=JOB_FIGURE)
        verdict = ""
    lines = list(_curves(curves))
    summary.add("Predicted", Level.RESULT, lines, verdict, lines[:_LEADING], FIGURE)
    tests = list(_tests(curves))
    summary.add("How well it predicts measured runs", Level.RESULT, tests, leading=tests[:_LEADING])
    bases = pd.concat([curves, jobs.dropna(subset="time_s")])["reason"].dropna().unique()
    summary.add("What it rests on", Level.NOTE, [*(f"It is {b}." for b in bases), _SCOPE])


def _interval(row: Row) -> str:
    seconds, low, high = (format_time(row[name], 2) for name in TIMES)
    return f"{seconds} ({low} to {high})"


def _jobs(rows: pd.DataFrame) -> Iterator[str]:
    for line in (line for totals in job_totals(rows) for line in to_rows(totals)):
        name = ", ".join(filter(None, [line["trace"] * (rows["trace"].nunique() > 1), line["way"]]))
        only = f" That is for only {line['covered']}." * bool(line["covered"])
        yield f"{name}: " * bool(name) + (
            f"On {line['ranks']:,} ranks the job's collectives are predicted to take "
            f"{_interval(line)} {line['period']}.{only}"
        )


def _curves(rows: pd.DataFrame) -> Iterator[str]:
    """Each series' smallest and largest size, on the most nodes."""
    for name, own in rows.groupby("run", sort=False):
        ends = own[own["hosts"] == own["hosts"].max()].sort_values("size_bytes")
        listed = to_rows(ends.iloc[sorted({0, len(ends) - 1})])
        times = [f"{_interval(row)} at {format_size(row['size_bytes'])}" for row in listed]
        yield f"{name} on {counted(listed[0]['hosts'], 'node')}: predicted {', '.join(times)}."


def _tests(rows: pd.DataFrame) -> Iterator[str]:
    for name, own in rows.groupby("run", sort=False):
        own = own[own["hosts"] == own["hosts"].max()].dropna(subset="backtest_error")
        if own.empty:
            yield f"{name}: the method is untried here. Add a run of it on two or more nodes."
            continue
        median, most = np.percentile(own["backtest_error"].abs(), [50, 90])
        yield (
            f"{name}: the same method misses the measured run on {own['backtest_hosts'].max():,} "
            f"nodes by {median:.0%} in the median, and {most:.0%} at the 90th percentile."
        )
