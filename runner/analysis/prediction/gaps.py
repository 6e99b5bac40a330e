"""Say how measured times lie beside those predicted on their topology."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from runner.analysis.findings.finding import Finding, Level
from runner.analysis.performance import bounds
from runner.analysis.prediction import beside
from runner.analysis.prediction.topology_findings import FIGURE
from runner.analysis.table import grouping, row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.model.figure.names import Names
from runner.model.units import format_number, format_size, format_time
from runner.model.wording import span


def detect(results: PooledResults) -> Iterator[Finding]:
    predicted = beside.on_topologies(results.saved.predictions)
    if predicted.empty:
        return
    measured = results.typical[row_kinds.has_a_bound(results.typical)]
    pairs = beside.with_predicted_times(measured, predicted)
    if len(pairs):
        yield from _gaps(pairs, results.saved.names)
    elif len(measured):
        yield NoCommonPoint(column=_first_difference(measured, predicted))


def _first_difference(measured: pd.DataFrame, predicted: pd.DataFrame) -> str:
    """Return the first column by which no measured point matches a prediction any more."""
    *earlier, last = beside.OF_A_SCHEDULE
    for count, column in enumerate(earlier, 1):
        keys = earlier[:count]
        if measured[keys].drop_duplicates().merge(predicted[keys].drop_duplicates()).empty:
            return column
    return last


@dataclass(frozen=True, kw_only=True, eq=False)
class NoCommonPoint(Finding):
    column: str

    code = "unmatched_prediction"
    level = Level.NOTE
    heading = "No prediction for the measured points"

    @property
    def text(self) -> str:
        return f"No measured point has a prediction, since the two differ in {self.column}."


@dataclass(frozen=True, kw_only=True, eq=False)
class Gap(bounds.ResultOnATopology):
    """One measured curve beside its prediction. The two times are those of the largest size."""

    name: str
    size: int
    least_ratio: float
    greatest_ratio: float

    code = "prediction_gap"
    heading = "Measured beside predicted"
    figure = FIGURE

    @property
    def text(self) -> str:
        ratios = span(map(format_number, (self.least_ratio, self.greatest_ratio)))
        return (
            f"{self.name}: {format_time(self.measured or 0)} measured and "
            f"{format_time(self.expected or 0)} predicted at {format_size(self.size)}. "
            f"The measured times are {ratios}× the predicted ones."
        )


def _gaps(pairs: pd.DataFrame, names: Names) -> Iterator[Gap]:
    axes = grouping.axes_of(pairs)
    always = ["operation", "topology", "strategy"]
    labels = grouping.labels(pairs, [*always, *grouping.fewest(pairs, axes, given=always)])
    for positions in grouping.groups(pairs, axes):
        curve = pairs.iloc[positions].sort_values("size_bytes")
        ratios = curve["time_s"] / curve[beside.PREDICTED_TIME]
        largest = curve.iloc[-1]
        yield Gap(
            name=names.renamed(labels[positions[0]]),
            size=int(largest["size_bytes"]),
            least_ratio=ratios.min(),
            greatest_ratio=ratios.max(),
            measured=largest["time_s"],
            expected=largest[beside.PREDICTED_TIME],
            unit="s",
        )
