"""Run experiments: compose, plan, measure, report."""

import shlex
import sys
from functools import partial

from runner.cli import terminal
from runner.cli.exits import guarded
from runner.config import flags, show
from runner.engine import run
from runner.engine.request import Finished, Request
from runner.harness import cluster
from runner.harness.pool import Pool
from runner.model.units import counted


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
        _conclude(finished, request.composition.jobs[0].report)
        code = max(code, finished.exit_code)
    return code


def _conclude(finished: Finished, report: bool) -> None:
    folder, stopped = finished.folder, finished.stopped
    if stopped:
        advice = f"to finish, add out={shlex.quote(str(folder))} resume=true"
        saved = counted(len(finished.rows), "row")
        print(f"\nstopped early with {saved} saved; {advice}", file=sys.stderr)
    if report and not isinstance(stopped, OSError):
        from runner.cli.summary import summarise  # pandas and matplotlib take a second

        summarise(folder)
    terminal.print_line()
    terminal.print_line(f"Results: {folder}")
    if stopped:
        raise stopped
