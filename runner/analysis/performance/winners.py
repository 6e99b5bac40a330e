"""Which way of doing a job is fastest at each size."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.findings.summary import joined, span
from runner.analysis.table import grouping
from runner.model.axes import METHOD
from runner.model.units import counted, format_number, format_size

TIMES = ("time_s", "time_p25_s", "time_p75_s")  # what a rank depends on
TIE = 1.03  # closer than this is a tie, however tight the samples
_MOST_TIES = 3  # named for one job
_ALSO_METHOD = {
    "collectives": ("variant",),
    "copies": (),
    "operations": ("variant",),
    "memcpy": ("variant", "ranks", "placement", "hardware"),
}
_OFFLOAD_METHOD = ("variant", "placement", "hardware")


@dataclass(frozen=True)
class Ranking:
    job: str
    size: int
    winners: tuple[str, ...]  # several are a tie within noise
    margin: float | None  # how many times slower the best of the rest is
    contenders: frozenset[str]
    rows: list[int]  # the winners' index labels


def split(table: pd.DataFrame, family: str) -> tuple[list[str], list[str]]:
    """The axes that make a job, and those that tell its ways apart."""
    also = _OFFLOAD_METHOD if family == "offload" else _ALSO_METHOD.get(family, ())
    method = [axis for axis in grouping.of(table) if axis in (*METHOD, *also)]
    job = grouping.comparable(table, but=method)
    return job, grouping.distinguishing(table, method, given=job)


def of(points: pd.DataFrame) -> list[Ranking]:
    """From pooled rows, so that repeats have one winner."""
    parts = grouping.families(points).items()
    return [ranking for family, rows in parts for ranking in rankings(rows, family)]


def by_row(found: list[Ranking]) -> dict[int, str]:
    """A winner's index label -> "fastest" or "tie"."""
    return {row: "tie" if each.rows[1:] else "fastest" for each in found for row in each.rows}


def rankings(table: pd.DataFrame, family: str) -> list[Ranking]:
    if family not in _ALSO_METHOD:
        return []
    table = table[~grouping.idle_settings(table)]
    table = table[~grouping.over_sockets(table) & (table["requested_bytes"].fillna(0) > 0)]
    table = table.assign(place=grouping.codes(table, ["operation"]))
    table = table.sort_values(["place", "requested_bytes", "time_s"], kind="stable")
    job, differing = split(table, family)
    if differing in ([], ["in_place"]):
        return []
    names = grouping.labels(table, differing)
    jobs = grouping.names(table, job)
    sizes, times = table["requested_bytes"].to_numpy(np.int64), table["time_s"].to_numpy()
    low, high = (
        table[name].fillna(table["time_s"]).to_numpy() for name in ("time_p25_s", "time_p75_s")
    )
    result = []
    for rows in grouping.groups(table, [*job, "requested_bytes"]):
        if len(rows) > 1:
            best = rows[0]
            tied = _tied(times[rows], low[rows], times[best], high[best])
            margin = float(times[rows[~tied][0]] / times[best]) if not tied.all() else None
            winners = tuple(sorted(names[rows[tied]]))
            contenders, labels = frozenset(names[rows]), list(table.index[rows[tied]])
            result.append(
                Ranking(jobs[best], int(sizes[best]), winners, margin, contenders, labels)
            )
    return result


def marks(rows: pd.DataFrame, size: str) -> "pd.Series[str]":
    """Of one job's rows, where a size has several: "best", or "tie" for those within its noise."""
    rows = rows[rows.duplicated(size, keep=False)].sort_values("time_s", kind="stable")
    first = rows.groupby(size)[["time_s", "time_p75_s"]].transform("first", skipna=False)
    tied = _tied(rows["time_s"], rows["time_p25_s"], first["time_s"], first["time_p75_s"])
    found = pd.Series("tie", rows.index).where(rows.duplicated(size), "best")
    return found[np.asarray(tied, bool)]


def _tied(time: Any, low: Any, best: Any, best_high: Any) -> Any:
    """From medians and quartiles."""
    return (time <= TIE * best) | (low <= best_high)


def sentences(found: list[Ranking]) -> Iterator[str]:
    """One for each job, which names each winner once. Operations take turns."""
    jobs: dict[str, list[Ranking]] = {}
    for ranking in found:
        jobs.setdefault(ranking.job, []).append(ranking)
    operations = pd.Series([job.partition(",")[0] for job in jobs], list(jobs))
    for job in operations.groupby(operations).cumcount().sort_values(kind="stable").index:
        own = jobs[job]
        spans: dict[tuple[str, ...], list[str]] = {}
        for names, members in groupby(own, key=lambda ranking: ranking.winners):
            spans.setdefault(names, []).append(span(format_size(each.size) for each in members))
        parts = []
        for names, sizes in spans.items():
            margins = sorted(ranking.margin or 1 for ranking in own if ranking.winners == names)
            by = span(map(format_number, margins))
            if len(names) == 1:
                parts.append(f"{names[0]} is fastest at {joined(sizes)} (by {by}×)")
        ties = [(names, sizes) for names, sizes in spans.items() if len(names) > 1]
        parts += [f"{_listed(names)} tie at {joined(sizes)}" for names, sizes in ties[:_MOST_TIES]]
        parts += ["other sizes are ties too"] if ties[_MOST_TIES:] else []
        yield f"{job}: {'; '.join(parts)}."


def verdict(found: list[Ranking]) -> str:
    """Who wins most often. Where the contenders differ from job to job, nothing."""
    if not found or not frozenset.intersection(*(ranking.contenders for ranking in found)):
        return ""
    wins = Counter(ranking.winners[0] for ranking in found if len(ranking.winners) == 1)
    if not wins:
        return "The fastest are within noise of each other."
    total = counted(len(found), "size" if len({each.job for each in found}) == 1 else "case")
    (name, count), *others = wins.most_common(3)
    rest = "".join(f"; {other} in {number}" for other, number in others)
    ties = f"; {counted(tied, 'tie')}" if (tied := len(found) - wins.total()) else ""
    return f"{name} is fastest in {count} of {total}{rest}{ties}."


def unlike(rows: pd.DataFrame) -> str:
    """A warning for rows of one job, if only some pay for going between processes."""
    executors = set(rows["executor"].dropna())
    mixed = "local" in executors and len(executors) > 1
    return "Unlike set-ups: local has all ranks in one process, and the others one each." * mixed


def _listed(names: tuple[str, ...]) -> str:
    return joined([f"({name})" if "," in name else name for name in names], 4)
