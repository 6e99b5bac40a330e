"""Pivots for papers: sizes down, strategies across, one unit, and the best in bold."""

import re
from collections.abc import Sequence

import pandas as pd

from runner.analysis import axes, pooling, winners
from runner.analysis.findings import caveats
from runner.model.axes import find
from runner.model.errors import brief
from runner.model.units import format_number
from runner.report.grids import Grid
from runner.report.tables import Column, Table, numbers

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
        rows, rate = grid.rows, axes.rate_column(grid.rows)
        rows = rows.assign(mark=winners.marks(rows[rows["competes"]], grid.size))
        has_rate = grid.size != "n" and (rows[rate] > 0).any() and not axes.is_latency(rows).any()
        for measure in ("time_s", rate) if has_rate else ("time_s",):
            job = "_".join(re.findall("[a-z0-9]+", grid.name.lower()))[:80]
            name = f"{_MEASURES[measure][0]}_{job}"
            name += f"_{len(found)}" * (name in found)
            found[name] = _pivot(grid, rows, measure)
    return found


def _pivot(grid: Grid, rows: pd.DataFrame, measure: str) -> Table:
    unit, scale = _time_unit(rows[measure]) if measure == "time_s" else ("GB/s", 1.0)
    sizes = sorted(rows[grid.size].unique())
    place = {size: row for row, size in enumerate(sizes)}
    text = "{:,}".format if grid.size == "n" else find(grid.size).text
    columns = [numbers("n" if grid.size == "n" else "size", sizes, text)]
    for heading, own in rows.groupby("heading", sort=False):
        by_size = dict(zip(own[grid.size], own[measure] / scale, strict=True))
        values = [by_size.get(size) for size in sizes]
        marked = zip(own[grid.size], own["mark"], strict=True)
        columns.append(
            Column(
                f"{str(heading) or _MEASURES[measure][0]} ({unit})",
                ["–" if pd.isna(value) else _number(value) for value in values],
                values,
                {place[size]: mark for size, mark in marked if isinstance(mark, str)},
            )
        )
    return Table(
        f"{grid.name}: {_MEASURES[measure][1]}", columns, _setting(grid.name, rows), _key(rows)
    )


def _time_unit(times: "pd.Series[float]") -> tuple[str, float]:
    """One for the whole table, so that a row can be read across. No time falls below 0.1."""
    return next((unit for unit in _TIME_UNITS if times.min() >= unit[1] / 10), _TIME_UNITS[-1])


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else format_number(value)


def _setting(job: str, rows: pd.DataFrame) -> str:
    shared = [
        a for a in _IN_CAPTION if rows[a].nunique() == 1 and (a, rows[a].max()) != ("hosts", 1)
    ]
    placements = ", ".join(rows["placement"].dropna().unique()) or "unknown"
    setting = [find(axis).text(rows[axis].dropna().iloc[0]) for axis in shared]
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


def _key(rows: pd.DataFrame) -> str:
    ties = ", and any within noise of it in italics" if (rows["mark"] == "tie").any() else ""
    return f"The fastest is in bold{ties}." if rows["mark"].notna().any() else ""
