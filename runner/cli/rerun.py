"""Repeat a saved run with the presets and the code that its folder holds, and compare the two.

This runs the folder's Python files, so read those of a stranger first: --dry-run lists them.
The exit code is that of the new run, whatever the comparison finds.
"""

from contextlib import suppress
from pathlib import Path

from runner.cli import summary, terminal
from runner.cli.nodes import on_every_node
from runner.cli.parser import Parser
from runner.cli.run import Terminal
from runner.commands import rerun
from runner.config import flags, secret_input, show
from runner.engine import trust
from runner.engine.rerun import command as commands
from runner.harness.protocol.trust import Trusted
from runner.harness.supervisor.pool import Pool
from runner.model.errors import UsageError
from runner.model.paths import with_home
from runner.report.html.document import Document

_DRY_RUN = "--dry-run"


def main(arguments: list[str]) -> int:
    if {"-h", "--help"} & set(arguments):
        parser = Parser("rerun", __doc__)
        parser.add_argument("folder", metavar="DIR", help="the result folder of a run")
        parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for a run")
        parser.add_argument(_DRY_RUN, action="store_true", help="only say which code would run")
        parser.parse(["--help"])
    with secret_input.moved_to_the_environment(arguments) as others:
        return on_every_node(_command, others, trusted=_trusted)


def _command(arguments: list[str], pool: Pool) -> int:
    folder, others = _folder_and_others(arguments)
    options = flags.parse(others)
    if options.info:
        raise UsageError("--info is not for a rerun; --cfg job prints its config")
    with commands.of_folder(folder, others) as command:
        if options.cfg and _DRY_RUN not in arguments:
            composition = rerun.request_for(command).composition
            print(show.config(composition, options.cfg, options.package, options.resolve), end="")
            return 0
        for remark in command.remarks:
            terminal.print_line(f"note: {remark}")
        for line in command.lines_on_code:
            terminal.print_line(line)
        if _DRY_RUN in arguments:
            return 0
        return max(code for _, code in rerun.rerun(command, pool, _Terminal(pool)))


def _folder_and_others(arguments: list[str]) -> tuple[Path, list[str]]:
    words = [argument for argument in arguments if argument != _DRY_RUN]
    if not words or words[0].startswith("-") or ("=" in words[0] and not Path(words[0]).is_dir()):
        raise UsageError("rerun takes a result folder first: rerun DIR [KEY=VALUE...]")
    return with_home(words[0]), words[1:]


def _trusted(arguments: list[str]) -> Trusted:
    """Under a launcher, each process reads the folder for itself. Rank 0 reports any fault."""
    with suppress(UsageError), commands.of_folder(*_folder_and_others(arguments)) as command:
        return trust.of_command_line(command.overrides, command.first_run)
    return trust.of_command_line(arguments)


class _Terminal(Terminal):
    def compared(self, page: Document, path: Path) -> None:
        summary.show(page)
        terminal.print_line()
        terminal.print_line(f"Comparison: {path}")
