"""Run experiments: compose, plan, measure, report."""

import shlex
import sys
from pathlib import Path

from runner.cli import terminal
from runner.cli.nodes import on_every_node
from runner.config import flags, secret_input, show
from runner.engine import run
from runner.engine.measure.request import Finished, Request
from runner.harness.supervisor.pool import Pool
from runner.model.units import counted


def main(arguments: list[str]) -> int:
    with secret_input.moved_to_the_environment(arguments) as others:
        return on_every_node(_command, others)


def _command(arguments: list[str], pool: Pool) -> int:
    options = flags.parse(arguments)
    if not (options.cfg or options.info):
        pool.warm()
    request = Request.of(options.overrides, options.folders, options.config_name)
    if options.cfg:
        print(
            show.config(request.composition, options.cfg, options.package, options.resolve), end=""
        )
        return 0
    if options.info:
        show.print_info(request.composition, options.info)
        return 0
    code = 0
    for finished in run.run(request, pool, terminal.Progress()):
        if finished.host:
            place = f"{finished.host}, the node of rank 0: {finished.folder.resolve()}"
            pool.farewell = f"The results are on {place}"
        code = max(code, _conclude(finished, pool, request))
    return code


def _conclude(finished: Finished, pool: Pool, request: Request) -> int:
    """Returns the exit code."""
    folder, stopped = finished.folder, finished.stopped
    advice = f"add out={shlex.quote(str(folder))} resume=true"
    if stopped:
        saved = counted(finished.statuses.total(), "row")
        print(f"\nstopped early with {saved} saved; to finish, {advice}", file=sys.stderr)
    if finished.lost:
        names = ", ".join(finished.lost)
        print(f"\nlost node {names}; to go on with or without it, {advice}", file=sys.stderr)
    failed = not isinstance(stopped, OSError) and _judge(folder, request)
    terminal.print_line()
    if pool.farewell:
        terminal.print_line(pool.farewell)
    terminal.print_line(f"Results: {folder}")
    if stopped:
        raise stopped
    return max(finished.exit_code, int(failed))


def _judge(folder: Path, request: Request) -> bool:
    """Print and write what the results come to. Returns whether a verdict was asked for and fails.

    The imports wait until here, since pandas and matplotlib take a second.
    """
    verdict = None
    if request.composition.jobs[0].report:
        from runner.cli.summary import summarise

        verdict = summarise(folder).verdict
    elif request.is_judged:
        from runner.commands.verdict import without_a_report

        verdict = without_a_report(folder)
        for line in verdict.lines() if verdict else ():
            terminal.print_line(line)
    return bool(verdict and verdict.failed)
