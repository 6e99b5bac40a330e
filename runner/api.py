"""The Python API, for notebooks and scripts. Heavy imports wait until a function is called."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def run(
    experiment: str | os.PathLike[str] | None = None, *overrides: str, **keys: object
) -> DataFrame:
    """Run an experiment and return its table; `table.attrs["folder"]` is the result folder.

    `experiment` is a preset's name or path. Overrides are written as on the command line:
    `run("ring", "timing.samples=9", gpus="2,4", sizes=["4KiB", "1MiB"])`. Points that fail are
    rows with their status. Bad input raises `UsageError`.
    """
    from runner.cli.run import for_api

    arguments = list(overrides)
    if experiment is not None:
        arguments.insert(
            0, str(experiment) if "=" in str(experiment) else f"+experiment={experiment}"
        )
    for key, value in keys.items():
        if isinstance(value, list | tuple | range):  # a sweep, but sizes are one job's list
            listed = ",".join(map(str, value))
            value = f"[{listed}]" if key in ("sizes", "n") else listed
        arguments.append(f"{key}={'null' if value is None else value}")
    return load(for_api(arguments))


def load(folder: str | os.PathLike[str], *more: str | os.PathLike[str]) -> DataFrame:
    """The table of one or more result folders. With several, the column `run` tells them apart."""
    from runner.results import saved

    table = saved.load([Path(path) for path in (folder, *more)]).table
    table.attrs["folder"] = str(folder)
    return table


def plot(
    table: DataFrame,
    x: str | None = None,
    y: str = "time_s",
    *,
    series: str | Sequence[str] | None = None,
    facets: str | Sequence[str] | None = None,
    filter: str | Mapping[str, object] | None = None,
    baseline: str | Mapping[str, object] | None = None,
    size: tuple[float, float] | None = None,
    title: str | None = None,
) -> Figure:
    """One figure of `y` against `x` (by default the size), with the keys of a declared figure."""
    from runner.analysis.axes import measured
    from runner.report import charts, style
    from runner.report.declared import Declared
    from runner.results.saved import conformed

    keys = {"x": x, "y": y, "series": series, "facets": facets, "size": size, "title": title}
    wish = Declared.parse(keys | {"filter": filter, "baseline": baseline})
    with style.styled():
        return charts.draw(measured(conformed(table)), wish, "plot").figure
