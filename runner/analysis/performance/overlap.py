"""How much of an operation's time computation hides, and what each costs the other."""

from collections.abc import Iterator

import pandas as pd

from runner.analysis.findings.summary import Level, Summary
from runner.analysis.table import grouping
from runner.model.units import format_size, format_time
from runner.results.saved import to_rows

FIGURE = "overlap"
TIMES = ("time_alone_s", "time_s", "compute_alone_s", "compute_s")


def rows_of(points: pd.DataFrame) -> pd.DataFrame:
    return points.dropna(subset=[*TIMES, "hidden_share"])


def add(summary: Summary, points: pd.DataFrame) -> None:
    if len(rows := rows_of(points)):
        summary.add("Overlap", Level.RESULT, _sentences(rows), figure=FIGURE)


def _sentences(rows: pd.DataFrame) -> Iterator[str]:
    """One for each curve, at its largest size."""
    every = grouping.of(rows)
    rows = rows.assign(name=grouping.names(rows, every), curve=grouping.codes(rows, every))
    for row in to_rows(rows.sort_values(["curve", "size_bytes"]).groupby("curve").tail(1)):
        alone, together, compute_alone, compute = (format_time(row[name]) for name in TIMES)
        size = f", {format_size(row['size_bytes'])}" if row["size_bytes"] else ""
        yield (
            f"{row['name']}{size}: {row['hidden_share']:.0%} is hidden. It takes {alone} alone and "
            f"{together} beside {row['overlap']}, which goes from {compute_alone} to {compute}."
        )
