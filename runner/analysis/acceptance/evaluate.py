"""Hold saved results to their limits, and gather what may explain a miss.

Repeats are not pooled, so one bad pass of a soak fails.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pandas as pd

from runner.analysis.acceptance import hardware, network
from runner.analysis.acceptance.contract import contract_of
from runner.analysis.acceptance.findings import FailedRow, Miss, NoCollective
from runner.analysis.acceptance.limits import Rules, limits_of, without_rules
from runner.analysis.acceptance.links import links_of
from runner.analysis.acceptance.ranges import ranges_of, rates_of_a_ring, slow_small_sizes
from runner.analysis.acceptance.references import references_of
from runner.analysis.acceptance.result import CheckResult
from runner.analysis.acceptance.unreferenced import without_a_reference
from runner.analysis.findings.finding import Level
from runner.analysis.health import completeness, soak, telemetry
from runner.analysis.history.result import History
from runner.analysis.table import grouping, nodes, pairs
from runner.analysis.table.selection import rows_where
from runner.model import families
from runner.model.axes import ENDS, LOCATION, PROVENANCE, SIZE_AXES
from runner.model.columns import FAILED
from runner.model.measures import MEASURES
from runner.results.saved import NODES, to_rows


def evaluate(history: History, rules: Rules) -> CheckResult:
    """Only the present rows are held to limits. A folder that has rules is held to those alone."""
    results = history.present
    saved = results.saved
    rules = {folder: listed for folder, listed in rules.items() if folder in {"", *saved.files}}
    table = pairs.after_retests(results.rows)
    machines = results.machines
    unruled = without_rules(table, rules)
    references = references_of(network.with_setups(unruled, saved), machines)
    ranges = ranges_of(table, references)
    limits, unmatched = limits_of(table, rules, ranges, saved.remnants)
    checked = {row for rows in limits["covers"] for row in rows}
    misses = [
        history.dated(miss, miss.operation, miss.rank_count) for miss in _misses(table, limits)
    ]
    findings = [
        *hardware.faults(history, machines, rules),
        *sorted(misses, key=lambda miss: miss.share),
        *_failed_rows(table, checked),
        *(_without_a_collective(table) if saved.any_job_sets("verdict") else ()),
        *unmatched,
        *completeness.unfinished_runs(saved),
        *telemetry.detect(results),
        *(finding for finding in soak.detect(results) if finding.level is Level.WARNING),
        *rates_of_a_ring(table, ranges),
        *slow_small_sizes(table, ranges),
        *without_a_reference(unruled, checked, references),
    ]
    return CheckResult(
        checked_rows=len(checked),
        contract=contract_of(table, limits, rules, unmatched),
        links=links_of(table, limits),
        findings=sorted(findings, key=lambda found: found.level),
    )


def _misses(table: pd.DataFrame, limits: pd.DataFrame) -> Iterator[Miss]:
    missed = limits[limits["missed"]]
    if missed.empty:
        return
    rows = table.loc[missed["row"]]
    places = to_rows(rows[[NODES, "point", "operation", "ranks", *ENDS]])
    for line, name, place in zip(to_rows(missed), _names(rows, table), places, strict=True):
        yield Miss(
            nodes=nodes.split(place[NODES]),
            ranks=tuple(int(place[end]) for end in ENDS if str(place[end]).isdecimal()),
            what=name,
            column=line["column"],
            title=MEASURES[line["column"]].title,
            measured=line["value"],
            bound=line["bound"],
            expected=line["limit"],
            unit=MEASURES[line["column"]].unit,
            source=line["source"],
            sizes=line["sizes"],
            advice=line["advice"],
            is_of_a_rule=line["is_a_rule"],
            point=place["point"],
            operation=place["operation"],
            rank_count=place["ranks"],
        )


def _failed_rows(table: pd.DataFrame, checked: Collection[Any]) -> Iterator[FailedRow]:
    """An unsupported row has failed too, if the same row was held to a limit on other nodes."""
    if (table["status"] == "ok").all():
        return
    like = grouping.axes_but(table, [*LOCATION, *PROVENANCE, "alone", "numa_node"])
    has_a_limit = pd.Series(table.index.isin(checked), table.index)
    elsewhere = has_a_limit.groupby(grouping.codes(table, [*like, *SIZE_AXES])).transform("any")
    rows = rows_where(
        table, table["status"].isin(FAILED) | ((table["status"] == "unsupported") & elsewhere)
    )
    records = to_rows(rows[[NODES, "status", "reason", "point", "started_at"]])
    for name, row in zip(_names(rows, table), records, strict=True):
        yield FailedRow(
            ran_on=nodes.split(row[NODES]),
            nodes=nodes.pointed_at(row[NODES], row["reason"]),
            what=name,
            status=row["status"],
            reason=row["reason"],
            point=row["point"],
            since=row["started_at"],
        )


def _without_a_collective(table: pd.DataFrame) -> Iterator[NoCollective]:
    """Good copies do not make a pass where every collective on the GPUs was unsupported."""
    between_gpus = (table["placement"] == "dedicated") & (table["ranks"].fillna(0) > 1)
    rows = table[between_gpus & (table["operation_family"] == families.COLLECTIVES)]
    if len(rows) and (rows["status"] == "unsupported").all():
        for row in to_rows(rows.drop_duplicates(NODES)):
            yield NoCollective(nodes=nodes.split(row[NODES]), reason=row["reason"])


def _names(rows: pd.DataFrame, table: pd.DataFrame) -> Sequence[str]:
    """Name each of `rows` so that it differs from the table's other rows on the same nodes."""
    if rows.empty:
        return []
    always = ["operation", "strategy", "transfer", *ENDS]
    named = grouping.distinguishing(
        table, grouping.axes_but(table, ["alone"]), given=[*always, "host_names"]
    )
    others = [axis for axis in named if axis != "ranks"]
    ranks_matter = rows["src"].isna() & (rows["operation_family"] != families.OFFLOAD)
    rows = rows.assign(ranks=rows["ranks"].where(ranks_matter))
    return list(grouping.labels(rows, [*always, "ranks", *others, *SIZE_AXES]))
