"""Pivots for papers: sizes down, strategies across, one unit, and the best in bold."""

import re
from collections.abc import Sequence

import pandas as pd

from runner.analysis.performance import rankings
from runner.analysis.table import caveats, members, row_kinds, strategy_settings
from runner.model.axes import find
from runner.model.bound import beats_the_bound
from runner.model.columns import PREDICTED, Row
from runner.model.errors import brief
from runner.model.figure.names import Names
from runner.model.figure.values import COLUMN
from runner.model.measures import MEASURES, Measure
from runner.model.units import format_number
from runner.model.wording import joined
from runner.report.plotting import scheme
from runner.report.tables.grids import Grid
from runner.report.tables.table import Column, Table, numbers

_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
_IN_CAPTION = ("ranks", "hosts", "topology", "dtype", "timing", "hardware")
_OF_THE_SET_UP = ("executor", "sharing", "hardware", "source")
EMPTY = "–"


def pivots_of(grids: Sequence[Grid]) -> dict[str, Table]:
    """Return the pivots by the names of their files."""
    found: dict[str, Table] = {}
    for grid in grids:
        rows = grid.rows
        rate = row_kinds.rate_column(rows)
        marks = rankings.marks(rows[rows["competes"]], grid.size)
        series = grid.series("time_s", rate, "bound_share", mark=marks.reindex(rows.index))
        setting = _setting(grid)
        shown = {"time": MEASURES["time_s"]}
        if grid.size != "n" and (rows[rate] > 0).any() and not row_kinds.is_latency(rows).any():
            shown["bandwidth"] = MEASURES[rate]
        if rows["bound_share"].notna().any():
            shown["bound"] = MEASURES["bound_share"]
        for word, measure in shown.items():
            name = "_".join([word, *re.findall("[a-z0-9]+", grid.stem.lower())])[:90]
            if name in found:
                name += f"_{len(found)}"
            unit, _ = unit_of(measure, rows[measure.column])
            key = key_of(set(marks))
            if word == "bound" and beats_the_bound(rows).any():
                key += " A time that beats the bound has no share."
            found[name] = Table(
                title=f"{grid.name}: {measure.title}",
                columns=_columns(grid, series, measure, word),
                setting=setting,
                key=key.strip(),
                measure=measure,
                unit=unit,
                width=COLUMN,
            )
    return found


def _columns(grid: Grid, series: dict[str, list[Row]], measure: Measure, word: str) -> list[Column]:
    """`word` heads a column that has no name of its own."""
    unit, scale = unit_of(measure, grid.rows[measure.column])
    sizes = sorted(grid.rows[grid.size].unique())
    place = {size: row for row, size in enumerate(sizes)}
    if grid.size == "n":
        columns = [numbers("n", sizes, "{:,}".format)]
    else:
        columns = [numbers("size", sizes, find(grid.size).text)]
    for heading, rows in series.items():
        by_size = {row[grid.size]: row[measure.column] / scale for row in rows}
        values = [by_size.get(size) for size in sizes]
        columns.append(
            Column(
                heading=heading or word,
                cells=[
                    EMPTY if value is None or pd.isna(value) else number_text(value)
                    for value in values
                ],
                values=values,
                marks={place[row[grid.size]]: row["mark"] for row in rows if pd.notna(row["mark"])},
                over=with_unit(measure.title, unit),
            )
        )
    return columns


def with_unit(title: str, unit: str | None) -> str:
    title = title[0].upper() + title[1:]
    return f"{title} ({unit})" if unit else title


def unit_of(measure: Measure, values: "pd.Series[float]") -> tuple[str | None, float]:
    """Return one unit for the whole table, and its size. No time falls below 0.1 of it."""
    if measure.in_percent:
        return "%", 0.01
    if not measure.is_time:
        return measure.unit, 1.0
    least = values[values > 0].min()
    return next((unit for unit in _TIME_UNITS if least >= unit[1] / 10), _TIME_UNITS[-1])


def number_text(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else format_number(value)


def _setting(grid: Grid) -> str:
    """Say how the pivot's values were measured, as far as its name does not."""
    rows = grid.rows
    sentences = [setting_of(rows, grid.named_by)]
    if runs := members.how_many(rows["runs"], "run"):
        sentences.append(f"Medians of {runs}.")
    if pooled := members.how_many(rows["members"], rows["member"].max()):
        sentences.append(f"Medians over {pooled}.")
    sentences.append(unsaid_set_ups(rows, grid.headed_by, scheme.current().names))
    if caveats.has_unlike_set_ups(rows):
        sentences.append(caveats.UNLIKE_SET_UPS)
    return " ".join(filter(None, sentences))


def setting_of(rows: pd.DataFrame, said: Sequence[str]) -> str:
    """Say what all rows share, apart from the axes `said`, and any caveat."""
    shared = []
    for axis in _IN_CAPTION:
        values = rows[axis].dropna().unique()
        if len(values) == 1 and axis not in said and (axis, values[0]) != ("hosts", 1):
            shared.append(find(axis).text(values[0]))
    has_a_placement = not row_kinds.is_predicted_on_a_topology(rows).all()
    a_caveat_names_it = caveats.placements_without_links(rows)
    if has_a_placement and not a_caveat_names_it:
        placements = ", ".join(rows["placement"].dropna().unique()) or "unknown"
        shared.append(f"placement {brief(placements)}")
    sentences = [f"Setting: {', '.join(shared)}."] if shared else []
    sentences += [f"{text[0].upper()}{text[1:]}." for text in caveats.of_the_set_up(rows)]
    return " ".join(sentences)


def unsaid_set_ups(rows: pd.DataFrame, headed_by: Sequence[str], names: Names) -> str:
    """Say how the columns' set-ups differ, where their short headings do not."""
    sentences = []
    if settings := strategy_settings.of_a_table(rows).sentence(names):
        sentences.append(f"{settings}.")
    rows = rows[rows["source"] != PREDICTED]
    for axis in _OF_THE_SET_UP:
        known = rows.dropna(subset=axis)
        if axis in headed_by or known[axis].nunique() < 2:
            continue
        headings = known.groupby(axis, sort=False)["heading"].unique()
        if sum(map(len, headings)) == known["heading"].nunique():  # each column has one set-up
            *rarer, usual = sorted(headings.index, key=lambda value: len(headings[value]))
            parts = [f"{find(axis).text(each)} for {joined(headings[each], 6)}" for each in rarer]
            others = f"otherwise {find(axis).text(usual)}"
            sentences.append(f"The {axis} is {', '.join(parts)}, and {others}.")
    return " ".join(sentences)


def key_of(marks: set[str]) -> str:
    ties = ", and any within noise of it in italics" if "tie" in marks else ""
    return f"The fastest is in bold{ties}." if marks else ""
