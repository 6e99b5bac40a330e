"""The page of the `diagnose` command."""

from collections.abc import Iterator
from dataclasses import replace

from runner.analysis.diagnosis.findings import HEAT_MAP
from runner.analysis.diagnosis.node_table import node_table
from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.findings.summary import Summary
from runner.analysis.table import nodes
from runner.analysis.table.caveats import caveats
from runner.report.charts import heat_maps
from runner.report.html import heading
from runner.report.html.document import Document
from runner.report.plotting import layout
from runner.report.plotting.style import Drawing
from runner.report.sections.diagnosis import fault_tables, node_chart
from runner.results.saved import Saved

_MOST_MAPS = 12


def document(diagnosis: Diagnosis, saved: Saved) -> Document:
    table = saved.located
    all_clear = (
        f"No finding among {diagnosis.compared:,} pairs, links, nodes and per-rank points. "
        "That compares like with like: `check` says whether the rates are right."
    )
    faults = fault_tables.tables_of_causes("Failures by cause", diagnosis.failures, table)
    if nodes.is_cluster(table):
        faults.insert(0, fault_tables.table_of_nodes(node_table(table, diagnosis)))
    return Document(
        title=f"Diagnosis of {heading.title(table)}",
        summary=Summary(diagnosis.findings(), all_clear),
        facts=[heading.counts(saved)],
        caveats=caveats(table),
        setting=heading.setting(table),
        faults=faults,
        unmeasured=fault_tables.tables_of_failed_rows(table),
    )


def drawings(diagnosis: Diagnosis, saved: Saved) -> Iterator[Drawing]:
    matrices = diagnosis.matrices_worst_first()
    for number, matrix in enumerate(matrices[:_MOST_MAPS]):
        sheet = heat_maps.sheet_of_shares(matrix, f"{HEAT_MAP}_{number}" if number else HEAT_MAP)
        if number == 0 and len(matrices) > _MOST_MAPS:
            left_out = f"{_MOST_MAPS} of {len(matrices)} maps are drawn, those with findings first"
            sheet = replace(sheet, left_out=left_out)
        yield layout.drawing(sheet)
    table = saved.located
    if nodes.is_cluster(table):
        yield from map(layout.drawing, node_chart.sheets(node_table(table, diagnosis), table))
