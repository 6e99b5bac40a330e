"""The tables that say where to look: a cluster's nodes, and failures by cause."""

from collections.abc import Sequence

import pandas as pd

from runner.analysis.acceptance.result import Miss
from runner.analysis.diagnosis import node_table
from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.findings.summary import joined
from runner.analysis.health.failures import Cause
from runner.analysis.table import grouping
from runner.model.axes import SIZE_AXES
from runner.model.columns import FAILED
from runner.model.errors import brief
from runner.report.tables.table import Column, Table, axis_columns, numbers

_SHARES = {"alone": "alone", "median_pair": "median pair", "slowest_pair": "slowest pair"}
_COUNTS = {
    "misses": "missed limits",
    "slow_links": "slow links",
    "failures": "failures",
    "group": "group",
}


def of_nodes(table: pd.DataFrame, diagnosis: Diagnosis, misses: Sequence[Miss] = ()) -> list[Table]:
    if not node_table.is_cluster(table):
        return []
    found = node_table.of(table, diagnosis, misses)
    faults = dict.fromkeys(range((found["order"] < 3).sum()), "fault")
    columns = [
        Column("node", [brief(name) for name in found.index]),
        Column("state", [brief(state) for state in found["state"]], marks=faults),
        *(numbers(text, found[name], "{:.0%}".format) for name, text in _SHARES.items()),
        Column("with", [brief(name) for name in found["partner"].fillna("")]),
        *(
            numbers(text, found[name].where(found[name] > 0), "{:,.0f}".format)
            for name, text in _COUNTS.items()
        ),
    ]
    columns = [column for column in columns if any(column.cells)]
    note = "Worst first."
    if found[list(_SHARES)].notna().any(axis=None):
        note += " Rates are shares of what is usual here, in the test where the node does worst."
    if (found["state"] == "slow").any() and found["partner"].notna().any():
        note += " A pair with a slow node counts only for that node."
    if found["group"].notna().any():
        note += " The medians are not lowered by the slow way between groups."
    return [Table("Nodes", columns, key=note)]


def of_causes(title: str, causes: Sequence[Cause]) -> list[Table]:
    columns = [
        numbers("rows", [len(cause.rows) for cause in causes], "{:,}".format),
        Column("status", [cause.status for cause in causes]),
        Column("cause", [brief(cause.reason, 1000) for cause in causes]),
        Column("nodes (rows)", [joined(cause.nodes(), 8) for cause in causes]),
        Column("first", [cause.first for cause in causes]),
    ]
    return [Table(title, [column for column in columns if any(column.cells)])] if causes else []


def of_failed(table: pd.DataFrame) -> list[Table]:
    """Each failed row, with its reason in full and its log."""
    rows = table[table["status"].isin(FAILED)]
    if rows.empty:
        return []
    named = [axis for axis in grouping.distinguishing(table, grouping.of(table)) if axis != "run"]
    columns = [
        Column("point", list(grouping.labels(rows, ["operation", *named, *SIZE_AXES]))),
        *axis_columns(rows, ["status"]),
        Column("reason", [brief(reason, 1000) for reason in rows["reason"].fillna("")]),
        Column("run", list(grouping.labels(rows, ["run"])) if rows["run"].notna().any() else []),
    ]
    return [Table("Failed points", [c for c in columns if any(c.cells)])]
