"""Report the rank that the others wait for, whether it is late by itself or on purpose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from runner.analysis.findings.finding import Finding, Level, texts
from runner.analysis.table.pooling import PooledResults
from runner.analysis.table.rank_times import RankTimes
from runner.model.measures import SECONDS
from runner.model.units import format_time

FIGURE = "ranks"


def detect(results: PooledResults) -> Iterator[Finding]:
    for times in results.rank_times:
        kind = DelayedRank if times.delayed else LateRank
        if late := times.late():
            yield kind(times=times, ranks=(late.rank,), measured=late.seconds, unit=SECONDS)
        elif times.delayed:
            yield kind(times=times)


@dataclass(frozen=True, kw_only=True, eq=False)
class Lateness(Finding):
    """`measured` is how late the rank is, or None if a delay that was asked for does not show."""

    times: RankTimes

    figure = FIGURE

    @property
    def text(self) -> str:
        name = self.times.name
        if self.measured is None:
            return f"{name}: no rank stands out as late."
        delay = format_time(self.measured)
        call = format_time(self.times.row["time_s"].iloc[0])
        return f"{name}: rank {self.ranks[0]} is late by {delay}; the call takes {call}."


class LateRank(Lateness):
    code = "late_rank"
    level = Level.WARNING
    heading = "Late ranks"

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return "A rank is late."

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return texts(findings[:2])


class DelayedRank(Lateness):
    code = "delayed_rank"
    level = Level.RESULT
    heading = "Delayed ranks"
