"""Redraw figures, tables and report.html from saved results."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from runner.analysis.findings import caveats, find, unmeasured
from runner.cli import terminal
from runner.cli.parser import Parser
from runner.errors import UsageError
from runner.report import document, tables
from runner.report.declared import Declared
from runner.results import folder as files
from runner.results import saved
from runner.results.columns import exit_code

_MOST_REASONS = 20


def main(arguments: list[str]) -> int:
    parser = Parser("report", __doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="a result folder, or a folder of them"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="default: the result folder, or a new one for several",
    )
    figure = parser.add_argument_group("one more figure")
    figure.add_argument("--x", metavar="COLUMN", help="default: the size")
    figure.add_argument("--y", metavar="COLUMN", help="default: time_s")
    figure.add_argument("--series", metavar="COLUMN,...")
    figure.add_argument("--facets", metavar="COLUMN,...")
    figure.add_argument("--filter", action="append", metavar="COLUMN=VALUE,...")
    figure.add_argument("--baseline", metavar="COLUMN=VALUE", help="draw speed-ups over these rows")
    figure.add_argument("--size", metavar="WIDTHxHEIGHT", help="in inches")
    figure.add_argument("--title")
    figure.add_argument("--name", help="of its files (default: custom)")
    options = vars(parser.parse(arguments))
    folders, out = options.pop("folders"), options.pop("out")
    wished = {key: value for key, value in options.items() if value is not None}
    return summarise(
        folders, out, [Declared.parse({"name": "custom"} | wished)] if wished else [], announce=True
    )


def summarise(
    folders: Sequence[Path],
    out: Path | None,
    extra: Sequence[Declared] = (),
    quiet: bool = False,
    announce: bool = False,
) -> int:
    """Print the tables and findings, write the report, and return the exit code for its rows."""
    results = saved.load(folders)
    out = destination(results, out, "report")
    findings = find(results)
    listed = tables.of_results(results.table, findings.fastest)
    if not quiet:
        for note in caveats(results.table) if announce else ():
            terminal.say(note)
        terminal.show_tables(listed)
        reasons = [
            f"{status}: {points}: {why}" for status, points, why in unmeasured(results.table)
        ]
        if len(reasons) > _MOST_REASONS:
            reasons[_MOST_REASONS:] = [
                f"... and {len(reasons) - _MOST_REASONS:,} more in the report"
            ]
        terminal.show_sections(findings.sections | {"Not measured": reasons})
    for problem in document.write_report(results, findings, listed, out, extra):
        print(f"warning: {problem}", file=sys.stderr)
    if announce:
        terminal.say()
        terminal.say(f"Report: {out / document.PAGE}")
    return exit_code(results.table["status"])


def destination(results: saved.Saved, out: Path | None, name: str) -> Path:
    """Where output about `results` goes: `out`, else their one folder, else a new one."""
    if out is None:
        (first, *others) = results.files.values()
        out = (
            files.new_path(name) if others or not os.access(first.parent, os.W_OK) else first.parent
        )
    own = {file.parent.resolve() for file in results.files.values()}
    if os.path.exists(out / files.RESULTS) and out.resolve() not in own:
        raise UsageError(f"{out} holds another run's results and report. Name another --out")
    files.writable(out)
    return out
