"""The report of a set of results: its page, and its figures."""

from collections.abc import Iterator

from runner.analysis.diagnosis.findings import HEAT_MAP
from runner.analysis.findings.finding import of_type
from runner.analysis.health.failures import Failures, Unsupported
from runner.analysis.overview import Overview
from runner.analysis.performance.rankings import places_by_row, rankings_of
from runner.analysis.performance.winners import Fastest
from runner.analysis.prediction import beside
from runner.analysis.prediction.findings import FIGURE
from runner.analysis.table import row_kinds
from runner.analysis.table.caveats import caveats
from runner.report.charts import automatic, heat_maps
from runner.report.charts.figures import Drawer, FigureOptions
from runner.report.html import explorer, heading
from runner.report.html.document import Document
from runner.report.plotting.sheet import Sheet
from runner.report.plotting.style import Drawing
from runner.report.sections import (
    contract,
    health,
    history,
    links,
    paper_tables,
    performance,
    prediction,
    step_timeline,
    topology_prediction,
    training,
)
from runner.report.sections.diagnosis import fault_tables, node_chart
from runner.report.tables.grids import grids
from runner.report.tables.pivots import pivots_of
from runner.report.tables.results import tables_of
from runner.report.tables.table import Table
from runner.results.saved import Saved

_MOST_MEMBER_ROWS = 1000  # of more points, the page lists the medians over nodes and pairs


def document(overview: Overview) -> Document:
    results, findings = overview.results, overview.summary.findings
    table, predictions = results.rows, results.saved.predictions
    causes = of_type(findings, Failures)
    faults = fault_tables.tables_of_causes("Failures by cause", causes, overview.state.rows)
    if overview.nodes is not None:
        faults.insert(0, fault_tables.table_of_nodes(overview.nodes))
    leading = [*training.tables(findings), *prediction.tables_of_totals(predictions)]
    leading += topology_prediction.tables_beside_measured(results)
    on_the_page, in_the_files = _tables_of_results(overview)
    others = [
        *tables_of(results.replayed, {}, results.saved.names),
        *prediction.tables(predictions, results.saved.names),
        *topology_prediction.tables(results.saved),
        *tables_of(results.tuner_trials, {}, results.saved.names),
    ]
    workloads, more_workloads = grids(results.typical, results.saved.names)
    facts = [heading.counts(results.saved)]
    if overview.verdict or overview.nodes is not None or overview.state.history.run_count > 1:
        facts.append(heading.dates(overview.state.history))
    return Document(
        title=heading.title(table),
        summary=overview.summary,
        facts=facts,
        caveats=caveats(table),
        setting=heading.setting(table),
        links=links.tables(overview.shown_verdict),
        contract=contract.tables(overview.verdict),
        faults=faults,
        history=history.tables(overview.state.history),
        leading=leading,
        curves=explorer.views(workloads),
        pivots=pivots_of(workloads) | _pivots_on_topologies(results.saved),
        more_workloads=more_workloads,
        tables=[*on_the_page, *others],
        table_files=[*leading, *in_the_files, *others],
        unmeasured=[
            *fault_tables.tables_of_failed_rows(table),
            *fault_tables.tables_of_causes(
                "Unsupported points", of_type(findings, Unsupported), table
            ),
        ],
        environments=results.saved.environments,
    )


def _tables_of_results(overview: Overview) -> tuple[list[Table], list[Table]]:
    """Return the tables for the page, and those for the files, which list every node and pair."""
    points, typical = overview.results.points, overview.results.typical
    names = overview.results.saved.names
    winners = of_type(overview.summary.findings, Fastest)
    rankings = [ranking for fastest in winners for ranking in fastest.rankings]
    if len(points) == len(typical):
        tables = tables_of(typical, places_by_row(rankings), names)
        return tables, tables
    of_every_member = tables_of(points, places_by_row(rankings_of(points)), names)
    if len(points) <= _MOST_MEMBER_ROWS:
        return of_every_member, of_every_member
    return tables_of(typical, places_by_row(rankings), names), of_every_member


def _pivots_on_topologies(saved: Saved) -> dict[str, Table]:
    found: dict[str, Table] = {}
    for rows, spec in topology_prediction.pivots(saved):
        name = f"{spec.name}_{len(found)}" if spec.name in found else str(spec.name)
        found[name] = paper_tables.table_of(rows, spec, name)
    return found


def own_tables(saved: Saved, options: FigureOptions) -> dict[str, Table]:
    """Return the table that was asked for, the declared ones, and a prediction's contest."""
    found = paper_tables.tables(beside.rows_to_show(saved), saved.figures, options)
    if contest := prediction.contest(saved):
        found.setdefault(FIGURE, paper_tables.table_of(*contest, FIGURE))
    return found


def drawings(overview: Overview, drawer: Drawer, saved: Saved) -> Iterator[Drawing]:
    """Yield the figure that was asked for, the declared ones, and then the automatic ones.

    The user's own figures have all the rows of `saved`, those of earlier runs too.
    """
    rows = beside.rows_to_show(saved)
    yield from drawer.asked_for(rows)
    yield from drawer.declared(rows, saved.figures)
    for sheet in automatic_sheets(overview):
        yield from drawer.drawings(sheet)


def automatic_sheets(overview: Overview) -> Iterator[Sheet]:
    results, findings = overview.results, overview.summary.findings
    measured = row_kinds.measured(results.rows)
    yield from automatic.sheets(measured[measured["trace"].isna()])
    yield from performance.sheets(results, findings)
    yield from health.sheets(findings)
    matrices = overview.diagnosis.matrices_worst_first()
    if matrices and (HEAT_MAP in overview.summary.figures() or matrices[0].failed):
        yield heat_maps.sheet_of_shares(matrices[0], HEAT_MAP)
    if overview.nodes is not None:
        yield from node_chart.sheets(overview.nodes, overview.state.rows)
    yield from history.sheets(overview.state.history, findings)
    yield from step_timeline.sheets(results.rows, findings)
    yield from training.sheets(results.rows, findings)
    yield from prediction.sheets(results.saved)
    yield from topology_prediction.sheets(results)
