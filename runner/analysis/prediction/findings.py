"""Say what predicted rows come to, and how well the method did where it could be tried."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from runner.analysis.findings.finding import Finding, Level, texts
from runner.analysis.prediction import totals
from runner.analysis.table.pooling import PooledResults
from runner.model.columns import PREDICTED, Row
from runner.model.units import counted, format_size, format_time
from runner.results.saved import to_rows

FIGURE, JOB_FIGURE = "prediction", "job_prediction"
_LEADING = 4


def detect(results: PooledResults) -> Iterator[Finding]:
    if not (results.rows["source"] == PREDICTED).any():
        return
    curves = totals.predicted_curves(results.rows)
    collectives = totals.predicted_collectives(results.rows)
    yield NotMeasured()
    for lines in totals.job_totals(collectives):
        for line in to_rows(lines):
            yield PredictedJob(line=line, among_several=collectives["trace"].nunique() > 1)
    on_the_most_nodes = {
        str(name): series[series["hosts"] == series["hosts"].max()].sort_values("size_bytes")
        for name, series in curves.groupby("run", sort=False)
    }
    for name, rows in on_the_most_nodes.items():
        yield PredictedCurve(name=name, ends=to_rows(rows.iloc[sorted({0, len(rows) - 1})]))
    for name, rows in on_the_most_nodes.items():
        yield _backtest(name, rows.dropna(subset="backtest_error"))
    for basis in (
        pd.concat([curves, collectives.dropna(subset="time_s")])["reason"].dropna().unique()
    ):
        yield Basis(basis=basis)
    yield PredictionScope()


class NotMeasured(Finding):
    code = "predicted"
    level = Level.RESULT
    heading = "Predictions"
    text = "These times are predicted, not measured; each has an 80% interval."

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return cls.text


def _interval(row: Row) -> str:
    seconds, low, high = (format_time(row[name], 2) for name in totals.TIMES)
    return f"{seconds} ({low} to {high})"


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictedJob(Finding):
    line: Row  # of `totals.job_totals`
    among_several: bool

    code = "predicted_job"
    level = Level.RESULT
    heading = "The job, predicted"
    figure = JOB_FIGURE

    @property
    def text(self) -> str:
        line = self.line
        text = (
            f"On {line['ranks']:,} ranks the job's collectives are predicted to take "
            f"{_interval(line)} {line['period']}."
        )
        if line["covered"]:
            text += f" That is for only {line['covered']}."
        names = [line["trace"], line["way"]] if self.among_several else [line["way"]]
        name = ", ".join(name for name in names if name)
        return f"{name}: {text}" if name else text


class _OfASeries(Finding):
    level = Level.RESULT

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return texts(findings[:_LEADING])


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictedCurve(_OfASeries):
    name: str
    ends: list[Row]  # the smallest and the largest size, on the most nodes

    code = "predicted_curve"
    heading = "Predicted"
    figure = FIGURE

    @property
    def text(self) -> str:
        times = [f"{_interval(row)} at {format_size(row['size_bytes'])}" for row in self.ends]
        nodes = counted(self.ends[0]["hosts"], "node")
        return f"{self.name} on {nodes}: predicted {', '.join(times)}."


@dataclass(frozen=True, kw_only=True, eq=False)
class Backtest(_OfASeries):
    """The errors of the same method, when it predicts a run that was measured."""

    name: str
    hosts: int | None = None  # of that run; None if there is no run to try the method on
    median_error: float = 0
    error_at_90: float = 0

    code = "backtest"
    heading = "How well it predicts measured runs"

    @property
    def text(self) -> str:
        if self.hosts is None:
            return f"{self.name}: the method is untried here. Add a run of it on two or more nodes."
        return (
            f"{self.name}: the same method misses the measured run on {self.hosts:,} nodes by "
            f"{self.median_error:.0%} in the median, and {self.error_at_90:.0%} at the 90th "
            "percentile."
        )


def _backtest(name: str, rows: pd.DataFrame) -> Backtest:
    if rows.empty:
        return Backtest(name=name)
    median, at_90 = np.percentile(rows["backtest_error"].abs(), [50, 90])
    hosts = int(rows["backtest_hosts"].max())
    return Backtest(name=name, hosts=hosts, median_error=median, error_at_90=at_90)


@dataclass(frozen=True, kw_only=True, eq=False)
class Basis(Finding):
    basis: str  # the `reason` of predicted rows

    code = "prediction_basis"
    level = Level.NOTE
    heading = "What it rests on"

    @property
    def text(self) -> str:
        return f"It is {self.basis}."


class PredictionScope(Finding):
    code = "prediction_scope"
    level = Level.NOTE
    heading = Basis.heading
    text = (
        "A prediction cannot foresee congestion, a further tier of switches, a slow node among "
        "more, or an algorithm that the library takes only on more nodes."
    )
