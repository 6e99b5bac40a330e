"""Warn of collectives that ran on one rank, or in one of a launcher's several processes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from runner.analysis.findings.finding import Finding, Level
from runner.analysis.table import nodes
from runner.analysis.table.pooling import PooledResults
from runner.analysis.table.selection import rows_where
from runner.model.columns import RAN_ALONE
from runner.model.wording import joined, listed
from runner.results.upgrade import is_of_one_rank


def detect(results: PooledResults) -> Iterator[Finding]:
    rows = results.rows
    unjoined = rows_where(rows, rows["reason"].fillna("").str.endswith(RAN_ALONE))
    if len(unjoined):
        yield RanAlone(nodes=tuple(nodes.names(unjoined)))
    points = results.points
    alone = rows_where(points, is_of_one_rank(points))
    if alone.empty:
        return
    is_imported = alone["source"] != "busbench"
    yield OneRank(
        operations=tuple(alone["operation"].unique()),
        is_imported=bool(is_imported.any()),
        is_everything=len(alone) == len(points),
    )


class RanAlone(Finding):
    """A launcher started several processes of nccl-tests, and each made a run of its own."""

    code = "ran_alone"
    level = Level.WARNING
    heading = "Processes that ran alone"
    advice = (
        "Build nccl-tests with MPI=1, against the launcher's MPI. To test each node by itself, "
        "give each its own command and log."
    )

    @property
    def text(self) -> str:
        where = f" on {joined(self.nodes)}" if self.nodes else ""
        return (
            f"Each process of nccl-tests{where} ran alone, as happens when it is built without "
            "MPI. Nothing crossed between nodes or processes."
        )

    @property
    def full_text(self) -> str:
        return f"{self.text} {self.advice}"


@dataclass(frozen=True, kw_only=True, eq=False)
class OneRank(Finding):
    """A collective ran on one rank, so it sent nothing and its time says nothing of any link."""

    operations: tuple[str, ...]
    is_imported: bool
    is_everything: bool  # nothing else was measured

    code = "one_rank"
    heading = "One rank"

    @property
    def level(self) -> Level:
        """Amid other points it is expected, as when a preset runs on a node of one GPU."""
        return Level.WARNING if self.is_imported or self.is_everything else Level.NOTE

    @property
    def text(self) -> str:
        return (
            f"{listed(self.operations)} ran on one rank, and one rank communicates nothing. "
            "Those times are a local copy's or an empty call's, so they are given no rate."
        )

    @property
    def advice(self) -> str:
        if not self.is_imported:
            return "Run it with gpus=2 or more."
        return (
            "Give nccl-tests more GPUs with -g. If a launcher started several processes, each ran "
            "alone: build it with MPI=1, against the launcher's MPI."
        )

    @property
    def full_text(self) -> str:
        return f"{self.text} {self.advice}"

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return "One rank communicates nothing." if findings[0].is_everything else ""
