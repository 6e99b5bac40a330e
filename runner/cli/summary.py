"""Print what a set of results comes to."""

from pathlib import Path

from runner.analysis.findings import unmeasured
from runner.cli import terminal
from runner.engine import reporting
from runner.results import saved

_MOST_REASONS = 20


def summarise(folder: Path) -> None:
    """The end of a run: print its tables and findings, and write its report."""
    shown(saved.load([folder])).write(folder)


def shown(results: saved.Saved) -> reporting.Summary:
    summary = reporting.Summary.of(results)
    terminal.show_tables(summary.tables)
    reasons = [f"{status}: {points}: {why}" for status, points, why in unmeasured(results.table)]
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"... and {len(reasons) - _MOST_REASONS:,} more in the report"]
    terminal.show_sections(summary.findings.sections | {"Not measured": reasons})
    return summary
