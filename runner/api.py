"""The Python API, for notebooks and scripts. Heavy imports wait until a function is called."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.model.errors import InputWarning, UsageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from runner.commands.inputs import PathLike, Results

    Expect = PathLike | Sequence[Mapping[str, Any]] | None  # a YAML file of rules, or the rules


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

    _allow_only_runs_of_one_process()
    arguments = [*overrides, *keywords.overrides(keys)]
    if experiment is not None:
        is_an_override = "=" in str(experiment)
        arguments.insert(0, str(experiment) if is_an_override else f"+experiment={experiment}")
    shown = "ipykernel" in sys.modules if progress is None else progress
    with secret_input.moved_to_the_environment(arguments) as others:
        return load(_run(others, shown))


def _allow_only_runs_of_one_process() -> None:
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
            stacklevel=3,
        )


def _run(arguments: Sequence[str], shows_progress: bool) -> list[Path]:
    """Return the result folders."""
    from runner.commands import notebook
    from runner.commands import run as command
    from runner.config import flags
    from runner.engine.measure.request import Request
    from runner.harness.supervisor.pool import Pool

    options = flags.parse(arguments)
    if options.cfg or options.info:
        raise UsageError("--cfg and --info are for the command line")
    request = Request.of(options.overrides, options.folders, options.config_name)
    listener = notebook.Progress() if shows_progress else notebook.Warnings()
    pool = Pool()
    try:
        return [folder for folder, _ in command.run(request, pool, listener)]
    finally:
        pool.halt()


def rerun(folder: PathLike, *overrides: str, progress: bool = True, **keys: object) -> DataFrame:
    """Repeat a saved run with the presets and the code in its folder, and return the new table.

    Overrides are as for `run`. With `progress`, it prints which code it runs and what has changed.
    """
    from runner.commands import notebook
    from runner.commands import rerun as command
    from runner.config import keywords, secret_input
    from runner.engine.rerun.command import of_folder
    from runner.harness.supervisor.pool import Pool
    from runner.model.paths import with_home

    _allow_only_runs_of_one_process()
    listener = notebook.Progress() if progress else notebook.Warnings()
    with (
        secret_input.moved_to_the_environment([*overrides, *keywords.overrides(keys)]) as others,
        of_folder(with_home(os.fspath(folder)), others) as repeated,
    ):
        for remark in repeated.remarks:
            warnings.warn(remark, InputWarning, stacklevel=2)
        for line in repeated.lines_on_code:
            listener.message(line)
        pool = Pool()
        try:
            return load([new for new, _ in command.rerun(repeated, pool, listener)])
        finally:
            pool.halt()


def load(folder: PathLike | Sequence[PathLike], *more: PathLike) -> DataFrame:
    """Return the table of result folders. With several, the column `run` tells them apart."""
    from runner.commands import inputs
    from runner.results.reading import RECORDED

    paths = [*inputs.paths_in(folder), *more]
    saved = inputs.opened(paths)
    table = saved.table
    table.attrs = {
        RECORDED: list(dict.fromkeys(name for _, names in saved.parts for name in names)),
        "folder": str(paths[0]),
        "folders": [os.path.abspath(path) for path in paths],
    }
    return table


def samples(results: Results) -> DataFrame:
    """Return every sample of a table's rows, or of result folders, beside its point's axes."""
    from runner.commands import inputs
    from runner.model import axes

    saved = inputs.opened(results)
    if not saved.files:
        raise UsageError("this table does not know its folders any more; pass those instead")
    table = saved.table.dropna(subset=["point"])
    listed = ["point", *axes.with_tags(table.columns), *axes.SIZE_AXES, "size_bytes"]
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
    nodes: int | None = None,
    gpu: str | None = None,
    host_link: float | None = None,
    network: str | None = None,
    tags: Mapping[str, object] | None = None,
    pattern: str | None = None,
    expect: Expect = None,
    report: bool = True,
) -> DataFrame:
    """Import other tools' logs, as the `import` command does."""
    from runner.commands import import_logs as command
    from runner.commands.conclude import Audience, conclude

    options = command.ImportOptions(
        operation=operation,
        size=size,
        ranks=ranks,
        nodes=nodes,
        gpu=gpu,
        host_link=host_link,
        network=network,
        tags=dict(tags or {}),
        pattern=pattern,
        expect=_rules(expect),
    )
    paths = [Path(path) for path in (log, *more)]
    done = command.import_logs(paths, _path(out), options, _warn)
    conclude(done.folder, Audience(), with_a_report=report, is_judged=done.is_judged)
    return load(done.folder)


def predict(
    results: Results | None = None,
    *,
    nodes: int | str | Sequence[int] | None = None,
    topology: PathLike | Sequence[PathLike] | None = None,
    topology_settings: Mapping[str, object] | None = None,
    sizes: int | str | Sequence[int | str] | None = None,
    operation: str | Sequence[str] | None = None,
    strategy: PathLike | Sequence[PathLike] | None = None,
    arguments: Mapping[str, object] | None = None,
    code: PathLike | None = None,
    root: int | None = None,
    ranks_per_node: int | None = None,
    trace: PathLike | None = None,
    out: PathLike | None = None,
    report: bool = True,
) -> DataFrame:
    """Return the table that the `predict` command writes.

    Give either measured `results` and `nodes`, or a `topology`.
    `arguments` are the strategies', written as for `run`: `{"group": [2, 16]}` is a sweep.
    `topology_settings` are a family's, such as `{"gb_s": 100}`.
    """
    from runner.commands import predict as command
    from runner.commands.conclude import Audience, conclude
    from runner.commands.predict_options import PredictOptions
    from runner.config import keywords

    options = PredictOptions(
        nodes=None if nodes is None else _with_commas(nodes),
        topology=None if topology is None else _with_commas(topology),
        root=root,
        sizes=None if sizes is None else _with_commas(sizes),
        operation=None if operation is None else _with_commas(operation),
        strategy=None if strategy is None else _with_commas(strategy),
        ranks_per_node=ranks_per_node,
        code=None if code is None else str(code),
        trace=_path(trace),
        settings=list(keywords.overrides(arguments or {}, "strategy.")),
        topology_settings=list(keywords.overrides(topology_settings or {}, "topology.")),
    )
    folder = command.predict(results, _path(out), options, _warn)
    conclude(folder, Audience(), with_a_report=report)
    return load(folder)


