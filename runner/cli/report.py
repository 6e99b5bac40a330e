"""Redraw figures, tables and report.html from saved results."""

from pathlib import Path

from runner.cli import figure_options, summary, terminal
from runner.cli.parser import Parser
from runner.commands.report import report
from runner.model.columns import TRACED, exit_code
from runner.report.charts.user_columns import own_columns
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
    figure_options.add_to(parser)
    given = vars(parser.parse(arguments))
    results = saved.load(given.pop("folders"))
    out = given.pop("out")
    options = figure_options.options_from(given, own_columns(results.table))
    written = report(results, out, options, summary.show)
    terminal.print_line()
    terminal.print_line(f"Report: {written.page}")
    return exit_code(results.table["status"], traced=TRACED in set(results.table["source"]))
