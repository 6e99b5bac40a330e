"""Report what may explain a slow node: its GPUs' complaints, and how it differs from the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from runner.analysis.findings.finding import Finding, Level, texts
from runner.analysis.table import nodes
from runner.analysis.table.pooling import PooledResults
from runner.analysis.table.selection import rows_where
from runner.model import differences
from runner.model.units import counted
from runner.model.wording import joined


def detect(results: PooledResults) -> Iterator[Finding]:
    rows = results.rows
    under_full_load = rows["overlap"].notna() & (rows["throttling"] == "power_cap")
    for reasons, throttled in rows[~under_full_load].groupby("throttling"):
        hottest = throttled["temperature_c"].max()
        yield Throttled(
            reasons=str(reasons),
            row_count=len(throttled),
            gpus=_affected_gpus(throttled),
            nodes=_only_nodes(throttled),
            measured=None if pd.isna(hottest) else int(hottest),
            unit="°C",
        )
    with_errors = rows_where(rows, rows["link_errors"].fillna(0) > 0)
    if len(with_errors):
        yield LinkErrors(
            row_count=len(with_errors),
            gpus=_affected_gpus(with_errors),
            nodes=_only_nodes(with_errors),
            measured=int(with_errors["link_errors"].sum()),
            expected=0,
        )
    by_folder = results.machines
    by_name = {name: machine for own in by_folder.values() for name, machine in own.items()}
    for difference in differences.between(list(by_name.values())):
        yield NodesDiffer(difference=difference, nodes=tuple(difference.nodes))


def _affected_gpus(rows: pd.DataFrame) -> list[str]:
    """Return the GPUs that the rows name, the most frequent first."""
    return list(rows["affected_gpus"].dropna().str.split().explode().value_counts().index)


def _only_nodes(rows: pd.DataFrame) -> tuple[str, ...]:
    """Return the nodes of the rows that ran on one node. A larger run does not single one out."""
    return tuple(nodes.names(rows[rows["hosts"].fillna(1) == 1]))


@dataclass(frozen=True, kw_only=True, eq=False)
class _Complaint(Finding):
    row_count: int
    gpus: list[str]

    level = Level.WARNING
    heading = "Throttling and link errors"

    @property
    def _on_gpus(self) -> str:
        return f": {joined(self.gpus, 6)}" if self.gpus else ""

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        kinds = dict.fromkeys(
            "throttling" if isinstance(each, Throttled) else "link errors" for each in findings
        )
        return f"The GPUs reported {joined(list(kinds))}."

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return texts(findings[:2])


@dataclass(frozen=True, kw_only=True, eq=False)
class Throttled(_Complaint):
    reasons: str

    code = "throttled"

    @property
    def text(self) -> str:
        heat = "" if self.measured is None else f", at up to {self.measured} °C"
        rows = counted(self.row_count, "row")
        return f"Throttled ({self.reasons}) in {rows}{heat}{self._on_gpus}."


class LinkErrors(_Complaint):
    code = "link_errors"

    @property
    def text(self) -> str:
        errors = counted(int(self.measured or 0), "link error")
        return f"{errors} in {counted(self.row_count, 'row')}{self._on_gpus}."


@dataclass(frozen=True, kw_only=True, eq=False)
class NodesDiffer(Finding):
    difference: differences.Difference

    code = "nodes_differ"
    level = Level.NOTE
    heading = "Differences between nodes"

    @property
    def text(self) -> str:
        return f"Nodes differ in {self.difference.text}."

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return texts(findings[:3])
