"""A traced job's collectives, with their time in the job and, where they were replayed, alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from runner.analysis.table import grouping
from runner.model.axes import METHOD
from runner.model.columns import PREDICTED, TRACED
from runner.model.units import counted, format_size

FIGURE = "job"
FAMILY = ["job_group", "job_hardware", "operation", "dtype"]  # whose calls could share a bucket
KEY = [*FAMILY, "requested_bytes"]
OF_THE_JOB = ["occurrences", "job_time_s", "job_total_s", "job_steps", "job_step_s"]
_TIMES = ["time_s", "time_p25_s", "time_p75_s"]
_OF_A_GROUP = ("group", "group_index", "ranks", "hosts", "host_names", "matrix", "run", "repeat")


@dataclass(frozen=True)
class Way:
    """One strategy and setting of a replay."""

    name: str
    setup: str  # ways are set against each other only within one
    rows: pd.DataFrame
    sizes: pd.DataFrame  # its times by `KEY`, also at sizes that the job does not use
    times: pd.DataFrame  # the same, by the index of the job's collectives

    @property
    def where(self) -> str:
        return (
            f"beside {beside.iloc[0]}" if len(beside := self.rows["overlap"].dropna()) else "alone"
        )

    @property
    def is_the_jobs(self) -> bool:
        rows = self.rows
        return bool(rows["strategy"].eq("library").all() and rows["library_env"].isna().all())

    def difference(self) -> str | None:
        """What keeps its times from standing for the job's machine, if anything does."""
        rows = self.rows
        if len(counts := rows["resized_ranks"].dropna()):
            return f"with {counted(counts.iloc[0], 'rank')}, which is not the job's count"
        hardware = rows["hardware"].mask(rows["placement"] == "cpu", "CPU")
        other = hardware[rows["job_hardware"].notna() & (hardware != rows["job_hardware"])]
        if len(other):
            return f"on {other.iloc[0]}, and the job on {rows['job_hardware'][other.index[0]]}"
        return "with ranks that share a GPU" if rows["placement"].eq("shared").any() else None


@dataclass(frozen=True)
class Cost:
    trace: str
    collectives: pd.DataFrame  # with `name` and `share`, the costliest first
    ways: list[Way]  # the one most like the job's comes first
    remarks: dict[str, int]  # and how many of the collectives have each

    @property
    def steps(self) -> int:
        return int(self.collectives["job_steps"].fillna(1).max())

    @property
    def period(self) -> str:
        return period(self.collectives)

    def total(self, seconds: Any) -> float:
        """In a step, from each collective's time a call. Those without one count as nothing."""
        return float((seconds * self.collectives["occurrences"].astype(float)).sum()) / self.steps


def period(rows: pd.DataFrame) -> str:
    return "a step" if rows["job_steps"].notna().any() else "over the trace"


def of(table: pd.DataFrame, points: pd.DataFrame) -> list[Cost]:
    """`points` has the measured rows, pooled over repeats."""
    rows = table[table["occurrences"].notna() & (table["source"] != PREDICTED)]
    replayed = points[points["source"] != TRACED]
    return [
        _cost(str(trace), own, replayed[replayed["trace"] == trace])
        for trace, own in rows.groupby("trace", sort=False)
    ]


def names(collectives: pd.DataFrame) -> list[str]:
    """As short as tells them apart."""
    more = grouping.varying(collectives.dropna(subset="dtype"), ["dtype"])
    more += grouping.varying(collectives, ["job_group"])
    sizes = ("" if pd.isna(n) else f" of {format_size(n)}" for n in collectives["requested_bytes"])
    others = grouping.labels(collectives, more)
    return [
        f"{operation}{size}" + f" ({other})" * (other not in ("", "default"))
        for operation, size, other in zip(collectives["operation"], sizes, others, strict=True)
    ]


def swept(rows: pd.DataFrame, key: list[str]) -> list[str]:
    """The axes along which one collective has several rows, apart from its groups and repeats.

    Those that only follow the collective, as `in_place` may, are not among them.
    """
    found: list[str] = []
    for axis in (axis for axis in grouping.of(rows) if axis not in (*key, *_OF_A_GROUP)):
        if grouping.count(rows, [*key, *found, axis]) > grouping.count(rows, [*key, *found]):
            found.append(axis)
    return found


def _cost(trace: str, rows: pd.DataFrame, replayed: pd.DataFrame) -> Cost:
    remarks = rows["reason"].where((rows["status"] == "ok") | (rows["source"] == TRACED))
    remarked = rows[KEY].assign(remark=remarks.str.split("; ")).explode("remark").drop_duplicates()
    listed = rows.drop_duplicates(KEY)[[*KEY, *OF_THE_JOB, "late_rank", "late_s"]]
    ways = sorted(_ways(listed, replayed), key=_unlikeness) if len(replayed) else []
    totals = listed["job_total_s"]
    if totals.isna().all() and ways:
        totals = ways[0].times["time_s"] * listed["occurrences"].astype(float)
    volumes = listed["requested_bytes"].astype(float) * listed["occurrences"].astype(float)
    listed = listed.assign(name=names(listed), share=totals / totals.sum(), volume=volumes)
    listed = listed.sort_values(["share", "volume"], ascending=False)
    return Cost(trace, listed, ways, dict(Counter(remarked["remark"].dropna())))


def _unlikeness(way: Way) -> tuple[bool, ...]:
    with_settings = bool(way.rows["library_env"].notna().any())
    return bool(way.difference()), way.where != "alone", not way.is_the_jobs, with_settings


def _ways(listed: pd.DataFrame, rows: pd.DataFrame) -> Iterator[Way]:
    varied = swept(rows, KEY)
    setups = grouping.labels(rows, [axis for axis in varied if axis not in METHOD])
    named = [axis for axis in (*varied, *grouping.varying(rows, ["executor"])) if axis != "overlap"]
    named = named if {*named} & {*METHOD} else ["strategy", *named]
    headings = grouping.labels(rows, list(dict.fromkeys(named)))
    for positions in grouping.groups(rows, varied):
        own = rows.iloc[positions]
        sizes = own.groupby(KEY, dropna=False)[_TIMES].median().reset_index()
        times = listed[KEY].merge(sizes, "left", KEY).set_axis(listed.index)
        yield Way(headings[positions[0]], setups[positions[0]], own, sizes, times)
