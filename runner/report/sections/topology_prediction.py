"""Predictions on a topology as tables and figures, beside whatever was measured on its links."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from runner.analysis.prediction import beside
from runner.analysis.prediction.topology_findings import FIGURE
from runner.analysis.table import grouping, row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.model.errors import brief
from runner.model.figure.names import Names
from runner.model.figure.spec import TABLE, FigureSpec
from runner.model.units import format_number, format_size, format_time
from runner.report.charts import chart, left_out
from runner.report.plotting.sheet import Sheet
from runner.report.tables.grids import MOST_GRIDS
from runner.report.tables.results import bound_columns
from runner.report.tables.table import Column, Table, axis_columns, naming, not_empty, numbers
from runner.results.saved import Saved

_WORK = ("operation", "topology", "root")
_WAY = ("strategy", "strategy_params")
_MOST_WAYS = 10  # in a panel
_MOST_ACROSS = 40
_RELAYED_KEY = "Other ranks relay some messages of a schedule that is marked as relayed."


def tables(saved: Saved) -> Iterator[Table]:
    """Yield a table with every column for each collective and topology."""
    for name, rows in _by_work(beside.on_topologies(saved.predictions)):
        rows = rows.sort_values(["requested_bytes", "time_s"], kind="stable")
        is_relayed = rows["reason"].notna()
        columns = [
            naming(numbers("size", rows["size_bytes"], format_size)),
            *_named_by(rows, saved.names),
            numbers("predicted time", rows["time_s"], format_time),
            *bound_columns(rows),
            numbers("algbw GB/s", rows["algbw_gb_s"], format_number),
            numbers("busbw GB/s", rows["busbw_gb_s"], format_number),
            numbers("steps", rows["steps"], "{:,}".format),
            numbers("hops", rows["hops"], "{:,}".format),
            Column("busiest link", [brief(link, 100) for link in rows["busiest_link"].fillna("")]),
            numbers("carries", rows["busiest_link_bytes"], format_size),
            Column("route", ["relayed" if each else "" for each in is_relayed]),
        ]
        yield Table(
            f"Predicted, not measured: {saved.names.renamed(name)}",
            not_empty(columns),
            key=_RELAYED_KEY if is_relayed.any() else "",
        )


def tables_beside_measured(results: PooledResults) -> Iterator[Table]:
    predicted = beside.on_topologies(results.saved.predictions)
    if predicted.empty:
        return
    names = results.saved.names
    for name, rows in _by_work(beside.with_predicted_times(results.typical, predicted)):
        ratios = rows["time_s"] / rows[beside.PREDICTED_TIME]
        columns = [
            *_named_by(rows, names),
            naming(numbers("size", rows["size_bytes"], format_size)),
            numbers("measured", rows["time_s"], format_time),
            numbers("predicted", rows[beside.PREDICTED_TIME], format_time),
            numbers("measured / predicted", ratios, lambda ratio: f"{format_number(ratio)}×"),
            *bound_columns(rows, "measured, of bound"),
        ]
        placements = ", ".join(rows["placement"].dropna().unique())
        title = f"Measured beside predicted: {names.renamed(name)} (placement {placements})"
        yield Table(title, not_empty(columns))


def pivots(saved: Saved) -> Iterator[tuple[pd.DataFrame, FigureSpec]]:
    """Yield the rows and the keys of tables for a paper. The longer side of each runs down."""
    for name, rows in _by_work(beside.on_topologies(saved.predictions))[:MOST_GRIDS]:
        ways, sizes = grouping.count(rows, [*_WAY, "run"]), rows["requested_bytes"].nunique()
        if min(ways, sizes) > _MOST_ACROSS:
            continue
        own = {axis: [rows[axis].iloc[0]] for axis in ("operation", "topology", "source")}
        spec = FigureSpec(kind=TABLE, filter=own)  # so that no other table's gaps are noted
        if ways > sizes:
            spec = replace(spec, x="strategy", series=("requested_bytes",))
        stem = "_".join(re.findall("[a-z0-9]+", name.lower()))[:80]
        for word, y in (("time", "time_s"), ("bound", "bound_share")):
            if rows[y].notna().any():
                yield rows, replace(spec, y=y, name=f"predicted_{word}_{stem}")


def sheets(results: PooledResults) -> Iterator[Sheet]:
    predicted = beside.on_topologies(results.saved.predictions)
    if predicted.empty:
        return
    measured = row_kinds.measured(results.rows)
    measured = measured[row_kinds.has_a_bound(measured)]
    shown = _of_the_best_ways(predicted)
    declined = results.saved.predictions.dropna(subset="topology").query("status != 'ok'")
    notes = left_out.of_unmeasured(predicted, declined)
    if len(shown) < len(predicted):
        notes.append(f"Shows the {_MOST_WAYS} best strategies of each; the tables have all")
    rows = pd.concat([measured, shown], ignore_index=True)
    work = grouping.codes(rows, _WORK)
    rows = rows[np.isin(work, work[len(measured) :])]
    spec = FigureSpec(facets=_WORK)
    yield chart.sheet(rows, replace(spec, y="busbw_gb_s"), FIGURE).noting(notes)
    yield chart.sheet(rows, spec, "predicted_time").noting(notes)


def _of_the_best_ways(rows: pd.DataFrame) -> pd.DataFrame:
    """Rank the ways by how near they come to the fastest, at the size where they come nearest."""
    fastest = rows["time_s"].groupby(grouping.codes(rows, [*_WORK, "size_bytes"])).transform("min")
    ways = grouping.codes(rows, _WAY)
    nearest = (rows["time_s"] / fastest).groupby(ways).min()
    return rows[np.isin(ways, nearest.nsmallest(_MOST_WAYS).index)]


def _by_work(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    labels = grouping.labels(rows, _WORK)
    return [(labels[at[0]], rows.iloc[at]) for at in grouping.groups(rows, _WORK)]


def _named_by(rows: pd.DataFrame, names: Names) -> list[Column]:
    """Return the strategy's column, and any others that tell two of its rows at a size apart."""
    axes = ["strategy", *grouping.fewest(rows, grouping.axes_of(rows), given=["strategy"])]
    return [
        replace(column, cells=[names.renamed(cell) for cell in column.cells])
        for column in axis_columns(rows, axes)
    ]
