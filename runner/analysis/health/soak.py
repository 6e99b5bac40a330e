"""What a soak shows against time: drift, dips, and wrong values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use

from runner.analysis.findings.summary import Level, Summary
from runner.analysis.table import grouping
from runner.model.axes import SIZE_AXES
from runner.model.columns import FAILED
from runner.model.units import counted, format_duration
from runner.results.saved import Saved, to_rows

FIGURE = "soak"
_LEAST_PASSES = 8  # with fewer, no trend is significant
_DRIFT = 0.05  # between the medians of the first and the last third
_ALPHA = 0.01  # for all points together
_DIP = 0.8  # of the point's median rate
_DEVIATIONS = 5  # by Hampel's identifier, so that a noisy point does not dip all the time
_LEADING = 2


@dataclass(frozen=True)
class Soak:
    """`rows` have `elapsed_s`, `share` (of their point's median rate), `is_dip` and `name`."""

    rows: pd.DataFrame
    drifts: list[tuple[str, float]]  # a point's name, and the change in its rate

    def add_to(self, summary: Summary) -> None:
        rows, passes = self.rows, self.rows["repeat"].nunique()
        wrong = list(self._events(rows[rows["status"] == "wrong"]))
        summary.add("Wrong values against time", Level.FAULT, wrong, "", wrong[:1], FIGURE)
        failed = self._events(rows[rows["status"].isin(FAILED) & (rows["status"] != "wrong")])
        summary.add("Failures against time", Level.DETAIL, failed)
        for heading, noun, lines in (
            ("Drift", "drifting point", self.drift_lines()),
            ("Dips", "dip", self.dip_lines()),
        ):
            verdict = f"{counted(len(lines), noun)}." if lines else ""
            summary.add(heading, Level.WARNING, lines, verdict, lines[:_LEADING], FIGURE)
        found = "" if self.drifts or rows["is_dip"].any() else ": no drift and no dip"
        found = ": too few to judge drift or dips" if passes < _LEAST_PASSES else found
        span = format_duration(rows["elapsed_s"].max())
        line = f"The soak made {passes:,} {'pass' if passes == 1 else 'passes'} in {span}{found}."
        summary.add("Soak", Level.RESULT, [line], figure=FIGURE)

    def drift_lines(self) -> list[str]:
        return [
            f"{name} drifts: {abs(change):.0%} {'faster' if change > 0 else 'slower'} in the last "
            "third of the soak than in the first."
            for name, change in self.drifts
        ]

    def dip_lines(self) -> list[str]:
        return list(self._events(self.rows[self.rows["is_dip"]].sort_values("share")))

    def _events(self, rows: pd.DataFrame) -> Iterator[str]:
        columns = ["elapsed_s", "started_at", "name", "status", "reason", "share", "throttling"]
        for row in to_rows(rows[columns]):
            what = row["reason"] or row["status"]
            if row["status"] == "ok":
                throttled = f", throttled ({row['throttling']})" if row["throttling"] else ""
                what = f"dips to {row['share']:.0%} of its median rate{throttled}"
            clock = f"{row['started_at'][:19].replace('T', ' ')} UTC"
            yield f"After {format_duration(row['elapsed_s'])} ({clock}), {row['name']}: {what}."


def of(saved: Saved) -> Soak | None:
    """Of the folders that ran with `duration`."""
    if not (labels := [name for name, own in saved.environments.items() if own.get("duration_s")]):
        return None
    table, origins = saved.table, saved.origins()
    started = pd.to_datetime(table["started_at"], utc=True, errors="coerce", format="ISO8601")
    elapsed = (started - started.groupby(origins).transform("min")).dt.total_seconds()
    chosen = origins.isin(labels) & elapsed.notna() & (table["status"] != "unsupported")
    rows = table.assign(elapsed_s=elapsed)[chosen].sort_values("elapsed_s", kind="stable")
    if rows.empty:
        return None
    every = [axis for axis in grouping.of(rows) if axis != "repeat"]
    points = grouping.codes(rows, [*every, *SIZE_AXES])
    rate = -np.log(rows["time_s"].where(rows["status"] == "ok"))
    off = rate - rate.groupby(points).transform("median")
    deviation = 1.4826 * off.abs().groupby(points).transform("median")
    enough = off.groupby(points).transform("count") >= _LEAST_PASSES
    rows = rows.assign(
        share=np.exp(off),
        is_dip=enough & (off < np.log(_DIP)) & (off < -_DEVIATIONS * deviation),
        name=grouping.names(rows, every, *SIZE_AXES),
        number=points,
    )
    return Soak(rows, _drifts(rows[enough & off.notna()]))


def _drifts(rows: pd.DataFrame) -> list[tuple[str, float]]:
    """Changes that are large enough to matter, and a trend by the Mann-Kendall test."""
    by_point = rows.groupby("number")
    place = (by_point.cumcount() + 0.5) / by_point["share"].transform("size")
    first, last = (
        rows[third].groupby("number")["share"].median() for third in (place < 1 / 3, place > 2 / 3)
    )
    changes, found = last / first - 1, []
    for number, change in changes[changes.abs() > _DRIFT].sort_values().items():
        own = rows.iloc[by_point.indices[number]]
        if scipy.stats.kendalltau(own["elapsed_s"], own["share"]).pvalue < _ALPHA / len(changes):
            found.append((own["name"].iloc[0], float(change)))
    return found
