"""Say what a training job's collectives cost it, who is late, and what its traces cannot show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from runner.analysis.findings.finding import Finding, Level, texts
from runner.analysis.table import caveats
from runner.analysis.table.pooling import PooledResults
from runner.analysis.training.costs import Cost, costs_of
from runner.analysis.training.savings import savings_of
from runner.analysis.training.traced import OfATrace
from runner.model.measures import SECONDS
from runner.model.units import counted, format_number, format_time
from runner.results.saved import to_rows

FIGURE = "job"
_LEADING = 3  # collectives


def detect(results: PooledResults) -> Iterator[Finding]:
    costs = costs_of(results)
    for cost in costs:
        for find in (_late_ranks, _collectives, savings_of, _gaps):
            yield from find(cost, len(costs) > 1)
    if costs:
        yield TraceScope()


@dataclass(frozen=True, kw_only=True, eq=False)
class AlwaysLate(OfATrace):
    """`measured` is how long the others wait for the rank in a step."""

    measured: float

    code = "late_rank"
    level = Level.WARNING
    subject = "Ranks that are always late"
    advice = "Look at what it does between collectives."

    @property
    def sentence(self) -> str:
        return (
            f"Rank {self.ranks[0]} is always late: the others wait {format_time(self.measured)} "
            f"{self.cost.period} for it. {self.advice}"
        )

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return findings[0].named("A rank is always late.")

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return texts(findings[:2])


def _late_ranks(cost: Cost, among_several: bool) -> Iterator[Finding]:
    rows = cost.collectives
    waits = (rows["late_s"] * rows["occurrences"].astype(float)).groupby(rows["late_rank"]).sum()
    waits = waits.sort_values(ascending=False)
    for rank, seconds in zip(waits.index, waits, strict=True):
        yield AlwaysLate(
            cost=cost,
            among_several=among_several,
            ranks=(int(rank),),
            measured=seconds / cost.steps,
            unit=SECONDS,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class CollectiveCost(OfATrace):
    """`measured` is a call's time in the job, and `expected` its time in the replay."""

    name: str
    calls: int
    share: float | None  # of all collectives' time

    code = "collective_cost"
    level = Level.RESULT
    subject = "Collectives"
    figure = FIGURE

    @property
    def sentence(self) -> str:
        share = f"{self.share:.0%} of all their time, in " if self.share else ""
        return f"{self.name}: {share}{counted(self.calls, 'call')}{self._times()}."

    def _times(self) -> str:
        times = []
        if self.measured:
            times.append(f"{format_time(self.measured)} in the job")
        if self.expected:
            times.append(f"{format_time(self.expected)} {self.cost.ways[0].where}")
        text = f" of {' and '.join(times)}" if times else ""
        if self.measured and self.expected and not self.cost.ways[0].difference():
            text += f" ({format_number(self.measured / self.expected, 2)}×)"
        return text

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        cost = findings[0].cost
        sentences = [_time_in_the_job(cost), _time_in_the_replay(cost)]
        return findings[0].named(" ".join(sentence for sentence in sentences if sentence))

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return texts(findings[:_LEADING])


def _collectives(cost: Cost, among_several: bool) -> Iterator[Finding]:
    replayed = cost.ways[0].times["time_s"] if cost.ways else None
    for row in to_rows(cost.collectives.assign(replayed=replayed)):
        yield CollectiveCost(
            cost=cost,
            among_several=among_several,
            name=row["name"],
            calls=row["occurrences"],
            share=row["share"],
            measured=row["job_time_s"],
            expected=row["replayed"],
            unit=SECONDS,
        )


def _time_in_the_job(cost: Cost) -> str:
    rows = cost.collectives
    has_a_time = rows["job_total_s"].notna()
    if not has_a_time.any():
        calls = counted(int(rows["occurrences"].sum()), "call")
        return f"The job makes {calls} of {counted(len(rows), 'distinct collective')}."
    spent = format_time(rows["job_total_s"].sum() / cost.steps)
    which = "collectives" if has_a_time.all() else "the collectives that have a time"
    # The ranks that wait for a late one spend more than this mean.
    who = "The average rank" if rows["late_rank"].notna().any() else "The job"
    sentence = f"{who} spends {spent} {cost.period} in {which}"
    step = rows["job_step_s"].max()
    if step > 0:
        return f"{sentence}, and a step takes {format_time(step)}."
    return f"{sentence}."


def _time_in_the_replay(cost: Cost) -> str | None:
    """Sum over the same collectives as `_time_in_the_job` does."""
    if not cost.ways:
        return None
    way = cost.ways[0]
    counts = cost.collectives["job_total_s"].notna()
    if not counts.any():
        counts = ~counts
    times = way.times["time_s"].where(counts)
    ran = int(times.count())
    if not ran:
        return None
    which = "they" if ran == counts.sum() else f"the {ran:,} that ran"
    sentence = f"{way.where.capitalize()} {which} take {format_time(cost.per_step(times))}"
    if difference := way.difference():
        return f"{sentence}, but the replay ran {difference}."
    return f"{sentence}."


class _Gap(OfATrace):
    """Something that the traces, or their replay, cannot show."""

    level = Level.NOTE
    subject = "The traces"


@dataclass(frozen=True, kw_only=True, eq=False)
class RemarkOnCollectives(_Gap):
    remark: str
    count: int

    code = "trace_remark"

    @property
    def sentence(self) -> str:
        return f"{counted(self.count, 'collective')}: {self.remark}."


class NoTimes(_Gap):
    code = "trace_without_times"
    sentence = "A Flight Recorder dump has times only from NCCL, with TORCH_NCCL_ENABLE_TIMING=1."


class RanksMissing(_Gap):
    code = "trace_without_all_ranks"
    sentence = "A late rank can be named only from the same calls' times on all of a group's ranks."


class NobodyLate(_Gap):
    code = "no_late_rank"
    sentence = "No rank is shown to be always late. Between two ranks that takes eight calls."


class NotReplayed(_Gap):
    code = "not_replayed"
    sentence = "+experiment=replay trace=FILE measures these collectives alone."


class UnlikeReplays(_Gap):
    code = "unlike_set_ups"
    sentence = caveats.UNLIKE_SET_UPS


def _gaps(cost: Cost, among_several: bool) -> Iterator[Finding]:
    for remark, count in cost.remarks.items():
        yield RemarkOnCollectives(
            cost=cost, among_several=among_several, remark=remark, count=count
        )
    rows = cost.collectives
    if rows["job_total_s"].isna().all():
        yield NoTimes(cost=cost, among_several=among_several)
    elif rows["late_s"].isna().all():
        yield RanksMissing(cost=cost, among_several=among_several)
    elif rows["late_rank"].isna().all():
        yield NobodyLate(cost=cost, among_several=among_several)
    if not cost.ways:
        yield NotReplayed(cost=cost, among_several=among_several)
    elif caveats.has_unlike_set_ups(pd.concat(way.rows for way in cost.ways)):
        yield UnlikeReplays(cost=cost, among_several=among_several)


class TraceScope(Finding):
    code = "trace_scope"
    level = Level.DETAIL
    heading = "What a trace does and does not show"
    text = (
        "A time in the job includes waiting for late ranks and sharing the device with "
        "computation. A step gets shorter only by the part of a saving that computation does not "
        "hide now."
    )
