"""Redraw figures, tables and report.html from saved results."""

from pathlib import Path

from runner.cli import expect_option, figure_options, summary, terminal
from runner.cli.parser import Parser
from runner.commands import inputs
from runner.commands.report import report
from runner.model.columns import TRACED, exit_code
from runner.report.charts.user_columns import own_columns


def main(arguments: list[str]) -> int:
    parser = Parser("report", __doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="a result folder, or a folder of them"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="where to write (default: the result folder, or a new folder if there are several)",
    )
    expect_option.add_to(parser)
    figure_options.add_to(parser)
    given = vars(parser.parse(arguments))
    folders, out = given.pop("folders"), given.pop("out")
    rules = expect_option.rules_in(given.pop("expect"))
    if figure_options.asks_for_a_figure(given):
        results = inputs.opened(folders)
    else:
        results = inputs.opened_over_time(folders, for_figures=True)
    options = figure_options.options_from(given, own_columns(results.table))
    written = report(results, out, options, summary.show, rules)
    terminal.print_line()
    for figure in written.asked_figures:
        terminal.print_line(f"Figure: {figure} (also .svg and .pdf)")
    for table in written.own_tables:
        terminal.print_line(f"Table: {table} (also .md)")
    terminal.print_line(f"Report: {written.page}")
    verdict, rows = written.overview.verdict, written.overview.state.rows
    if verdict and rules:
        return 0 if verdict.passed else 1
    if rows["job_hang"].notna().any():
        return 1
    return exit_code(rows["status"], traced=TRACED in set(rows["source"]))
