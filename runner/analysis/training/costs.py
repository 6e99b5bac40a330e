"""A traced training job's collectives, with their time in the job and their time in a replay."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from runner.analysis.table import grouping
from runner.analysis.table.pooling import PooledResults
from runner.analysis.table.scatter import NOISE, noise_range
from runner.analysis.training.steps import Steps
from runner.model.axes import LOCATION, METHOD
from runner.model.columns import PREDICTED, TRACED
from runner.model.timeline import JobTimeline
from runner.model.trace import UNSIZED, spelled_out
from runner.model.units import counted, format_size
from runner.results import timelines
from runner.results.saved import to_rows

# Calls that agree in these could share a bucket.
BUCKET_KEY = ["job_group", "job_call", "job_hardware", "operation", "dtype"]
KEY = [*BUCKET_KEY, "requested_bytes"]  # tells one of the job's collectives from another
OF_THE_JOB = [
    *("occurrences", "job_rank_share", "job_time_s", "job_total_s", "job_exposed_share"),
    *("job_steps", "job_step_s", "job_exposed_s", "job_left_out"),
]
_TIMES = ["time_s", "time_p25_s", "time_p75_s", *NOISE]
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
    # The costliest come first. `calls`, `volume`, `total_s` and `exposed_s` are for one step of the
    # average rank, and `share` is of all the collectives' time.
    collectives: pd.DataFrame
    ways: list[Way]  # the one most like the job's comes first
    remarks: dict[str, int]  # and how many of the collectives have each
    replay: Steps | None  # None where the results have no timeline

    @property
    def exposed_s(self) -> float | None:
        known = self.collectives["job_exposed_s"].dropna()
        return float(known.iloc[0]) if len(known) else None

    @property
    def has_unlike_ranks(self) -> bool:
        """Whether a sum over the collectives may differ from rank to rank."""
        rows = self.collectives
        has_several = self.replay is not None and len(self.replay.timeline.sums) > 1
        return bool(
            has_several or rows["late_rank"].notna().any() or rows["job_rank_share"].lt(1).any()
        )

    @property
    def period(self) -> str:
        return period_of(self.collectives)

    def per_step(self, seconds: Any) -> float:
        """Add up a step's calls, from each collective's time for one call. A missing time is 0."""
        return float((seconds * self.collectives["calls"]).sum())


def calls_a_step(rows: pd.DataFrame) -> "pd.Series[float]":
    """Return each collective's calls on the average rank, so that stages are not added up."""
    calls = rows["occurrences"] * rows["job_rank_share"].fillna(1) / rows["job_steps"].fillna(1)
    return calls.astype(float)


def seconds_a_step(rows: pd.DataFrame) -> "pd.Series[float]":
    """Return each collective's time in the training job, on the average rank."""
    return rows["job_total_s"] / rows["occurrences"].astype(float) * calls_a_step(rows)


def left_out_of(rows: pd.DataFrame) -> str | None:
    """Say what one trace holds, or lacks, that none of its sums has."""
    texts = rows["job_left_out"].dropna()
    return f"Left out of the trace: {texts.iloc[0]}." if len(texts) else None


def period_of(rows: pd.DataFrame) -> str:
    return "a step" if rows["job_steps"].notna().any() else "over the trace"


def costs_of(results: PooledResults) -> list[Cost]:
    """Return a cost for each trace among the results."""
    rows = results.rows[results.rows["occurrences"].notna() & (results.rows["source"] != PREDICTED)]
    if rows.empty:
        return []
    replayed = results.all_points[results.all_points["source"] != TRACED]
    saved = timelines.of_results(results.saved)
    return [
        _cost(str(trace), of_the_trace, replayed[replayed["trace"] == trace], saved.get(str(trace)))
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


def _cost(
    trace: str, rows: pd.DataFrame, replayed: pd.DataFrame, timeline: JobTimeline | None
) -> Cost:
    collectives = rows.drop_duplicates(KEY)[[*KEY, *OF_THE_JOB, "late_rank", "late_s"]]
    ways = sorted(_ways(collectives, replayed), key=_unlikeness) if len(replayed) else []
    calls, totals = calls_a_step(collectives), seconds_a_step(collectives)
    weights = ways[0].times["time_s"] * calls if totals.isna().all() and ways else totals
    collectives = collectives.assign(
        name=_names(collectives),
        calls=calls,
        volume=collectives["requested_bytes"].astype(float) * calls,
        total_s=totals,
        exposed_s=collectives["job_exposed_share"] * collectives["job_exposed_s"],
        share=weights / weights.sum(),
    )
    return Cost(
        trace=trace,
        collectives=collectives.sort_values(["exposed_s", "share", "volume"], ascending=False),
        ways=ways,
        remarks=_remarks(rows),
        replay=Steps(timeline, collectives) if timeline else None,
    )


def _remarks(rows: pd.DataFrame) -> dict[str, int]:
    """Count the collectives that have each remark. The column `reason` lists a row's remarks."""
    reasons = rows["reason"].where((rows["status"] == "ok") | (rows["source"] == TRACED))
    remarked = rows[KEY].assign(remark=reasons.str.split("; ")).explode("remark").drop_duplicates()
    return dict(Counter(remarked["remark"].dropna()))


def _names(collectives: pd.DataFrame) -> list[str]:
    """Return names that are just long enough to tell the collectives apart."""
    more_axes = grouping.varying(collectives.dropna(subset="dtype"), ["dtype"])
    is_sized = collectives["operation"] != UNSIZED
    more_axes += grouping.varying(collectives[is_sized], ["job_group"])
    if collectives["job_call"][is_sized].notna().any():
        more_axes.append("job_call")
    groups = collectives["job_group"].map(spelled_out, na_action="ignore")
    labels = grouping.labels(collectives.assign(job_group=groups), more_axes)
    has_label = collectives[more_axes].notna().any(axis=1)
    names = []
    for place, row in enumerate(to_rows(collectives)):
        if row["operation"] == UNSIZED:
            names.append(f"{row['job_call']} (no size)")
            continue
        name = row["operation"]
        if row["requested_bytes"] is not None:
            name += f" of {format_size(row['requested_bytes'])}"
        names.append(f"{name} ({labels[place]})" if has_label.iloc[place] else name)
    return names


def _unlikeness(way: Way) -> tuple[bool, ...]:
    return bool(way.difference()), way.where != "alone", not way.is_the_jobs, way.has_settings


def _ways(collectives: pd.DataFrame, rows: pd.DataFrame) -> Iterator[Way]:
    rows = rows.assign(**dict(zip(NOISE, noise_range(rows), strict=True)))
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