def report(
    results: Results, out: PathLike | None = None, *, expect: Expect = None, **figure: object
) -> dict[str, Any]:
    """Write a report as the `report` command does. Return its `page`, `headline` and `findings`.

    `style` and `size` are for every figure. Any other of a figure's keys adds one more figure.
    """
    from runner.commands import inputs
    from runner.commands import report as command
    from runner.config.keywords import plain
    from runner.model.figure.spec import FigureSpec
    from runner.report.charts.figures import FigureOptions
    from runner.report.charts.user_columns import own_columns

    says_what_to_show = any(figure[key] is not None for key in figure.keys() - {"style", "size"})
    if says_what_to_show:
        saved = inputs.opened(results)
    else:
        saved = inputs.opened_over_time(results, for_figures=True)
    spec = FigureSpec.parse(plain(figure), own_columns(saved.table), files=True)
    options = FigureOptions.of_spec(spec, says_what_to_show)
    written = command.report(saved, _path(out), options, expect=_rules(expect))
    summary = written.overview.summary
    return {
        "page": str(written.page),
        "headline": summary.headline,
        "findings": [finding.as_json() for finding in summary.findings],
    }


def compare(
    base: Results,
    new: Results,
    *,
    threshold: float | str = 0.1,
    ignore: str | Sequence[str] = (),
    noise: float | str | None = None,
    strict: bool = False,
) -> DataFrame:
    """Return a `verdict` for each point. `attrs["regressed"]` is true where `compare` exits 1.

    Besides the verdicts of comparison.csv there are `newly_failing`, `only_base` and `only_new`.
    """
    import pandas as pd

    from runner.commands import compare as command
    from runner.commands import inputs

    result = command.compare(
        inputs.opened(base),
        inputs.opened(new),
        threshold=threshold,
        noise=noise,
        strict=strict,
        ignore=[ignore] if isinstance(ignore, str) else ignore,
    )
    others = [
        getattr(result, name).assign(verdict=name)
        for name in ("newly_failing", "only_base", "only_new")
    ]
    table = pd.concat([result.points, *others], ignore_index=True)[result.columns]
    table.attrs = {"regressed": result.regressed}
    return table


def diagnose(results: Results, expect: Expect = None) -> dict[str, Any]:
    """Return what `diagnose --json` prints."""
    from runner.commands import diagnose as command
    from runner.commands import inputs

    return command.as_json(command.diagnose(inputs.opened_over_time(results), _rules(expect)))


def check(results: Results, expect: Expect = None, *, network: str | None = None) -> dict[str, Any]:
    """Return what `check --json` prints. `expect` is a list of rules, or a YAML file of them.

    `network` gives each node's cards, as in `"8x400Gb/s"`.
    """
    from runner.commands import check as command
    from runner.commands import inputs

    return command.check(inputs.opened_over_time(results), _rules(expect), network).as_json()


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
    fastest: bool | None = None,
    bound: bool | None = None,
    ax: Axes | Iterable[Axes] | None = None,
) -> Figure:
    """Draw `y` against `x`, which is by default the size. The keys are a declared figure's.

    A column that you added may be named too. `ax` is the axes to draw into, or one for each panel.
    A new figure has its caption's text as the attribute `caption`.
    """
    keys = {key: value for key, value in locals().items() if key not in ("table", "ax")}

    import numpy as np

    from runner.analysis.table import row_kinds
    from runner.config.keywords import plain
    from runner.model.axes import OWN
    from runner.model.figure.spec import FigureSpec
    from runner.report.charts import figures
    from runner.report.charts.user_columns import own_columns
    from runner.report.plotting import layout, scheme
    from runner.results import saved

    for key in ("size", "style"):
        if ax is not None and keys[key] is not None:
            raise UsageError(f"{key} is for a new figure; with ax, your own figure has its {key}")
    spec = FigureSpec.parse(plain(keys), own_columns(table), files=True)
    own = [
        name.removeprefix(OWN) for name in spec.columns if name.startswith(OWN) and name != spec.y
    ]
    results = saved.from_table(table, [name for name in own if name in table])
    rows = row_kinds.timed(results.located)
    with scheme.in_force(scheme.Scheme(results.located, results.names)):
        sheet = figures.sheet(rows, spec, "plot")
        if ax is None:
            return layout.drawing(sheet, spec).figure
        return layout.within(sheet, spec, list(np.ravel(np.array(ax, dtype=object))))


def _rules(expect: Expect) -> list[Any] | None:
    from runner.config import expectations
    from runner.config.keywords import plain

    if expect is None:
        return None
    if isinstance(expect, str | os.PathLike):
        return expectations.read(Path(expect))
    rules = expectations.listed(plain(expect))
    expectations.parse(rules)  # refuses bad ones before anything is written
    return rules


def _path(given: PathLike | None) -> Path | None:
    return Path(given) if given else None


def _with_commas(given: object) -> str:
    from runner.config.keywords import plain

    values = plain(given)
    return ",".join(map(str, values)) if isinstance(values, list) else str(values)


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
