"""A traced training job's collectives, with their time in the job and their time in a replay."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from runner.analysis.table import grouping
from runner.analysis.table.pooling import PooledResults
from runner.model.axes import LOCATION, METHOD
from runner.model.columns import PREDICTED, TRACED
from runner.model.units import counted, format_size
from runner.results.saved import to_rows

BUCKET_KEY = ["job_group", "job_hardware", "operation", "dtype"]  # such calls could share a bucket
KEY = [*BUCKET_KEY, "requested_bytes"]  # tells one of the job's collectives from another
OF_THE_JOB = ["occurrences", "job_time_s", "job_total_s", "job_steps", "job_step_s"]
_TIMES = ["time_s", "time_p25_s", "time_p75_s"]
_OF_A_GROUP = (*LOCATION, "group", "ranks", "hosts", "matrix", "run", "repeat")


@dataclass(frozen=True, kw_only=True)
class Way:
    """One strategy and setting with which the collectives were replayed."""

    name: str
    setup: str  # ways are set against each other only within one set-up
    rows: pd.DataFrame
    sizes: pd.DataFrame  # its times by `KEY`, also at sizes that the job does not use
    times: pd.DataFrame  # the same, by the index of the job's collectives

    @property
    def where(self) -> str:
        computation = self.rows["overlap"].dropna()
        return f"beside {computation.iloc[0]}" if len(computation) else "alone"

    @property
    def has_settings(self) -> bool:
        return bool(self.rows["library_env"].notna().any())

    @property
    def is_the_jobs(self) -> bool:
        """Whether it calls the library as the training job does."""
        return bool(self.rows["strategy"].eq("library").all()) and not self.has_settings

    def difference(self) -> str | None:
        """Say what keeps its times from standing for the job's machine, if anything does."""
        rows = self.rows
        if len(counts := rows["resized_ranks"].dropna()):
            return f"with {counted(counts.iloc[0], 'rank')}, which is not the job's count"
        hardware = rows["hardware"].mask(rows["placement"] == "cpu", "CPU")
        other = hardware[rows["job_hardware"].notna() & (hardware != rows["job_hardware"])]
        if len(other):
            return f"on {other.iloc[0]}, and the job on {rows['job_hardware'][other.index[0]]}"
        if rows["placement"].eq("shared").any():
            return "with ranks that share a GPU"
        return None


@dataclass(frozen=True, kw_only=True)
class Cost:
    trace: str
    collectives: pd.DataFrame  # with `name`, `share` and `volume`, the costliest first
    ways: list[Way]  # the one most like the job's comes first
    remarks: dict[str, int]  # and how many of the collectives have each

    @property
    def steps(self) -> int:
        return int(self.collectives["job_steps"].fillna(1).max())

    @property
    def period(self) -> str:
        return period_of(self.collectives)

    def per_step(self, seconds: Any) -> float:
        """Add up a step's calls, from each collective's time for one call. A missing time is 0."""
        return float((seconds * self.collectives["occurrences"].astype(float)).sum()) / self.steps


def period_of(rows: pd.DataFrame) -> str:
    return "a step" if rows["job_steps"].notna().any() else "over the trace"


def costs_of(results: PooledResults) -> list[Cost]:
    """Return a cost for each trace among the results."""
    rows = results.rows[results.rows["occurrences"].notna() & (results.rows["source"] != PREDICTED)]
    if rows.empty:
        return []
    replayed = results.all_points[results.all_points["source"] != TRACED]
    return [
        _cost(str(trace), of_the_trace, replayed[replayed["trace"] == trace])
        for trace, of_the_trace in rows.groupby("trace", sort=False)
    ]


def swept_axes(rows: pd.DataFrame, key: list[str]) -> list[str]:
    """Return the axes along which one collective has several rows, apart from groups and repeats.

    An axis that only follows the collective, as `in_place` may, is not among them.
    """
    found: list[str] = []
    for axis in grouping.axes_but(rows, [*key, *_OF_A_GROUP]):
        if grouping.count(rows, [*key, *found, axis]) > grouping.count(rows, [*key, *found]):
            found.append(axis)
    return found


def _cost(trace: str, rows: pd.DataFrame, replayed: pd.DataFrame) -> Cost:
    collectives = rows.drop_duplicates(KEY)[[*KEY, *OF_THE_JOB, "late_rank", "late_s"]]
    ways = sorted(_ways(collectives, replayed), key=_unlikeness) if len(replayed) else []
    calls = collectives["occurrences"].astype(float)
    totals = collectives["job_total_s"]
    if totals.isna().all() and ways:
        totals = ways[0].times["time_s"] * calls
    collectives = collectives.assign(
        name=_names(collectives),
        share=totals / totals.sum(),
        volume=collectives["requested_bytes"].astype(float) * calls,
    )
    return Cost(
        trace=trace,
        collectives=collectives.sort_values(["share", "volume"], ascending=False),
        ways=ways,
        remarks=_remarks(rows),
    )


def _remarks(rows: pd.DataFrame) -> dict[str, int]:
    """Count the collectives that have each remark. The column `reason` lists a row's remarks."""
    reasons = rows["reason"].where((rows["status"] == "ok") | (rows["source"] == TRACED))
    remarked = rows[KEY].assign(remark=reasons.str.split("; ")).explode("remark").drop_duplicates()
    return dict(Counter(remarked["remark"].dropna()))


def _names(collectives: pd.DataFrame) -> list[str]:
    """Return names that are just long enough to tell the collectives apart."""
    more_axes = grouping.varying(collectives.dropna(subset="dtype"), ["dtype"])
    more_axes += grouping.varying(collectives, ["job_group"])
    labels = grouping.labels(collectives, more_axes)
    has_label = collectives[more_axes].notna().any(axis=1)
    names = []
    for place, row in enumerate(to_rows(collectives[["operation", "requested_bytes"]])):
        name = row["operation"]
        if row["requested_bytes"] is not None:
            name += f" of {format_size(row['requested_bytes'])}"
        names.append(f"{name} ({labels[place]})" if has_label.iloc[place] else name)
    return names


def _unlikeness(way: Way) -> tuple[bool, ...]:
    return bool(way.difference()), way.where != "alone", not way.is_the_jobs, way.has_settings


def _ways(collectives: pd.DataFrame, rows: pd.DataFrame) -> Iterator[Way]:
    swept = swept_axes(rows, KEY)
    setups = grouping.labels(rows, [axis for axis in swept if axis not in METHOD])
    named = [axis for axis in (*swept, *grouping.varying(rows, ["executor"])) if axis != "overlap"]
    if set(named).isdisjoint(METHOD):
        named = ["strategy", *named]
    names = grouping.labels(rows, list(dict.fromkeys(named)))
    for positions in grouping.groups(rows, swept):
        of_the_way = rows.iloc[positions]
        sizes = of_the_way.groupby(KEY, dropna=False)[_TIMES].median().reset_index()
        yield Way(
            name=names[positions[0]],
            setup=setups[positions[0]],
            rows=of_the_way,
            sizes=sizes,
            times=collectives[KEY].merge(sizes, "left", KEY).set_axis(collectives.index),
        )
