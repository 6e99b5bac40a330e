"""The rows of a chart: filtered, each with its value `y` and the spread `low` to `high`."""

import pandas as pd

from runner.analysis.table import grouping, selection
from runner.model.axes import OWN
from runner.model.errors import UsageError, brief
from runner.model.figure.spec import FigureSpec
from runner.model.measures import MEASURES, Measure, Pooled
from runner.model.units import format_size
from runner.report.plotting.labels import no_effect

# Figures show these two besides the measures of the results.
RATIO = Measure(
    column="ratio",
    unit=None,
    more_is_better=False,
    title="new / base time",
    label="Time ratio (above 1 is slower)",
)
SPEEDUP = Measure(
    column="speedup",
    unit=None,
    more_is_better=True,
    title="speed-up",
    label="Speed-up",
    pooled=Pooled.AT_THE_MEDIAN_TIME,
)
RATIOS = (SPEEDUP.column, RATIO.column)
_SHOWN = MEASURES | {RATIO.column: RATIO, SPEEDUP.column: SPEEDUP}
_MOST_LISTED = 12


def measure_of(y: str) -> Measure:
    """Return the measure that a figure's `y` names. A user's own column gets a plain one."""
    if y in _SHOWN:
        return _SHOWN[y]
    name = y.removeprefix(OWN)
    return Measure(column=y, unit=None, more_is_better=True, title=name, label=name)


def follows_the_time(measure: Measure) -> bool:
    """Whether the quartiles of the samples' times give this measure a spread."""
    return measure.column == "time_s" or measure.is_rate


def axes_of(rows: pd.DataFrame, y: str | None = None) -> list[str]:
    """Return the rows' axes, after the user's own columns that the figure names, but for `y`."""
    own = [name for name in map(str, rows) if name.startswith(OWN) and name != y]
    return [*own, *grouping.axes_of(rows)]


def filtered(rows: pd.DataFrame, spec: FigureSpec, name: str) -> pd.DataFrame:
    if rows.empty or not spec.filter:
        return rows
    kept = rows[selection.matching(rows, spec.filter)]
    if kept.empty:
        raise UsageError(f"figure {name}: no measured row passes the filter{_why_none(rows, spec)}")
    for value in selection.unmatched_values(kept, spec.filter):
        no_effect(name, f"no measured row has {value} and passes the rest of the filter")
    return kept


def _why_none(rows: pd.DataFrame, spec: FigureSpec) -> str:
    """Say what the rows have in the first column of the filter that leaves none of them."""
    for column, values in spec.filter.items():
        passes = selection.among(rows, column, values)
        if not passes.any():
            return f": {column.removeprefix(OWN)} {_what_it_has(rows, column)}"
        rows = rows[passes]
    return ""


def _what_it_has(rows: pd.DataFrame, column: str) -> str:
    present = rows[column].dropna().drop_duplicates().sort_values()
    if present.empty:
        return "is empty"
    written = format_size if column.endswith("_bytes") else brief
    text = f"has {', '.join(written(value) for value in present[:_MOST_LISTED])}"
    if len(present) > _MOST_LISTED:
        text += f" and {len(present) - _MOST_LISTED:,} more"
    return text


def with_values(rows: pd.DataFrame, y: str) -> pd.DataFrame:
    measure = measure_of(y)
    values = rows[y].astype(float)
    if measure is RATIO:
        return rows.assign(y=values, low=rows["ratio_low"], high=rows["ratio_high"])
    if not follows_the_time(measure):
        return rows.assign(y=values, low=values, high=values)
    # A predicted row has an interval in place of the quartiles.
    quick = (rows["time_p25_s"].fillna(rows["time_low_s"]) / rows["time_s"]).fillna(1)
    slow = (rows["time_p75_s"].fillna(rows["time_high_s"]) / rows["time_s"]).fillna(1)
    if measure.is_rate:
        return rows.assign(y=values, low=values / slow, high=values / quick)
    return rows.assign(y=values, low=values * quick, high=values * slow)
