"""Run experiments: compose, plan, measure, report."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from runner.cli import records, terminal
from runner.cli.main import guarded
from runner.cli.planning import Plan
from runner.config import compose
from runner.config.overrides import Settings, parse_arguments
from runner.config.schema import Config
from runner.errors import UsageError, brief, hint
from runner.harness import cluster, supervisor
from runner.harness.messages import Task
from runner.harness.pool import Pool, PoolError
from runner.results import folder as files
from runner.results.columns import Row, exit_code
from runner.units import counted

_IGNORED = ("-m", "--multirun", "--run", "--resolve")
_WITH_VALUE = {"--config-dir": "dir", "-cd": "dir", "--cfg": "cfg", "-c": "cfg", "--out": "out"}


@dataclass(frozen=True)
class _Request:
    given: Settings
    jobs: list[Config]
    command: str
    only_show: bool


def main(arguments: list[str]) -> int:
    rank = cluster.launched_rank()
    if rank:
        return cluster.serve(rank)
    pool, code = Pool() if rank is None else cluster.ClusterPool(), 1
    try:  # the other ranks exit as we do, and only once any error has been printed
        code = guarded(partial(_command, arguments, pool))
    finally:
        pool.close(code)
    return code


def for_api(arguments: list[str]) -> Path:
    """Run without output, and return the result folder."""
    from runner.cli.report import summarise

    if cluster.launched_rank() is not None:
        raise UsageError("under torchrun, use the command line: torchrun ... -m runner")
    request, pool = _parse(arguments), Pool()
    if request.only_show:
        raise UsageError("--cfg is for the command line")
    try:
        plan, folder, rows = _begin(request, pool)
        with closing(folder):
            _measure(plan, pool, folder, rows, lambda row: None)
    finally:
        pool.halt()
    if request.jobs[0].report:
        summarise([folder.path], folder.path, quiet=True)
    return folder.path


def _parse(arguments: list[str]) -> _Request:
    overrides: list[str] = []
    options: dict[str, list[str]] = {"dir": [], "cfg": [], "out": []}
    words = iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in _WITH_VALUE:
            if not (value := value if equals else next(words, "")):
                raise UsageError(f"{flag} needs a value")
            options[_WITH_VALUE[flag]].append(value)
        elif word.startswith("-") and word not in _IGNORED:
            advice = hint(flag, [*_IGNORED[:2], "--config-dir", "--cfg", "--help"])
            raise UsageError(
                f"unknown option {brief(flag)}; settings are written key=value. {advice}"
            )
        elif word not in _IGNORED:
            overrides.append(word)
    folders = [Path(name).expanduser() for name in options["dir"]]
    for path in folders:
        if not os.path.isdir(path):
            raise UsageError(f"--config-dir: there is no folder {brief(path, 200)}")
    given = parse_arguments([*overrides, *(f"out={name}" for name in options["out"])])
    again = [word for word in overrides if not word.lstrip("+").startswith(("out=", "resume="))]
    again += [f"--config-dir={name}" for name in options["dir"]]
    command = f"{cluster.launcher()} -m runner {shlex.join(again)}"
    return _Request(given, compose.jobs(given, folders), command, bool(options["cfg"]))


def _begin(request: _Request, pool: Pool) -> tuple[Plan, files.Folder, dict[str, Row]]:
    first = request.jobs[0]
    records.check_out(first)
    seats = supervisor.survey(pool)
    plan = Plan(request.jobs, seats, pool.launched)
    folder = files.Folder(
        Path(first.out).expanduser() if first.out else files.new_path(first.experiment)
    )
    try:
        return plan, folder, records.begin(folder, plan, request.jobs, seats, request.command)
    except BaseException:
        folder.close()
        raise


def _command(arguments: list[str], pool: Pool) -> int:
    request = _parse(arguments)
    if request.only_show:
        print(records.resolved(request.jobs), end="")
        return 0
    plan, folder, rows = _begin(request, pool)
    missing = len(plan.points.keys() - rows.keys())
    stopped: BaseException | None = None
    with closing(folder):
        try:
            terminal.say(plan.headline())
            for note in plan.notes(request.given):
                terminal.say(f"note: {note}")
            if rows:
                terminal.say(f"resuming: {counted(len(rows), 'row')} kept, {missing:,} to measure")
            with terminal.progress_display(missing) as show:
                _measure(plan, pool, folder, rows, show)
        except (KeyboardInterrupt, PoolError, OSError) as error:
            stopped = error
        pool.halt()
        if stopped:
            advice = f"to finish, add out={shlex.quote(str(folder.path))} resume=true"
            print(
                f"\nstopped early with {counted(len(rows), 'row')} saved; {advice}", file=sys.stderr
            )
        if request.jobs[0].report and not isinstance(stopped, OSError):
            from runner.cli.report import summarise  # pandas and matplotlib take a second

            summarise([folder.path], folder.path)
        terminal.say()
        terminal.say(f"Results: {folder.path}")
    if stopped:
        raise stopped
    return exit_code(row["status"] for row in rows.values())


def _measure(
    plan: Plan, pool: Pool, folder: files.Folder, rows: dict[str, Row], show: Callable[[Row], None]
) -> None:
    """Add what `rows` lacks to it and to the folder."""
    log = folder.path.resolve() / files.LOG
    for planned in plan.tasks:
        for task in _with_refinements(plan, planned, rows):
            points = [point for point in task.points if point.id not in rows]
            for outcome in supervisor.supervise(pool, replace(task, points=points, log=str(log))):
                folder.append([outcome.row], outcome.samples)
                rows[outcome.row["point"]] = outcome.row
                show(outcome.row)
    if log.exists() and not log.stat().st_size:
        log.unlink()


def _with_refinements(plan: Plan, task: Task, rows: dict[str, Row]) -> Iterator[Task]:
    """The task, then rounds of sizes that narrow its crossovers, chosen from its rows so far."""
    yield task
    points = list(task.points)
    if not any(point.n and point.backend == "cuda" for point in points):
        return
    from runner.analysis.crossover import next_sizes
    from runner.results.saved import from_rows

    for _ in range(task.job.refine):
        sizes = next_sizes(from_rows([rows[point.id] for point in points]))
        if not sizes:
            return
        extra = plan.with_sizes(task, sizes)
        yield extra
        points += extra.points
