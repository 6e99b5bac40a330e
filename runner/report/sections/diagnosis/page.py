"""A diagnosis as a document."""

from collections.abc import Iterator

import pandas as pd

from runner.analysis.detectors import caveats
from runner.analysis.diagnosis import node_table, slow_parts
from runner.analysis.diagnosis.result import Diagnosis, Matrix
from runner.analysis.findings.summary import Level, Summary
from runner.analysis.health import failures
from runner.model.columns import FAILED
from runner.report.charts import heat_maps
from runner.report.html import heading
from runner.report.html.document import Document
from runner.report.plotting import layout
from runner.report.plotting.style import Drawing
from runner.report.sections.diagnosis import fault_tables, node_chart
from runner.results.saved import Saved

_MOST_MAPS = 12


def diagnosis(result: Diagnosis, saved: Saved) -> tuple[Document, Iterator[Drawing]]:
    table = node_table.located(saved)
    causes = [cause for cause in failures.causes(table) if cause.status in FAILED]
    summary = Summary(
        f"No finding among {result.compared:,} pairs, links, nodes and per-rank points. "
        "That compares like with like: `check` says whether the rates are right."
    )
    slow_parts.add(summary, result)
    failures.add(summary, causes)
    maps = heat_maps.without_twins(slow_parts.worst_first(result))
    if len(maps) > _MOST_MAPS:
        line = f"{_MOST_MAPS} of {len(maps)} are drawn, those with findings first."
        summary.add("Heat maps", Level.DETAIL, [line])
    page = Document(
        f"Diagnosis of {heading.title(table)}",
        summary,
        facts=[heading.counts(saved, table)],
        caveats=caveats(table),
        setting=heading.setting(table),
        faults=fault_tables.of_nodes(table, result)
        + fault_tables.of_causes("Failures by cause", causes),
        unmeasured=fault_tables.of_failed(table),
    )
    return page, _drawings(result, maps, table)


def _drawings(result: Diagnosis, maps: list[Matrix], table: pd.DataFrame) -> Iterator[Drawing]:
    for number, matrix in enumerate(maps[:_MOST_MAPS]):
        yield heat_maps.shares(matrix, slow_parts.FIGURE + (f"_{number}" if number else ""))
    if node_table.is_cluster(table):
        yield from map(layout.drawing, node_chart.sheets(node_table.of(table, result), table))
