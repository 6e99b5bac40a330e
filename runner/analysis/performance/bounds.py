"""Say how near measured collectives come to their topology's bound, or that they beat it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from runner.analysis.findings.finding import Finding, Level, texts
from runner.analysis.performance import rankings
from runner.analysis.table import grouping, row_kinds, series_names
from runner.analysis.table.pooling import PooledResults
from runner.model import families
from runner.model.bound import beats_the_bound
from runner.model.errors import brief
from runner.model.figure.names import Names
from runner.model.units import counted, format_share, format_size, format_time
from runner.model.wording import joined

_MOST_WAYS = 4  # that a sentence names
_LEADING = 3


def detect(results: PooledResults) -> Iterator[Finding]:
    rows = results.typical[results.typical["bound_s"].notna()]
    if rows.empty:
        return
    on_the_links = row_kinds.has_a_bound(rows)
    if not on_the_links.all():
        topologies = rows["topology"][~on_the_links].dropna().unique()
        yield NotOnTheLinks(topologies=[brief(name, 60) for name in topologies])
    rows = rows[on_the_links]
    for topology, faster in rows[beats_the_bound(rows)].groupby("topology", sort=False):
        yield _beaten(str(topology), faster)
    yield from shares_in(rows, results.saved.names)


def shares_in(points: pd.DataFrame, names: Names) -> Iterator["ShareOfTheBound"]:
    """Yield each workload's shares at its largest size, where the links matter the most."""
    workload_axes, way_axes = rankings.workload_and_method_axes(points, families.COLLECTIVES)
    way_axes = ["strategy", *(axis for axis in way_axes if axis != "strategy")]
    points = points.assign(
        workload=workload_names(points, workload_axes, names),
        way=series_names.of_rows(points, way_axes, names),
    )
    for positions in grouping.groups(points, workload_axes):
        rows = points.iloc[positions]
        size = rows["requested_bytes"].max()
        rows = rows[rows["requested_bytes"] == size].dropna(subset="bound_share")
        if len(rows):
            rows = rows.sort_values("time_s", kind="stable")
            yield ShareOfTheBound(
                workload=rows["workload"].iloc[0],
                size=int(size),
                shares=list(zip(rows["way"], rows["bound_share"], strict=True)),
                is_predicted=bool(row_kinds.is_predicted(rows).any()),
                measured=None if row_kinds.is_predicted(rows).any() else rows["time_s"].iloc[0],
                expected=rows["bound_s"].iloc[0],
                unit="s",
            )


def workload_names(rows: pd.DataFrame, axes: Sequence[str], names: Names) -> list[str]:
    """Return a name such as `all_gather, on dgx1` for each row."""
    always = ["operation", "topology"]
    labels = grouping.labels(rows, [*always, *grouping.fewest(rows, axes, given=always)])
    renamed = {label: names.renamed(label) for label in set(labels)}
    return [renamed[label] for label in labels]


class ResultOnATopology(Finding):
    level = Level.RESULT

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return texts(findings[:_LEADING])


@dataclass(frozen=True, kw_only=True, eq=False)
class ShareOfTheBound(ResultOnATopology):
    workload: str
    size: int
    shares: list[tuple[str, float]]  # of each way, the fastest first
    is_predicted: bool

    code = "share_of_the_bound"

    @property
    def heading(self) -> str:
        return "Predicted share of the bound" if self.is_predicted else "Share of the bound"

    @property
    def text(self) -> str:
        (best, share), *others = [
            (rankings.way_text(way), format_share(share)) for way, share in self.shares
        ]
        verb = "is predicted to reach" if self.is_predicted else "reaches"
        parts = [f"{best} {verb} {share} of the bound", *(" ".join(each) for each in others)]
        return (
            f"{self.workload}: at {format_size(self.size)} no algorithm takes less than "
            f"{format_time(self.expected or 0)}. {joined(parts[:_MOST_WAYS], _MOST_WAYS)}."
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class BoundBeaten(Finding):
    topology: str
    points: int
    farthest: str  # the point that lies the farthest below the bound

    code = "bound_beaten"
    level = Level.WARNING
    heading = "Faster than the bound"
    advice = "Check the topology's links, rates and latencies against the machine."

    @property
    def text(self) -> str:
        points = counted(self.points, "point")
        took, bound = format_time(self.measured or 0), format_time(self.expected or 0)
        return (
            f"The bound of {brief(self.topology, 60)} is beaten at {points}: "
            f"{self.farthest} took {took}, and the bound is {bound}. The machine has faster links "
            "or shorter latencies than the topology, or its switches copy or reduce."
        )

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return "Some times are less than their topology allows."


def _beaten(topology: str, faster: pd.DataFrame) -> BoundBeaten:
    row = faster.iloc[int((faster["bound_s"] / faster["time_s"]).argmax())]
    return BoundBeaten(
        topology=topology,
        points=len(faster),
        farthest=grouping.label(
            {axis: row[axis] for axis in ("operation", "strategy", "requested_bytes")}
        ),
        measured=row["time_s"],
        expected=row["bound_s"],
        unit="s",
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class NotOnTheLinks(Finding):
    topologies: list[str]

    code = "not_on_the_links"
    level = Level.NOTE
    heading = "Not on the topology's links"

    @property
    def text(self) -> str:
        return (
            f"Ranks on one host's CPU or on a shared GPU do not use the links of "
            f"{joined(self.topologies)}, so their times are set against no bound or prediction."
        )
