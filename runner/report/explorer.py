"""Curves as data for explorer.js, which draws them in the page with plotly.js."""

import base64
import gzip
import html
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import pandas as pd

from runner.analysis import axes
from runner.model.axes import find
from runner.model.units import counted
from runner.report import palette, style
from runner.report.grids import Grid

View = dict[str, Any]

_RATES = {
    "busbw_gb_s": "Bus bandwidth (GB/s)",
    "algbw_gb_s": "Bandwidth (GB/s)",
}


def views(grids: Sequence[Grid]) -> list[View]:
    return [_view(grid) for grid in grids if grid.rows[grid.size].nunique() > 1]


@cache
def library() -> str:
    """plotly.js, gzipped to a third of its size, in base 64."""
    source = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return base64.b64encode(gzip.compress(source, 4, mtime=0)).decode()


def _view(grid: Grid) -> View:
    rate, series = axes.rate_column(grid.rows), grid.series()
    sizes = sorted(map(int, grid.rows[grid.size].unique()))
    text = "{:,}".format if grid.size == "n" else find(grid.size).text
    has_rate = (grid.rows[rate] > 0).all() and not axes.is_latency(grid.rows).any()
    axis = next((axis for axis in palette.FIXED if grid.rows[axis].nunique() > 1), None)
    with style.styled():
        looks = palette.distinct(axis, [rows[axis].iloc[0] if axis else None for _, rows in series])
    return {
        "name": grid.name,
        "x": find(grid.size).title,
        "rate": _RATES[rate] if has_rate else None,
        "sizes": {size: text(size) for size in sizes},
        "series": [
            _series(name or grid.name, rows, grid.size, rate) | {"look": look}
            for (name, rows), look in zip(series, looks, strict=True)
        ],
    }


def _series(name: str, rows: pd.DataFrame, size: str, rate: str) -> dict[str, Any]:
    """The band spans the members or the repeats, and else the samples' quartiles."""
    pooled = (rows["runs"] > 1) | (rows["members"] > 1)
    low = rows["fastest_s"].where(pooled, rows["time_p25_s"]).fillna(rows["time_s"])
    high = rows["slowest_s"].where(pooled, rows["time_p75_s"]).fillna(rows["time_s"])
    spreads = [
        [f"median of {counted(count, noun)}", f"slowest: {_plain(slowest)}"]
        if count > 1
        else [f"median of {runs} runs"] * (runs > 1)
        for count, noun, slowest, runs in rows[["members", "member", "slowest", "runs"]].values
    ]
    return {
        "name": _plain(name),
        "x": [int(value) for value in rows[size]],
        "time": _rounded(rows["time_s"]),
        "rate": _rounded(rows[rate].fillna(0)),
        "low": _rounded(low),
        "high": _rounded(high),
        "spread": spreads,
    }


def _plain(text: str) -> str:
    """plotly.js reads some HTML tags in its labels."""
    return html.escape(text, quote=False)


def _rounded(values: "pd.Series[float]") -> list[float]:
    return [float(f"{value:.5g}") for value in values]
