"""Run experiments: compose, plan, measure, report."""

import shlex
import sys

from runner.cli import terminal
from runner.cli.audience import Printing
from runner.cli.nodes import on_every_node
from runner.commands.run import Listener, run
from runner.config import flags, secret_input, show
from runner.engine.measure.request import Finished, Request
from runner.harness.supervisor.pool import Pool
from runner.model.units import counted


def main(arguments: list[str]) -> int:
    with secret_input.moved_to_the_environment(arguments) as others:
        return on_every_node(_command, others)


def _command(arguments: list[str], pool: Pool) -> int:
    options = flags.parse(arguments)
    names_a_plug_in = any(override.startswith("hydra/") for override in options.overrides)
    if not (options.cfg or options.info or names_a_plug_in):  # a launcher's jobs have other pools
        pool.warm()
    request = Request.of(options.overrides, options.folders, options.config_name)
    if options.cfg:
        text = show.config(request.composition, options.cfg, options.package, options.resolve)
        print(text, end="")
        return 0
    if options.info:
        show.print_info(request.composition, options.info)
        return 0
    return max(code for _, code in run(request, pool, Terminal(pool)))


class Terminal(terminal.Progress, Printing, Listener):
    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool

    def finished(self, finished: Finished) -> None:
        if finished.host:
            place = f"{finished.host}, the node of rank 0: {finished.folder.resolve()}"
            self._pool.farewell = f"The results are on {place}"
        advice = f"add out={shlex.quote(str(finished.folder))} resume=true"
        if finished.stopped:
            saved = counted(finished.statuses.total(), "row")
            print(f"\nstopped early with {saved} saved; to finish, {advice}", file=sys.stderr)
        if finished.lost:
            names = ", ".join(finished.lost)
            print(f"\nlost node {names}; to go on with or without it, {advice}", file=sys.stderr)

    def concluded(self, finished: Finished) -> None:
        terminal.print_line()
        if self._pool.farewell:
            terminal.print_line(self._pool.farewell)
        self.print_paths(finished.folder)
