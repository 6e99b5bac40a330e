"""Choose and pool the rows of a chart, and find the axes that stay the same along its lines."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from runner.analysis.table import grouping, row_kinds
from runner.model import groups
from runner.model.axes import ARGUMENTS, ENDS, LOCATION, OWN, SIZE_AXES, STARTED_AT, find, tags
from runner.model.errors import UsageError
from runner.model.figure.spec import FigureSpec
from runner.report.charts import bound, left_out, measures, over_time, predicted, speedups
from runner.report.charts.bands import SCALES, Bands
from runner.report.charts.user_columns import with_own_columns

SIZES = ("size_bytes", *SIZE_AXES)
_MOST_SIZES = 5  # as the series of a figure against something else
_FOLLOW_THE_SCALE = (*LOCATION, "threads", *SCALES, "run")
_PER_HOST = f"{OWN}ranks_per_host"  # stays the same along a line against hosts


@dataclass(frozen=True, kw_only=True)
class ChartRows:
    x: str
    x_title: str | None  # None for an x that is no quantity, which makes bars
    y: str
    bands: Bands
    line_axes: list[str]  # those that are constant along a line
    warning: str | None
    left_out: str | None
    dropped: list[str]  # notes of the series that cannot be shown


def chart_rows(table: pd.DataFrame, spec: FigureSpec, name: str) -> ChartRows:
    table = predicted.wanted(table, spec)
    if spec.x == STARTED_AT:
        table = over_time.with_named_nodes(table)
    rows = measures.filtered(with_own_columns(table, spec, name), spec, name)
    x = spec.x or ("n" if len(rows) and rows["n"].notna().all() else "size_bytes")
    y = measures.SPEEDUP.column if spec.baseline else spec.y
    placed = {x, *spec.series, *spec.facets, *spec.baseline}
    rows = predicted.joinable(rows, placed)
    chosen, rows = rows, measures.with_values(rows, spec.y).dropna(subset="y")
    dropped = left_out.notes(chosen, rows, f"for lack of {spec.y.removeprefix(OWN)}")
    dropped += bound.notes_of_missing_shares(chosen, spec.y)
    warning = few_sizes = None
    if spec.baseline and len(rows):
        chosen, (rows, warning) = rows, predicted.with_speedups(rows, spec)
        dropped += speedups.notes_of_the_unmatched(chosen, rows)
    chosen, rows = rows, _with_an_x(rows, x)
    dropped += left_out.notes(chosen, rows, f"for lack of {x.removeprefix(OWN)}")
    if rows.empty:
        which = "measured row that passes the filter" if spec.filter else "measured row"
        raise UsageError(
            f"figure {name}: no {which} has both {spec.y.removeprefix(OWN)} and "
            f"{x.removeprefix(OWN)}"
        )
    is_own_number = x.startswith(OWN) and pd.api.types.is_numeric_dtype(rows[x])
    x_title = x.removeprefix(OWN) if is_own_number else find(x).title
    if x == STARTED_AT:
        x_title = over_time.TITLE
        rows, undated = over_time.dated(rows, name)
        warning = ". ".join(filter(None, [warning, undated])) or None
    if x in SCALES:
        rows = rows.assign(requested_bytes=_nominal(rows["requested_bytes"]))
    if x_title and x not in SIZES and {*spec.filter, *spec.series}.isdisjoint(SIZES):
        chosen, (rows, few_sizes) = rows, _with_few_sizes(rows, x)
        dropped += left_out.notes(chosen, rows, "for lack of these sizes")
    if placed.isdisjoint(ENDS):
        rows = _without_totals(rows)
    if x == "hosts" and "ranks" not in placed:
        rows = rows.assign(**{_PER_HOST: rows["ranks"] // rows["hosts"]})
    axes = measures.axes_of(rows, spec.y)
    if x == STARTED_AT:
        banded = over_time.banded(rows, spec, measures.measure_of(y), placed, name)
    else:
        banded = predicted.banded(rows, axes, x, measures.measure_of(y), placed)
    if x in SCALES and "group" not in placed:
        banded = replace(banded, rows=_with_whole_nodes_as_jobs(banded.rows, axes))

    line_axes = [axis for axis in (axes if x in SIZES else [*axes, *SIZE_AXES]) if axis != x]
    line_axes = predicted.shared_axes(banded.usual, line_axes, x, placed)
    if is_own_number:
        line_axes = _without_the_source_of(x, banded.usual, line_axes)
    elif x in SCALES:
        line_axes = _without_what_follows_the_scale(x, banded.usual, line_axes, placed)
    return ChartRows(
        x=x,
        x_title=x_title,
        y=y,
        bands=banded,
        line_axes=line_axes,
        warning=warning,
        left_out=few_sizes,
        dropped=dropped,
    )


def _with_an_x(rows: pd.DataFrame, x: str) -> pd.DataFrame:
    """Leave out the rows that have no place on the x axis."""
    axis = find(x)
    if x.startswith(OWN) or axis.linear:
        return rows.dropna(subset=x)
    if axis.title:  # its scale is logarithmic
        return rows[rows[x].fillna(0) > 0]
    return rows


def _nominal(sizes: "pd.Series[int]") -> "pd.Series[int]":
    """Undo nccl-tests' rounding down to the ranks, by which each rank count has its own sizes."""
    exact = sizes.astype(float)
    power = pd.Series(2 ** np.ceil(np.log2(exact.where(exact > 0))), sizes.index)
    return exact.mask(exact > 0.99 * power, power).astype("Int64")


