"""Redraw figures, tables and report.html from saved results."""

from pathlib import Path

from runner.analysis.findings import caveats
from runner.cli import summary, terminal
from runner.cli.parser import Parser
from runner.engine import reporting
from runner.model.columns import exit_code
from runner.report import document, figures
from runner.report.figure_spec import FigureSpec
from runner.report.own_columns import own_columns
from runner.results import saved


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
    given = {key: value for key, value in options.items() if value is not None}
    results = saved.load(folders)
    extra = FigureSpec.parse(given, own_columns(results.table)) if given else None
    out = reporting.destination(results, out, "report")
    for note in caveats(results.table):
        terminal.print_line(note)
    summary.shown(results).write(out, figures.Options(extra))
    terminal.print_line()
    terminal.print_line(f"Report: {out / document.PAGE}")
    return exit_code(results.table["status"])
