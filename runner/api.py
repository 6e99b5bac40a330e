"""The Python API, for notebooks and scripts. Heavy imports wait until a function is called."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.engine.measure.progress import Observer, describe, unused_key
from runner.model.columns import Row
from runner.model.errors import InputWarning, UsageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from runner.results.saved import Saved

    PathLike = str | os.PathLike[str]
    Results = DataFrame | PathLike | Sequence[PathLike]


def run(
    experiment: PathLike | None = None,
    *overrides: str,
    progress: bool | None = None,
    **keys: object,
) -> DataFrame:
    """Run an experiment and return its table; `table.attrs["folder"]` is the result folder.

    `experiment` is a preset's name or path. Overrides are written as on the command line, or as
    keywords: `run("ring", "dtype=fp16", gpus=[2, 4], timing={"samples": 9})`. Points that fail are
    rows with their status. Bad input raises `UsageError`. `progress` is on in a notebook.
    """
    from runner.config import keywords, secret_input
    from runner.harness.multinode import launcher_env

    if launched := launcher_env.detect():
        if not launched.has_one_output:
            raise UsageError(
                f"{launched.launcher} started this process as one of {launched.size}. "
                f"For one run over all, use the command line: {launcher_env.command()} -m runner"
            )
        warnings.warn(
            f"each of {launched.launcher}'s {launched.size} processes makes a run of its own; "
            f"for one run over all, use {launched.launcher} python -m runner",
            InputWarning,
            stacklevel=2,
        )
    first = (
        []
        if experiment is None
        else [str(experiment) if "=" in str(experiment) else f"+experiment={experiment}"]
    )
    arguments = [*first, *overrides, *keywords.overrides(keys)]
    shown = "ipykernel" in sys.modules if progress is None else progress
    with secret_input.moved_to_the_environment(arguments) as others:
        return load(*_run(others, _Progress() if shown else _Warnings()))


def _run(arguments: Sequence[str], observer: Observer) -> list[Path]:
    """Returns the result folders."""
    from runner.config import flags
    from runner.engine import run as engine
    from runner.engine.measure.request import Request
    from runner.harness.supervisor.pool import Pool

    options = flags.parse(arguments)
    if options.cfg or options.info:
        raise UsageError("--cfg and --info are for the command line")
    request = Request.of(options.overrides, options.folders, options.config_name)
    pool, folders = Pool(), []
    try:
        for finished in engine.run(request, pool, observer):
            if finished.stopped:
                raise finished.stopped
            folders.append(finished.folder)
    finally:
        pool.halt()
    for folder in folders:
        if request.composition.jobs[0].report:
            _write_report(folder)
        elif request.is_judged:
            from runner.commands import verdict

            verdict.without_a_report(folder)
    return folders


def load(folder: PathLike | Sequence[PathLike], *more: PathLike) -> DataFrame:
    """The table of one or more result folders. With several, the column `run` tells them apart."""
    from runner.results.reading import RECORDED

    paths = [*([folder] if isinstance(folder, str | os.PathLike) else folder), *more]
    saved = _results(paths)
    table = saved.table
    table.attrs = {
        RECORDED: list(dict.fromkeys(name for _, names in saved.parts for name in names)),
        "folder": str(paths[0]),
        "folders": [os.path.abspath(path) for path in paths],
    }
    return table


def samples(results: Results) -> DataFrame:
    """Every sample of a table's rows, or of result folders, beside its point's axes."""
    from runner.model import axes

    saved = _results(results)
    if not saved.files:
        raise UsageError("this table does not know its folders any more; pass those instead")
    table = saved.table.dropna(subset=["point"])
    listed = ["point", *axes.of(table.columns), *axes.SIZE_AXES, "size_bytes"]
    on = ["point", "run"] if len(saved.files) > 1 else ["point"]
    found = saved.samples if "run" in on else saved.samples.drop(columns="run")
    return table[listed].merge(found.astype({"rank": "Int64", "sample": "Int64"}), on=on)


def import_logs(
    log: PathLike,
    *more: PathLike,
    out: PathLike | None = None,
    operation: str | None = None,
    size: int | str | None = None,
    ranks: int | None = None,
    tags: Mapping[str, object] | None = None,
    pattern: str | None = None,
    report: bool = True,
) -> DataFrame:
    """Import other tools' logs, as the `import` command does."""
    import shlex

    from runner.commands import import_logs

    paths = [Path(path) for path in (log, *more)]
    options = import_logs.Options(operation, size, ranks, dict(tags or {}), pattern)
    given = [
        f"--{name}={value}" for name, value in vars(options).items() if value and name != "tags"
    ]
    given += [f"--tag={name}={value}" for name, value in options.tags.items()]
    command = f"python -m runner import {shlex.join([*map(str, paths), *given])}"
    folder = import_logs.import_logs(
        paths, Path(out) if out else None, options, command, _warn
    ).folder
    if report:
        _write_report(folder)
    return load(folder)


