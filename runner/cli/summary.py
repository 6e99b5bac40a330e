"""Print what a set of results comes to: its tables if they are short, then one screen's summary."""

import shutil
import sys
import textwrap
from collections.abc import Sequence

from runner.analysis.findings.finding import MOST_LEADING
from runner.analysis.findings.summary import Section
from runner.analysis.performance import nccl_tuner_file, nccl_tuning
from runner.cli.tables import lines_of
from runner.cli.terminal import is_watched, print_line
from runner.model.errors import brief
from runner.model.measures import MEASURES
from runner.report.html.document import Document
from runner.report.tables.table import Table

_MOST_TABLE_LINES = 60  # of all tables together, each with five around its rows
_LEAST_WIDTH = 120  # pivots that are wider than this and than the terminal are left to the page
_OTHER_LINES = 5  # of the screen: two paths, a blank line, and the shell's prompt
_LABEL = 10  # characters before a finding


def show(page: Document) -> None:
    for line in lines_of(_tables_that_fit(page)):
        print_line(line)
    for section in _sections_on_tuning(page):  # whole and unwrapped, for copying
        for line in ("", section.heading, *section.lines):
            print_line(line)
    print_line()
    for line in _fitted(page) if is_watched() else _lines(page, MOST_LEADING, None):
        print_line(line)


def _tables_that_fit(page: Document) -> list[Table]:
    """Return the user's tables if they fit, or all results, or all or some of the pivots."""
    room = max(shutil.get_terminal_size().columns, _LEAST_WIDTH)
    if page.leading:
        choices = [page.leading]
    else:
        pivots = list(page.pivots.values())
        of_time = [table for table in pivots if table.measure and table.measure.is_time]
        shares = [table for table in pivots if table.measure is MEASURES["bound_share"]]
        in_turn = pivots, [*of_time, *shares], shares or of_time
        choices = [page.tables, *(some for some in in_turn if _width(some) <= room)]
    if own := [table for table in page.own_tables.values() if _width([table]) <= room]:
        choices.insert(0, own)
    for tables in choices:
        if sum(len(table) + 5 for table in tables) <= _MOST_TABLE_LINES:
            return tables
    return []


def _sections_on_tuning(page: Document) -> list[Section]:
    headings = (nccl_tuning.HEADING, nccl_tuner_file.HEADING)
    return [section for section in page.summary.sections if section.heading in headings]


def _width(tables: Sequence[Table]) -> int:
    widths = ([max(map(len, (c.heading, *c.cells))) + 2 for c in t.columns] for t in tables)
    return max(map(sum, widths), default=0)


def _fitted(page: Document) -> list[str]:
    """Return the summary with as many findings as the terminal has room for, and at least one."""
    width, height = shutil.get_terminal_size()
    for most in range(MOST_LEADING, 0, -1):
        if len(lines := _lines(page, most, max(width, 4 * _LABEL))) <= height - _OTHER_LINES:
            break
    return lines


def _lines(page: Document, most: int, width: int | None) -> list[str]:
    advice = [line for section in _sections_on_tuning(page) for line in section.lines]
    findings = [finding for finding in page.summary.leading(most) if finding[1] not in advice]
    opening = (page.title, *page.facts, *page.caveats, page.summary.headline)
    lines = _wrapped([("", text) for text in opening], width)
    if page.links:
        lines += [*lines_of(page.links), ""]
    texts = [(f"  {level.name.lower()}".ljust(_LABEL), text) for level, text in findings]
    if page.summary.has_more(most):
        texts.append((" " * _LABEL, "The page has more findings."))
    return [*lines, *_wrapped(texts, width)]


def _wrapped(texts: list[tuple[str, str]], width: int | None) -> list[str]:
    """Each text comes with the label that stands in front of it."""
    lines = []
    for label, text in texts:
        lines += textwrap.wrap(
            brief(text, 1000),
            width or sys.maxsize,
            initial_indent=label,
            subsequent_indent=" " * len(label),
            break_on_hyphens=False,
        )
    return lines
