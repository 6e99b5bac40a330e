"""What the tests of findings, pages and tables share."""

from runner.analysis.overview import overview_of
from runner.commands import check
from runner.report import results_page
from runner.report.html import document
from runner.results import saved
from tests.helpers.support import save

NASTY = r"<img src=x onerror=document.title=1>$\frac{$_|*&%\input{x}"


def overview(folder):
    results = saved.load([folder])
    return overview_of(results, check.rules_if_judged(results))


def lines_by_heading(summary):
    return {section.heading: section.lines for section in summary.sections}


def page_of(folder, rows, **facts):
    return results_page.document(overview(save(folder, rows, **facts)))


def without_figures(folder, rows, **facts):
    """A report's page and tables. Drawing would take most of a test's time."""
    document.write(page_of(folder, rows, **facts), [], folder)
    return folder


def cells(table):
    return [dict(zip([c.heading for c in table.columns], row, strict=True)) for row in table.rows()]
