"""Curves as data for explorer.js, which draws them in the page with plotly.js."""

import base64
import gzip
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import matplotlib
import pandas as pd

from runner.analysis.acceptance.published_lines import PublishedLine, credit, lines_behind
from runner.analysis.table import grouping, row_kinds
from runner.model.axes import find
from runner.model.columns import Row
from runner.model.measures import GB_S, MEASURES
from runner.model.units import counted, format_time
from runner.report.plotting import palette, style
from runner.report.tables.grids import Grid

View = dict[str, Any]
_RateText = Callable[[float], str] | None  # None where the rows have no rate

_NO_MARKER = ""  # explorer.js draws such a series wide and pale, or thin if it is dashed
_LINE_WIDTH = 2  # pixels, as plotly.js draws a line
_TIMES = ("time_s", "time_p25_s", "time_p75_s", "fastest_s", "slowest_s")
_OF_A_BOUND = ("topology", "root")
_COLUMNS = (*_TIMES, "runs", "members", "member", "slowest")


def views(grids: Sequence[Grid]) -> list[View]:
    with style.styled():
        return [_view(grid) for grid in grids if grid.rows[grid.size].nunique() > 1]


@cache
def library() -> str:
    """Return plotly.js, gzipped to a third of its size, in base 64."""
    source = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return base64.b64encode(gzip.compress(source, 4, mtime=0)).decode()


def _view(grid: Grid) -> View:
    rate = row_kinds.rate_column(grid.rows)
    sizes = sorted(map(int, grid.rows[grid.size].unique()))
    text = "{:,}".format if grid.size == "n" else find(grid.size).text
    has_rate = (grid.rows[rate] > 0).all() and not row_kinds.is_latency(grid.rows).any()
    rate_text = MEASURES[rate].text if has_rate else None
    places = {size: place for place, size in enumerate(sizes)}
    series = grid.series(*_COLUMNS, rate=grid.rows[rate].fillna(0))
    looks = palette.of_series(grid.rows.drop_duplicates("heading"), grid.headed_by)
    measured = [
        {
            "name": name or grid.name,
            "look": (look["color"], look["marker"], _dashes(look["ls"])),
            "points": [_point(row, places[row[grid.size]], rate_text) for row in rows],
        }
        for (name, rows), look in zip(series.items(), looks, strict=True)
    ]
    lines = lines_behind(grid.rows)
    return {
        "name": grid.name,
        "x": find(grid.size).title,
        "rate": MEASURES[rate].label if has_rate else None,
        "sizes": sizes,
        "labels": list(map(text, sizes)),
        "series": [
            *measured,
            *(_published(line, places, rate, rate_text) for line in lines),
            *_bound(grid.rows, places, rate, rate_text),
        ],
        "credit": credit(lines) if lines else "",
    }


def _dashes(style: Any) -> str:
    """Return matplotlib's line style as plotly.js takes it."""
    if style == "-":
        return "solid"
    named = {"--": "lines.dashed_pattern", "-.": "lines.dashdot_pattern"}
    settings: Any = matplotlib.rcParams
    lengths = settings[named[style]] if style in named else style[1]
    return ",".join(f"{_LINE_WIDTH * length:g}px" for length in lengths)


def _published(
    line: PublishedLine, places: dict[int, int], rate: str, rate_text: _RateText
) -> dict[str, Any]:
    """Its values are read off a line between a few published sizes, and so are approximate."""
    requested = line.rows.groupby("size_bytes")["requested_bytes"].first()
    points = {}
    for size, time, gb_s in zip(line.sizes, line.values("time_s"), line.values(rate), strict=True):
        place = places[requested[size]]
        values = f"about {_values(time, gb_s, rate_text)}"
        drawn = _rounded(time=time, rate=gb_s, low=time, high=time)
        points[place] = {"place": place, "values": values, "spread": "", **drawn}
    return {
        "name": f"published, {line.curve.board}, {counted(line.rows['ranks'].iloc[0], 'rank')}",
        "look": (palette.GREY, _NO_MARKER, _dashes("-")),
        "points": list(points.values()),
    }


def _bound(
    rows: pd.DataFrame, places: dict[int, int], rate: str, rate_text: _RateText
) -> list[dict[str, Any]]:
    """Return the topology's bound as a series, if all the rows have the same one."""
    if not row_kinds.has_a_bound(rows).all() or grouping.count(rows, _OF_A_BOUND) > 1:
        return []
    rows = rows.drop_duplicates("requested_bytes").sort_values("requested_bytes")
    rates = rows[rate] * rows["time_s"] / rows["bound_s"]
    points = [
        {
            "place": places[size],
            "values": _values(time, gb_s, rate_text),
            "spread": "",
            **_rounded(time=time, rate=gb_s, low=time, high=time),
        }
        for size, time, gb_s in zip(rows["requested_bytes"], rows["bound_s"], rates, strict=True)
    ]
    return [{"name": "bound", "look": (palette.GREY, _NO_MARKER, _dashes("--")), "points": points}]


def _point(row: Row, place: int, rate_text: _RateText) -> dict[str, Any]:
    """`place` is that of the row's size among the view's sizes."""
    low, high = _band(row)
    return {
        "place": place,
        "values": _values(row["time_s"], row["rate"], rate_text),
        "spread": _spread(row),
        **_rounded(time=row["time_s"], rate=row["rate"], low=low, high=high),
    }


def _values(time: float, rate: float, rate_text: _RateText) -> str:
    """Write a point's values as the tables of results do."""
    return f"{format_time(time)}, {rate_text(rate)} {GB_S}" if rate_text else format_time(time)


def _rounded(**values: float) -> dict[str, float]:
    return {name: float(f"{value:.5g}") for name, value in values.items()}


def _band(row: Row) -> list[float]:
    """Return the range of the members or of the repeats, or else the samples' quartiles."""
    pooled = row["runs"] > 1 or row["members"] > 1
    ends = ("fastest_s", "slowest_s") if pooled else ("time_p25_s", "time_p75_s")
    return [row["time_s" if pd.isna(row[end]) else end] for end in ends]


def _spread(row: Row) -> str:
    if row["members"] > 1:
        return f"median of {counted(row['members'], row['member'])}; slowest: {row['slowest']}"
    return f"median of {row['runs']} runs" if row["runs"] > 1 else ""