def compare(
    base: Results,
    new: Results,
    *,
    threshold: float | str = 0.1,
    ignore: str | Sequence[str] = (),
    noise: float | str | None = None,
    strict: bool = False,
) -> DataFrame:
    """A row with a `verdict` for each point; `attrs["regressed"]` is the `compare` command's.

    Besides the verdicts of comparison.csv there are `newly_failing`, `only_base` and `only_new`.
    """
    import pandas as pd

    from runner.analysis.comparison import matching as analysis
    from runner.analysis.comparison.significance import Rules

    names = ignore.split(",") if isinstance(ignore, str) else ignore
    result = analysis.compare(
        _timed(base, "compare"),
        _timed(new, "compare"),
        Rules.parse(threshold, noise, strict),
        names,
    )
    others = [
        getattr(result, name).assign(verdict=name)
        for name in ("newly_failing", "only_base", "only_new")
    ]
    table = pd.concat([result.points, *others], ignore_index=True)[result.columns]
    table.attrs = {"regressed": result.regressed}
    return table


def diagnose(results: Results) -> dict[str, Any]:
    """What `diagnose --json` prints."""
    from runner.analysis.diagnosis import search as analysis

    return analysis.diagnose(_timed(results, "diagnose")).unless_empty().as_json()


def check(
    results: Results, expect: PathLike | Sequence[Mapping[str, Any]] | None = None
) -> dict[str, Any]:
    """What `check --json` prints. `expect` is a list of rules, or a YAML file of them."""
    from runner.commands import check
    from runner.config import expectations
    from runner.config.keywords import plain

    is_file = isinstance(expect, str | os.PathLike)
    rules = expectations.read(Path(str(expect))) if is_file else plain(expect)
    return check.against(_timed(results, "check"), rules).as_json()


def plot(
    table: DataFrame,
    x: str | None = None,
    y: str = "time_s",
    *,
    series: str | Sequence[str] | None = None,
    facets: str | Sequence[str] | None = None,
    filter: str | Mapping[str, object] | None = None,
    baseline: str | Mapping[str, object] | None = None,
    size: str | float | tuple[float, float] | None = None,
    title: str | None = None,
    kind: str | None = None,
    style: PathLike | Sequence[PathLike] | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    labels: Mapping[Any, str] | None = None,
    order: Sequence[object] | None = None,
    legend: str | bool | None = None,
    xscale: str | None = None,
    yscale: str | None = None,
    xlim: str | Sequence[float | str | None] | None = None,
    ylim: str | Sequence[float | str | None] | None = None,
    ideal: bool | None = None,
    ax: Axes | Iterable[Axes] | None = None,
) -> Figure:
    """One figure of `y` against `x` (by default the size), with the keys of a declared figure.

    A column that you added may be named too. `ax` is the axes to draw into, or one for each panel.
    A new figure has its caption's text as the attribute `caption`.
    """
    keys = {key: value for key, value in locals().items() if key not in ("table", "ax")}

    import numpy as np

    from runner.config.keywords import plain
    from runner.model.axes import OWN
    from runner.model.figure.spec import FigureSpec
    from runner.report.charts import bands, figures
    from runner.report.charts.user_columns import own_columns
    from runner.report.plotting import layout
    from runner.results import saved

    for key in ("size", "style"):
        if ax is not None and keys[key] is not None:
            raise UsageError(f"{key} is for a new figure; with ax, your own figure has its {key}")
    spec = FigureSpec.parse(plain(keys), own_columns(table), files=True)
    own = [
        name.removeprefix(OWN) for name in spec.columns if name.startswith(OWN) and name != spec.y
    ]
    results = saved.of_table(table, [name for name in own if name in table])
    if results.table["time_low_s"].notna().any():
        _warn(figures.WITHOUT_PREDICTIONS)
    rows = bands.measured(results)
    sheet = figures.sheet(rows, spec, "plot")
    if ax is None:
        return layout.drawing(sheet, spec).figure
    return layout.within(sheet, spec, list(np.ravel(np.array(ax, dtype=object))))


def _results(results: Results) -> Saved:
    import pandas as pd

    from runner.results import saved

    if isinstance(results, pd.DataFrame):
        return saved.of_table(results)
    paths = [results] if isinstance(results, str | os.PathLike) else results
    return saved.load([Path(path) for path in paths])


def _timed(results: Results, command: str) -> Saved:
    saved = _results(results).without_predictions(command)
    times = saved.table["time_s"][saved.table["status"] == "ok"]
    if len(bad := times[~times.between(0, float("inf"), "neither")]):
        raise UsageError(f"row {bad.index[0]} is ok, but its time_s, {bad.iloc[0]}, is not a time")
    return saved


def _write_report(folder: Path) -> None:
    from runner.commands import report

    report.write_report(folder)


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


class _Warnings(Observer):
    def unused(self, key: str) -> None:
        _warn(unused_key(key))


class _Progress(_Warnings):
    """One line that rewrites itself, which notebooks show without any widget."""

    _done = _total = 0

    def message(self, line: str) -> None:
        print(line, flush=True)

    def expect(self, points: int) -> None:
        if self._done:
            print(flush=True)
        self._done, self._total = 0, points

    def measured(self, row: Row) -> None:
        self._done += 1
        line = f"[{self._done}/{max(self._total, self._done)}] {describe(row, self.swept)}"
        print(f"\r{line[:100]:<100}", end="", flush=True)
