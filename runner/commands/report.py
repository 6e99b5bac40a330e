"""The `report` command, with which every run, import and prediction also ends."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from runner.analysis.overview import Overview, overview_of
from runner.commands import check, inputs
from runner.model.errors import InputWarning
from runner.report import results_page
from runner.report.charts.figures import Drawer, FigureOptions
from runner.report.html import document
from runner.report.html.document import Document
from runner.report.plotting import scheme
from runner.results.saved import Saved


@dataclass(frozen=True)
class Report:
    overview: Overview
    page: Path
    asked_figures: list[Path]  # the PNG file of the figure that was asked for, or of each part
    own_tables: list[Path]  # the LaTeX file of each table that was asked for or declared


def report(
    results: Saved,
    out: Path | None = None,
    options: FigureOptions | None = None,
    show: Callable[[Document], None] | None = None,
    expect: check.Expect = None,
) -> Report:
    """Write report.html with its figures and tables.

    `show` gets the page last, after any `InputWarning` about a figure that could not be drawn. It
    gets the page even if writing fails, so that a full disk does not hide the results.
    """
    out = inputs.destination(results, out, "report")
    if expect is not None:
        results = results.only_measured("--expect")
    options = options or FigureOptions()
    if options.names != results.typed_names:
        results = replace(results, typed_names=options.names)
    overview = overview_of(results, check.rules_if_judged(results, expect))
    shared = scheme.Scheme.of(results)
    with scheme.in_force(shared):
        page = results_page.document(overview)
    drawer = Drawer(options)
    try:
        with scheme.in_force(shared):
            page.own_tables = results_page.own_tables(results, options)
            drawings = results_page.drawings(overview, drawer, results)
            document.write(page, drawings, out, asked=drawer.has_own_figures(results))
        shared.warn_of_unused_names()
        if overview.verdict:
            check.write_verdict(overview.verdict, results, out)
        for problem in drawer.problems:
            warnings.warn(problem, InputWarning, stacklevel=1)
    finally:
        if show:
            show(page)
    asked_figures = [out / document.FIGURES / f"{name}.png" for name in drawer.asked_names]
    own_tables = [out / document.TABLES / f"{name}.tex" for name in page.own_tables]
    return Report(overview, out / document.PAGE, asked_figures, own_tables)
