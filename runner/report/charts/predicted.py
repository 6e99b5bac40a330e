"""What a chart does about predicted rows.

They share a series with the measured rows that they continue, but no measured value rests on them.
"""

from collections.abc import Collection, Sequence

import pandas as pd

from runner.analysis.prediction import beside
from runner.analysis.table import grouping, row_kinds, selection
from runner.model.axes import ARGUMENTS, SIZE_AXES
from runner.model.figure.spec import FigureSpec
from runner.model.measures import Measure
from runner.report.charts import bands, measures, speedups
from runner.report.charts.bands import SCALES, Bands

NAME = "predicted"
LINES = "Dotted lines and open markers are predicted, not measured"
BARS = "Hatched bars are predicted, not measured"
_INTERVAL = "a prediction's spread is its 80% interval"
_KIND = "predicted:kind"


def wanted(table: pd.DataFrame, spec: FigureSpec) -> pd.DataFrame:
    """Keep the rows that a folder holds besides its table only if the figure is about the scale."""
    is_about_the_scale = (
        spec.x in SCALES or spec.kind == "winners" or {*spec.filter} & {*SCALES, "source"}
    )
    if beside.ADDED not in table or is_about_the_scale:
        return table
    return table[~table[beside.ADDED]]


def joinable(rows: pd.DataFrame, placed: Collection[str]) -> pd.DataFrame:
    if "group" in placed or not row_kinds.is_predicted(rows).any():
        return rows
    return beside.with_whole_nodes_joined(rows)


def with_speedups(rows: pd.DataFrame, spec: FigureSpec) -> tuple[pd.DataFrame, str | None]:
    """Divide measured rows by measured baselines, and predicted rows by predicted ones.

    If no baseline is predicted, a prediction takes the measured one.
    """
    is_predicted = row_kinds.is_predicted(rows)
    if "source" in spec.baseline or is_predicted.nunique() == 1:
        return speedups.with_speedups(rows, spec)
    is_base = selection.matching(rows, spec.baseline)
    with_a_base = is_predicted if (is_base & is_predicted).any() else is_predicted | is_base
    predicted, warning = speedups.with_speedups(rows[with_a_base], spec)
    predicted = predicted[row_kinds.is_predicted(predicted)]
    if not (is_base & ~is_predicted).any():
        return predicted, "The measured rows are left out, since their baseline was not measured"
    measured, of_the_measured = speedups.with_speedups(rows[~is_predicted], spec)
    return pd.concat([measured, predicted]), of_the_measured or warning


def banded(
    rows: pd.DataFrame, axes: list[str], x: str, measure: Measure, placed: Collection[str]
) -> Bands:
    """Like `bands.banded`, with the predicted rows by themselves."""
    is_predicted = row_kinds.is_predicted(rows)
    if not is_predicted.any():
        return bands.banded(rows, axes, x, measure, placed)
    predicted = bands.banded(rows[is_predicted], axes, x, measure, placed).rows
    has_a_spread = measures.follows_the_time(measure) or measure is measures.SPEEDUP
    spread = [_INTERVAL] if has_a_spread and rows["time_low_s"].notna().any() else []
    if is_predicted.all():
        return Bands(predicted, spread, [])
    measured = bands.banded(rows[~is_predicted], axes, x, measure, placed)
    both = pd.concat([measured.rows, predicted], ignore_index=True)
    return Bands(both, [*measured.spread, *spread], measured.outliers)


def ties(rows: pd.DataFrame, x: str) -> list[list[int]]:
    """Return each set of a panel's series whose predicted lines lie on one another."""
    by_line: dict[tuple[str, ...], list[int]] = {}
    for _, line in rows[row_kinds.is_predicted(rows)].sort_values(x).groupby("series"):
        points = tuple(f"{at} {y:.3g}" for at, y in zip(line[x], line["y"], strict=True))
        by_line.setdefault(points, []).append(line["series"].iloc[0])
    return [series for series in by_line.values() if len(series) > 1]


def notes_on_ties(rows: pd.DataFrame, x: str, names: Sequence[str]) -> list[str]:
    found = dict.fromkeys(
        " = ".join(names[series] for series in tie)
        for _, panel in rows.groupby("panel")
        for tie in ties(panel, x)
    )
    return [f"Equal predictions share a line: {'; '.join(found)}"] if found else []


def shared_axes(rows: pd.DataFrame, axes: list[str], x: str, placed: Collection[str]) -> list[str]:
    """Return `axes` without those that would only part a prediction from its measured line."""
    is_predicted = row_kinds.is_predicted(rows)
    if not is_predicted.any():
        return axes
    unrecorded = set(beside.UNRECORDED)
    if rows["topology"][is_predicted].notna().all():  # these know no hardware, executor or dtype
        unknown = {axis for axis in axes if rows[axis][is_predicted].isna().all()}
        unrecorded |= unknown - {*ARGUMENTS.values(), "root"}
    loose = [axis for axis in axes if axis in unrecorded and axis not in placed]
    fixed = [axis for axis in axes if axis not in loose]
    given = [*fixed, _KIND, x, *SIZE_AXES]
    return [*fixed, *grouping.distinguishing(rows.assign(**{_KIND: is_predicted}), loose, given)]
