"""Pivots for papers: sizes down, strategies across, one unit, and the best in bold."""

import re
from collections.abc import Sequence

import pandas as pd

from runner.analysis.detectors import caveats
from runner.analysis.performance import winners
from runner.analysis.table import grouping, pooling
from runner.model.axes import find
from runner.model.columns import Row
from runner.model.errors import brief
from runner.model.units import format_number
from runner.report.tables.grids import Grid
from runner.report.tables.table import Column, Table, numbers

_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
_MEASURES = {  # in a file's name, and in a caption
    "time_s": ("time", "time per call"),
    "algbw_gb_s": ("bandwidth", "bandwidth"),
    "busbw_gb_s": ("bandwidth", "bus bandwidth"),
}
_IN_CAPTION = ("ranks", "hosts", "dtype", "timing", "hardware")


def of_grids(grids: Sequence[Grid]) -> dict[str, Table]:
    """By the names of their files."""
    found: dict[str, Table] = {}
    for grid in grids:
        rows, rate = grid.rows, grouping.rate_column(grid.rows)
        marks = winners.marks(rows.loc[rows["competes"], [grid.size, *winners.TIMES]], grid.size)
        series = grid.series("time_s", rate, mark=marks.reindex(rows.index))
        notes = _setting(grid.name, rows), _key(set(marks))
        has_rate = (
            grid.size != "n" and (rows[rate] > 0).any() and not grouping.is_latency(rows).any()
        )
        for measure in ("time_s", rate) if has_rate else ("time_s",):
            short, long = _MEASURES[measure]
            name = "_".join([short, *re.findall("[a-z0-9]+", grid.name.lower())])[:90]
            name += f"_{len(found)}" * (name in found)
            found[name] = Table(f"{grid.name}: {long}", _columns(grid, series, measure), *notes)
    return found


def _columns(grid: Grid, series: dict[str, list[Row]], measure: str) -> list[Column]:
    unit, scale = _time_unit(grid.rows[measure]) if measure == "time_s" else ("GB/s", 1.0)
    sizes = sorted(grid.rows[grid.size].unique())
    place = {size: row for row, size in enumerate(sizes)}
    text = "{:,}".format if grid.size == "n" else find(grid.size).text
    columns = [numbers("n" if grid.size == "n" else "size", sizes, text)]
    for heading, own in series.items():
        by_size = {row[grid.size]: row[measure] / scale for row in own}
        values = [by_size.get(size) for size in sizes]
        columns.append(
            Column(
                f"{heading or _MEASURES[measure][0]} ({unit})",
                ["–" if value is None or pd.isna(value) else _number(value) for value in values],
                values,
                {place[row[grid.size]]: row["mark"] for row in own if pd.notna(row["mark"])},
            )
        )
    return columns


def _time_unit(times: "pd.Series[float]") -> tuple[str, float]:
    """One for the whole table, so that a row can be read across. No time falls below 0.1."""
    least = times.min()
    return next((unit for unit in _TIME_UNITS if least >= unit[1] / 10), _TIME_UNITS[-1])


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else format_number(value)


def _setting(job: str, rows: pd.DataFrame) -> str:
    values = {axis: [v for v in rows[axis].unique() if pd.notna(v)] for axis in _IN_CAPTION}
    shared = {a: each[0] for a, each in values.items() if len(each) == 1}
    placements = ", ".join(rows["placement"].dropna().unique()) or "unknown"
    setting = [find(a).text(value) for a, value in shared.items() if (a, value) != ("hosts", 1)]
    setting = [text for text in setting if text not in job.split(", ")]
    warnings = caveats(rows)
    if not any(warning.startswith("placement") for warning in warnings):
        setting.append(f"placement {brief(placements)}")
    sentences = [", ".join(setting), *(text[0].upper() + text[1:] for text in warnings)]
    if runs := pooling.members(rows["runs"], "run"):
        sentences.append(f"Medians of {runs}")
    if members := pooling.members(rows["members"], rows["member"].max()):
        sentences.append(f"Medians over {members}")
    text = " ".join(f"{sentence}." for sentence in sentences if sentence)
    return f"{text} {winners.unlike(rows)}".strip()


def _key(marks: set[str]) -> str:
    ties = ", and any within noise of it in italics" if "tie" in marks else ""
    return f"The fastest is in bold{ties}." if marks else ""
