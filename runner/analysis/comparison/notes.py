"""A comparison's notes: advice, what changed in the environment, and the points left unmatched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from runner.analysis.comparison.result import Comparison
from runner.analysis.findings.finding import Finding, Level
from runner.analysis.table import grouping, nodes
from runner.model.errors import brief
from runner.model.wording import joined, span
from runner.results.environment import Change
from runner.results.saved import NODES, to_rows

_MOST_AXES = 3  # of those that keep points from matching; `--ignore` then names them all
_MOST_IN_ONE_LINE = 3


def notes_on(result: Comparison, named: list[str]) -> Iterator[Finding]:
    """`named` are the axes that tell the comparison's curves apart."""
    yield from _populations(result)
    yield from _advice(result)
    for change in result.changes:
        yield EnvironmentChange(change=change)
    yield from listed_points(StillFailing, result.still_failing, named)
    yield from listed_points(OnlyInBase, result.only_base, named)
    yield from listed_points(OnlyInNew, result.only_new, named)


@dataclass(frozen=True, kw_only=True, eq=False)
class AsPopulations(Finding):
    """`nodes` are those that BASE lacks. There are none if only their pairs or groups are new."""

    members: int  # the count of nodes, pairs and groups that only NEW has

    code = "as_populations"
    level = Level.NOTE
    heading = "Other nodes"

    @property
    def text(self) -> str:
        lacking = f"BASE did not measure {joined(list(self.nodes))}. " if self.nodes else ""
        return (
            f"{lacking}The nodes, pairs or groups that only NEW has ({self.members:,}) were "
            "compared with all of BASE's, as populations."
        )


def _populations(result: Comparison) -> Iterator[Finding]:
    if len(result.newcomers):
        in_base = set(result.base_nodes)
        yield AsPopulations(
            nodes=tuple(name for name in nodes.names(result.newcomers) if name not in in_base),
            members=result.newcomers["host_names"].nunique(dropna=False),
        )


class _Advice(Finding):
    level = Level.NOTE
    heading = "Advice"


@dataclass(frozen=True, kw_only=True, eq=False)
class AxisInTheWay(_Advice):
    axis: str
    in_base: list[Any]
    in_new: list[Any]

    code = "axis_in_the_way"

    @property
    def text(self) -> str:
        old, now = _values(self.in_base), _values(self.in_new)
        return f"The unmatched points differ in {self.axis}: BASE has {old}, and NEW has {now}."


def _values(values: list[Any]) -> str:
    return joined(["no value" if pd.isna(value) else brief(value, 40) for value in values], 4)


@dataclass(frozen=True, kw_only=True, eq=False)
class WouldMatch(_Advice):
    axes: list[str]
    count: int

    code = "would_match"

    @property
    def text(self) -> str:
        return f"--ignore {','.join(self.axes)} matches {self.count:,} of the unmatched points."


class NoCommonSize(_Advice):
    code = "no_common_size"
    text = "The two sides have no size in common."


@dataclass(frozen=True, kw_only=True, eq=False)
class TakenAsRuns(_Advice):
    axis: str

    code = "taken_as_runs"

    @property
    def text(self) -> str:
        return (
            f"A side has several values of {self.axis}, and --ignore takes them as runs of one "
            "point."
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class OneRunASide(_Advice):
    least_noise: float
    most_noise: float

    code = "one_run_a_side"
    advice = "To measure it, give each side repeats=3."

    @property
    def text(self) -> str:
        taken = span([f"{self.least_noise:.1%}", f"{self.most_noise:.1%}"])
        return (
            f"With one run a side, the noise between runs is unknown, and is taken as {taken}. "
            f"{self.advice}"
        )


def _advice(result: Comparison) -> Iterator[Finding]:
    points, base, new = result.points, result.only_base, result.only_new
    in_the_way, count = result.axes_in_the_way()
    for axis in in_the_way[:_MOST_AXES]:
        yield AxisInTheWay(
            axis=axis, in_base=list(base[axis].unique()), in_new=list(new[axis].unique())
        )
    if in_the_way:
        yield WouldMatch(axes=in_the_way, count=count)
    elif points.empty and len(base) and len(new):
        yield NoCommonSize()
    for axis in result.pooled:
        yield TakenAsRuns(axis=axis)
    noise = points["run_noise"][points["base_runs"] + points["new_runs"] == 2]
    if len(noise):
        yield OneRunASide(least_noise=noise.min(), most_noise=noise.max())


class _LeadsInOneLine(Finding):
    level = Level.NOTE

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        parts = [brief(finding.text, 120) for finding in findings[:_MOST_IN_ONE_LINE]]
        if len(findings) > len(parts):
            parts.append(f"and {len(findings) - len(parts):,} more")
        return [f"{findings[0].heading}: {'; '.join(parts)}"]


@dataclass(frozen=True, kw_only=True, eq=False)
class EnvironmentChange(_LeadsInOneLine):
    change: Change

    code = "environment_change"
    heading = "Environment changes"

    @property
    def text(self) -> str:
        what, before, after = self.change
        return f"{brief(what)}: {brief(before, 150)} -> {brief(after, 150)}"


@dataclass(frozen=True, kw_only=True, eq=False)
class ListedPoint(_LeadsInOneLine):
    name: str
    status: str
    reason: str | None

    @property
    def text(self) -> str:
        if self.status == "ok":
            return self.name
        if not self.reason:
            return f"{self.name}: {self.status}"
        return f"{self.name}: {self.status}: {brief(self.reason, 300)}"


class StillFailing(ListedPoint):
    code = "still_failing"
    heading = "Failing on both sides"


class OnlyInBase(ListedPoint):
    code = "only_base"
    heading = "Only in BASE"


class OnlyInNew(ListedPoint):
    code = "only_new"
    heading = "Only in NEW"


def listed_points(
    kind: type[ListedPoint], rows: pd.DataFrame, named: list[str]
) -> Iterator[Finding]:
    names = grouping.labels(rows, [*named, "size_bytes", "n"])
    for name, row in zip(names, to_rows(rows[["status", "reason", NODES]]), strict=True):
        yield kind(
            name=name, status=row["status"], reason=row["reason"], nodes=nodes.split(row[NODES])
        )
