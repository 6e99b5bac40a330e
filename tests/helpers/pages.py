"""What the tests of pages and tables share."""

from runner.commands.report import Report
from runner.report.html import document
from runner.results import saved
from tests.helpers.support import save

NASTY = r"<img src=x onerror=document.title=1>$\frac{$_|*&%\input{x}"


def page_of(folder, rows, **facts):
    return Report.of(saved.load([save(folder, rows, **facts)])).page


def without_figures(folder, rows, **facts):
    """A report's page and tables. Drawing would take most of a test's time."""
    document.write(page_of(folder, rows, **facts), [], folder)
    return folder


def cells(table):
    return [dict(zip([c.heading for c in table.columns], row, strict=True)) for row in table.rows()]