def _with_few_sizes(rows: pd.DataFrame, x: str) -> tuple[pd.DataFrame, str | None]:
    """Keep three sizes of a long sweep, from those that were measured at the most values of x."""
    reach = rows[x].groupby(rows["requested_bytes"]).nunique()
    if len(reach) <= _MOST_SIZES:
        return rows, None
    sizes = reach.index[(reach == reach.max()) & (reach.index > 0)]
    picked = sizes[sorted({0, len(sizes) // 2, len(sizes) - 1})]
    return rows[rows["requested_bytes"].isin(picked)], f"Shows {len(picked)} of {len(reach)} sizes"


def _without_totals(rows: pd.DataFrame) -> pd.DataFrame:
    """A copy both ways is drawn once: by direction where a log gives those, or as its total."""
    if rows["src"].isna().all():
        return rows
    is_total = row_kinds.is_total(rows)
    copies = grouping.codes(rows, grouping.axes_but(rows, [*ENDS, "repeat"]))
    return rows[~is_total | is_total.groupby(copies).transform("all")]


def _without_the_source_of(x: str, rows: pd.DataFrame, axes: list[str]) -> list[str]:
    """If a user computed x from a quantity or a label, that axis varies along a line as x does."""
    each_row_is_a_line = grouping.count(rows, axes) == len(rows)
    if not each_row_is_a_line:
        return axes
    for axis in grouping.varying(rows, axes):
        others = [other for other in axes if other != axis]
        could_be_the_source = axis in (*ARGUMENTS.values(), *tags(axes)) or find(axis).title
        with_x = grouping.count(rows, [*others, x])
        if could_be_the_source and grouping.count(rows, others) < with_x == len(rows):
            return others
    return axes


def _with_whole_nodes_as_jobs(rows: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """One node, a pair and the whole cluster are a line's points, as jobs of those sizes would be.

    Groups stay apart if two kinds of them have the same point, as on a cluster of two nodes.
    """
    is_a_job = rows["group"].isin(groups.OF_NODES) | rows["group"].isna()
    same_point = [axis for axis in (*axes, *SIZE_AXES) if axis not in ("group", *LOCATION)]
    jobs = rows[is_a_job]
    if not grouping.varying(jobs, ["group"]) or grouping.distinguishing(
        jobs, ["group"], same_point
    ):
        return rows
    return rows.assign(group=rows["group"].mask(is_a_job))


def _without_what_follows_the_scale(
    x: str, rows: pd.DataFrame, axes: list[str], placed: set[str]
) -> list[str]:
    """More ranks take other nodes, and are in another log. A line joins them all the same."""
    loose = [axis for axis in _FOLLOW_THE_SCALE if axis in axes and axis not in placed]
    fixed = [axis for axis in axes if axis not in loose]
    if "hosts" in loose and _sweeps_within_hosts(rows, fixed):
        fixed.append("hosts")
    rows = rows.assign(is_predicted=row_kinds.is_predicted(rows))
    given = [*fixed, x, "is_predicted"]
    return [*fixed, *grouping.distinguishing(rows, reversed(loose), given)]


def _sweeps_within_hosts(rows: pd.DataFrame, fixed: list[str]) -> bool:
    """Whether several counts of hosts each have several counts of ranks. One line would zigzag."""
    swept = rows["ranks"].groupby(grouping.codes(rows, [*fixed, "hosts"])).transform("nunique") > 1
    return rows["hosts"][swept].nunique() > 1
