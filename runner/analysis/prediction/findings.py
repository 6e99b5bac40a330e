"""Say what predicted rows come to, and how well the method did where it could be tried."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np
import pandas as pd

from runner.analysis.findings.finding import Finding, Level, texts
from runner.analysis.performance.rankings import way_text
from runner.analysis.prediction import beside, totals
from runner.analysis.table import grouping, row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.model.axes import METHOD
from runner.model.columns import Row
from runner.model.figure.names import Names
from runner.model.units import counted, format_size, format_time
from runner.model.wording import joined
from runner.results.folder import BASIS
from runner.results.saved import LackingRun, to_rows

FIGURE, JOB_FIGURE = "prediction", "job_prediction"
_LEADING = 4
_LEADING_LACKS = 2
_LEADING_EXTRAPOLATIONS = 2  # warnings come first, and must leave room for the predictions


def detect(results: PooledResults) -> Iterator[Finding]:
    predictions, names = results.saved.predictions, results.saved.names
    for run in results.saved.lacking_runs:
        yield RunLacking(run=run, leaves_nothing=predictions.empty)
    if predictions.empty:
        return
    curves = totals.predicted_curves(predictions)
    collectives = totals.predicted_collectives(predictions)
    for count in predictions["wrong_inputs"].dropna().unique():
        yield WrongInputs(count=int(count))
    for name, rows in curves.groupby("run", sort=False):
        yield from _extrapolations(str(name), rows)
    for (trace, operation), rows in collectives.groupby(["trace", "operation"], sort=False):
        yield from _extrapolations(f"{operation} of the job {trace}", rows)
    is_all = row_kinds.measured(results.rows).empty
    yield NotMeasured(is_all=is_all, has_intervals=bool(predictions["topology"].isna().all()))
    if predictions["topology"].notna().all():
        return
    yield from _winners(curves, names)
    for lines in totals.job_totals(collectives):
        for line in to_rows(lines):
            yield PredictedJob(line=line, among_several=collectives["trace"].nunique() > 1)
    on_the_most_nodes = {
        str(name): series[series["hosts"] == series["hosts"].max()].sort_values("size_bytes")
        for name, series in curves.groupby("run", sort=False)
    }
    for name, rows in on_the_most_nodes.items():
        yield PredictedCurve(
            name=names.renamed(name), ends=to_rows(rows.iloc[sorted({0, len(rows) - 1})])
        )
    for name, rows in on_the_most_nodes.items():
        yield _backtest(names.renamed(name), rows.dropna(subset="backtest_error"))
    of_the_job = collectives.dropna(subset="time_s").assign(run="the job's collectives")
    yield from _bases(pd.concat([curves, of_the_job]), names)
    yield PredictionScope()


@dataclass(frozen=True, kw_only=True, eq=False)
class NotMeasured(Finding):
    is_all: bool  # no row was measured
    has_intervals: bool  # a time on a topology has none

    code = "predicted"
    level = Level.RESULT
    heading = "Predictions"

    @property
    def text(self) -> str:
        which = "These times" if self.is_all else "Some times on this page"
        intervals = "; each has an 80% interval" if self.has_intervals else ""
        return f"{which} are predicted, not measured{intervals}."

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return findings[0].text


@dataclass(frozen=True, kw_only=True, eq=False)
class RunLacking(Finding):
    run: LackingRun
    leaves_nothing: bool  # of the prediction

    code = "prediction_lacks_runs"
    heading = "Runs that the prediction lacks"

    @property
    def level(self) -> Level:
        return Level.WARNING if self.leaves_nothing else Level.NOTE

    @property
    def text(self) -> str:
        return " ".join(self.run.needs)

    @property
    def advice(self) -> str:
        return self.run.command

    @property
    def details(self) -> list[str]:
        return [self.run.command]

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return list(dict.fromkeys(finding.run.needs[0] for finding in findings))[:_LEADING_LACKS]

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return "Nothing could be predicted from these runs." if findings[0].leaves_nothing else ""


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictedFastest(Finding):
    """The way that is predicted to be the fastest at one size, on each count of nodes."""

    workload: str
    size: int
    winners: list[tuple[int, str, bool]]  # the nodes, the way, and whether another is close

    code = "predicted_fastest"
    level = Level.RESULT
    heading = "Predicted to be the fastest"
    figure = FIGURE

    @property
    def text(self) -> str:
        parts: list[str] = []
        for way, stretch in groupby(self.winners, key=lambda winner: winner[1]):
            counts = [f"{hosts:,}" for hosts, _, _ in stretch]
            where = joined(counts) if len(counts) <= 2 else f"{counts[0]} to {counts[-1]}"
            verb = "" if parts else " is predicted to be the fastest"
            parts.append(f"{way_text(way)}{verb} on {where} nodes")
        text = f"{self.workload} at {format_size(self.size)}: {', then '.join(parts)}."
        close = [f"{hosts:,}" for hosts, _, is_close in self.winners if is_close]
        if len(close) == len(self.winners):
            return f"{text} The lead is too small to be sure of."
        if close:
            return f"{text} On {joined(close, 8)} nodes the lead is too small to be sure of."
        return text

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        ends = sorted({0, len(findings) // 2, len(findings) - 1})
        return texts([findings[at] for at in ends])


def _winners(curves: pd.DataFrame, names: Names) -> Iterator[PredictedFastest]:
    """Leave out the counts of nodes that were measured, since the measurements decide there."""
    curves = curves[
        curves["hosts"] > curves["backtest_hosts"].fillna(0).to_numpy(int).max(initial=0)
    ]
    rankings = {ranking.rows[0]: ranking for ranking in beside.rankings_apart(curves, names)}
    if not rankings:
        return
    rows = curves.assign(ranks_per_node=curves["ranks"] // curves["hosts"])
    rows = rows.loc[list(rankings)].sort_values(["requested_bytes", "hosts"])
    workload = [*grouping.axes_but(rows, [*METHOD, "ranks", "hosts", "run"]), "ranks_per_node"]
    rows = rows.assign(workload=grouping.names(rows, workload))
    for (name, size), own in rows.groupby(["workload", "requested_bytes"], sort=False):
        winners = [
            (hosts, rankings[label].fastest, rankings[label].is_tie)
            for label, hosts in zip(own.index, own["hosts"], strict=True)
        ]
        yield PredictedFastest(workload=str(name), size=int(str(size)), winners=winners)


@dataclass(frozen=True, kw_only=True, eq=False)
class WrongInputs(Finding):
    count: int

    code = "predicted_despite_wrong_results"
    level = Level.WARNING
    heading = "Wrong results among the runs"

    @property
    def text(self) -> str:
        return (
            f"The runs have {counted(self.count, 'row')} with wrong results, which the predictions "
            f"leave out and {BASIS} lists. Find the cause before you rely on the other rows."
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Extrapolated(Finding):
    """A series is predicted at sizes above, or below, those that were measured."""

    name: str
    farthest_size: int
    covered_size: int  # the nearest one

    code = "extrapolated"
    level = Level.WARNING
    heading = "Beyond the measured sizes"

    @property
    def text(self) -> str:
        direction = "up" if self.farthest_size > self.covered_size else "down"
        return (
            f"{self.name} is predicted {direction} to {format_size(self.farthest_size)}, but its "
            f"runs cover sizes only {direction} to {format_size(self.covered_size)}. "
            "The intervals do not allow for that."
        )

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return texts(findings[:_LEADING_EXTRAPOLATIONS])

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return "Some predictions go beyond the measured sizes."


def _extrapolations(name: str, rows: pd.DataFrame) -> Iterator[Extrapolated]:
    rows = rows.dropna(subset=["size_bytes", "extrapolated_from_bytes"])
    by_reach = sorted(to_rows(rows), key=_reach)
    above = [row for row in by_reach if _reach(row) > 1]
    below = [row for row in by_reach if _reach(row) < 1]
    for row in above[-1:] + below[:1]:
        yield Extrapolated(
            name=name, farthest_size=row["size_bytes"], covered_size=row["extrapolated_from_bytes"]
        )


def _reach(row: Row) -> float:
    """Return a predicted size as a multiple of the nearest size that the runs cover."""
    return float(row["size_bytes"] / max(row["extrapolated_from_bytes"], 1))


def _interval(row: Row, names: Sequence[str] = totals.TIMES, digits: int = 2) -> str:
    seconds, low, high = (format_time(row[name], digits) for name in names)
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
        return self._named(f"{self._times()}{self._gaps()}")

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        """The first way on the most ranks stands for all."""
        return max(findings, key=lambda finding: finding.line["ranks"]).text

    def _times(self) -> str:
        line = self.line
        in_collectives = f"{_interval(line)} {line['period']}"
        if line["step_s"] is None:
            return (
                f"On {line['ranks']:,} ranks the job's collectives are predicted to take "
                f"{in_collectives}."
            )
        what = "a step" if line["has_steps"] else "the traced work"
        return (
            f"On {line['ranks']:,} ranks {what} is predicted to take "
            f"{_interval(line, totals.STEP_TIMES, digits=3)}: a scaling efficiency of "
            f"{line['scaling_efficiency']:.0%} against the traced {line['traced_ranks']} ranks. "
            f"The job's collectives are predicted to take {in_collectives}."
        )

    def _gaps(self) -> str:
        line = self.line
        text = ""
        if line["covered"]:
            text += f" That is for only {line['covered']}."
        if line["covered"] and line["step_s"] is not None:
            text += " In the step, the others keep their traced time."
        if line["left_out"]:
            text += f" {line['left_out']}"
        return text

    def _named(self, text: str) -> str:
        line = self.line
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
    series: list[str]  # that have such rows; empty if all rows have this basis

    code = "prediction_basis"
    level = Level.NOTE
    heading = "What it rests on"

    @property
    def text(self) -> str:
        if not self.series:
            return f"The times are {self.basis}."
        which = joined([way_text(name) for name in self.series], _LEADING)
        return f"Times of {which} are {self.basis}."


def _bases(rows: pd.DataFrame, names: Names) -> Iterator[Basis]:
    for basis, series in rows.groupby("reason", sort=False)["run"].unique().items():
        is_of_all = rows["reason"].str.startswith(str(basis)).all()  # some may add a caveat
        named = [] if is_of_all else [names.renamed(str(name)) for name in series]
        yield Basis(basis=str(basis), series=named)


class PredictionScope(Finding):
    code = "prediction_scope"
    level = Level.NOTE
    heading = Basis.heading
    text = (
        "A prediction cannot foresee congestion, a further tier of switches, a slow node among "
        "more, or an algorithm that the library takes only on more nodes."
    )
