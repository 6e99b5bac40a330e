"""A set of results as a document."""

from collections.abc import Iterator, Sequence

import pandas as pd

from runner.analysis.acceptance.result import Miss
from runner.analysis.detectors import Findings, caveats
from runner.analysis.diagnosis import node_table, slow_parts
from runner.analysis.performance import curve_findings, winners
from runner.analysis.table import grouping
from runner.model.columns import FAILED
from runner.model.figure.spec import FigureSpec
from runner.report.charts import chart, heat_maps
from runner.report.charts.figures import Options, of_report
from runner.report.html import explorer, heading
from runner.report.html.document import Document
from runner.report.plotting.style import Drawing
from runner.report.sections import health, prediction, training
from runner.report.sections.diagnosis import fault_tables, node_chart
from runner.report.tables import pivots
from runner.report.tables import table as tables
from runner.report.tables.grids import grids
from runner.results.saved import Saved

_MOST_MEMBER_ROWS = 1000  # of more points, the page lists the medians over nodes and pairs
_MOST_FALLS = 6  # in their figure


def document(saved: Saved, findings: Findings, misses: Sequence[Miss] = ()) -> Document:
    table = node_table.located(saved)
    failed = [cause for cause in findings.causes if cause.status in FAILED]
    refused = [cause for cause in findings.causes if cause.status not in FAILED]
    listed = every = tables.of_results(findings.typical, winners.by_row(findings.rankings))
    if len(points := findings.points) > len(findings.typical):
        every = tables.of_results(points, winners.by_row(winners.of(points)))
        listed = every if len(points) <= _MOST_MEMBER_ROWS else listed
    leading = [training.table(cost) for cost in findings.costs]
    leading += prediction.of_jobs(table)
    others = [*tables.of_results(findings.replayed, {}), *prediction.tables(table)]
    jobs, more_jobs = grids(findings.typical)
    return Document(
        heading.title(table),
        findings.summary,
        facts=[heading.counts(saved, table)],
        caveats=caveats(table),
        setting=heading.setting(table),
        faults=fault_tables.of_nodes(table, findings.diagnosis, misses)
        + fault_tables.of_causes("Failures by cause", failed),
        leading=leading,
        curves=explorer.views(jobs),
        pivots=pivots.of_grids(jobs),
        more_jobs=more_jobs,
        tables=listed + others,
        table_files=leading + every + others,
        unmeasured=fault_tables.of_failed(table)
        + fault_tables.of_causes("Unsupported points", refused),
        environments=saved.environments,
    )


def drawings(
    saved: Saved, findings: Findings, options: Options | None, problems: list[str]
) -> Iterator[Drawing]:
    """The report's figures, and those that show its findings."""
    options = options or Options()
    yield from of_report(saved, findings.per_rank, options, problems)
    if node_table.is_cluster(table := node_table.located(saved)):
        for sheet in node_chart.sheets(node_table.of(table, findings.diagnosis), table):
            yield from options.drawings(sheet, problems)
    if slow_parts.FIGURE in findings.summary.figures():
        for matrix in slow_parts.worst_first(findings.diagnosis)[:1]:
            sheet = heat_maps.sheet_of_shares(matrix, slow_parts.FIGURE)
            yield from options.drawings(sheet, problems)
    if costs := training.sheet(findings.costs, saved.table):
        yield from options.drawings(costs, problems)
    for sheet in prediction.sheets(saved.table, saved.basis):
        yield from options.drawings(sheet, problems)
    if findings.soak:
        yield from options.drawings(health.sheet(findings.soak), problems)
    if falling := findings.falling[:_MOST_FALLS]:
        rows = pd.concat(findings.typical.loc[curve.rows] for curve in falling)
        spec = FigureSpec(y=grouping.rate_column(rows), facets=("operation",))
        yield from options.drawings(chart.sheet(rows, spec, curve_findings.FIGURE), problems)
