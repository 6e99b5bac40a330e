"""Hold saved results to limits: the user's rules, or else references."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.acceptance import references
from runner.analysis.acceptance.result import Checked, Miss
from runner.analysis.health import soak, telemetry
from runner.analysis.table import grouping, machines, pairs, selection
from runner.model import differences
from runner.model.axes import PROVENANCE, SIZE_AXES
from runner.model.columns import FAILED
from runner.model.errors import brief
from runner.model.expectation import Expectation
from runner.model.topology import CAVEATS
from runner.model.units import counted
from runner.results.saved import Saved, to_rows

Rules = Mapping[str, Sequence[Expectation]]  # by a folder's label

_LIMIT = ["row", "column", "bound", "limit", "source"]
_OF_THE_PLACE = ("host_names", "group_index", "alone", "numa_node", *PROVENANCE)
_FROM_THE_DRIVER = ("temperature_c", "link_errors")  # every row that ran on a GPU should have them


def check(saved: Saved, rules: Rules) -> Checked:
    """A folder that has rules is held to those alone."""
    known, result = machines.of(saved), Checked(unfinished=saved.unfinished())
    table = pairs.after_retests(_located(saved, known))
    ruled = table["origin"].isin([label for label, own in rules.items() if own])
    limits = _limits(table, rules, known, result)
    result.checked = limits["row"].nunique()
    result.misses = sorted(_misses(table, limits), key=lambda miss: miss.share)
    result.failed = list(_failures(table, limits))
    unruled = grouping.measured(table[~ruled])
    result.no_reference, result.covered = _coverage(unruled, limits["row"])
    for label, nodes in known.items():
        for node, what, amount, usual in differences.shortfalls(list(nodes.values())):
            miss = Miss(node, "its hardware", what, amount, "min", usual, "what most nodes have")
            result.misses[:0] = [] if rules.get(label) else [miss]
    result.differences = telemetry.node_differences(known)
    result.warnings += [*telemetry.telemetry(saved.table), *pairs.retest_notes(saved.table)]
    if soaked := soak.of(saved):
        result.warnings += [*soaked.drift_lines(), *soaked.dip_lines()]
    return result


def missed(saved: Saved, rules: Rules, known: machines.Machines) -> pd.DataFrame:
    """The rows that miss a limit."""
    table = _located(saved, known)
    limits = _with_values(table, _limits(table, rules, known, Checked()))
    return table[table.index.isin(limits["row"][limits["missed"]])]


def _located(saved: Saved, known: machines.Machines) -> pd.DataFrame:
    """With each row's folder as `origin`, and as `nodes` its hosts or else its folder's one."""
    origins = saved.origins()
    hosts = {label: next(iter(nodes)) for label, nodes in known.items() if nodes}
    nodes = saved.table["host_names"].fillna(origins.map(hosts).astype("str"))
    return saved.table.assign(origin=origins, nodes=nodes)


def _limits(
    table: pd.DataFrame, rules: Rules, known: machines.Machines, result: Checked
) -> pd.DataFrame:
    """A line for each limit on a row. Rules that find no row to limit go into `result`."""
    folders: dict[str, tuple[Sequence[Expectation], list[str]]] = {}
    for label, own in rules.items():
        if own:
            folders.setdefault(repr(own), (own, []))[1].append(label)
    lines: list[tuple[Any, ...]] = []
    for own, labels in folders.values():
        rows = table[table["origin"].isin(labels)]
        for rule in own:
            lines += _of_a_rule(rule, rows, result)
    ruled = [label for _, labels in folders.values() for label in labels]
    unruled = table[~table["origin"].isin(ruled)]
    for row, (column, limit, source) in references.of(grouping.measured(unruled), known):
        lines.append((row, column, "min", limit, source))
    return pd.DataFrame(lines, columns=_LIMIT)


def _of_a_rule(rule: Expectation, rows: pd.DataFrame, result: Checked) -> Iterator[tuple[Any, ...]]:
    chosen = rows[selection.matching(rows, rule.where)]
    measured = grouping.measured(chosen)
    if measured.empty:
        reasons = chosen["reason"].dropna()
        why = f"; of those that it selects: {reasons.iloc[0]}" if len(reasons) else ""
        result.unmatched.append(f"{rule.name} matches no measured row{why}")
        return
    for value in selection.unmatched_values(measured, rule.where):
        result.warnings.append(f"{rule.name} matches no measured row with {value}.")
    for column, bound, limit in rule.limits:
        if not len(having := measured.index[measured[column].notna()]):
            result.unmatched.append(f"{rule.name} matches no row that has {column}")
        elif column in _FROM_THE_DRIVER and (unread := _unread(measured, column)):
            result.unmatched.append(
                f"{rule.name} cannot be checked in {counted(unread, 'row')} on GPUs, where the "
                f"driver gave no {column}"
            )
        yield from ((row, column, bound, limit, rule.name) for row in having)


def _unread(measured: pd.DataFrame, column: str) -> int:
    """Count the rows that ran on GPUs here, and so should have this column, but lack it."""
    on_gpus = (measured["source"] == "busbench") & (measured["placement"] != "cpu")
    return int((on_gpus & measured[column].isna()).sum())


def _with_values(table: pd.DataFrame, limits: pd.DataFrame) -> pd.DataFrame:
    values = np.full(len(limits), np.nan)
    for column, lines in limits.groupby("column").indices.items():
        values[lines] = table[str(column)].loc[limits["row"].iloc[lines]].astype(float)
    limit = limits["limit"].to_numpy(float)
    over = np.where(limits["bound"] == "min", values < limit, values > limit)
    return limits.assign(value=values, missed=over)


def _misses(table: pd.DataFrame, limits: pd.DataFrame) -> Iterator[Miss]:
    limits = _with_values(table, limits)
    limits = limits[limits["missed"]]
    rows = table.loc[limits["row"]]
    described = zip(_names(table, rows), to_rows(rows[["nodes", "point"]]), strict=True)
    for line, (name, row) in zip(to_rows(limits), described, strict=True):
        limit = line["value"], line["bound"], line["limit"], line["source"]
        yield Miss(row["nodes"], name, line["column"], *limit, row["point"])


def _failures(table: pd.DataFrame, limits: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Also the rows that could not run, where other nodes' like rows were held to a limit."""
    like = [axis for axis in grouping.of(table) if axis not in _OF_THE_PLACE]
    checked = pd.Series(table.index.isin(limits["row"]), table.index)
    elsewhere = checked.groupby(grouping.codes(table, [*like, *SIZE_AXES])).transform("any")
    rows = table[table["status"].isin(FAILED) | ((table["status"] == "unsupported") & elsewhere)]
    facts = to_rows(rows[["nodes", "status", "reason", "point", "started_at"]])
    for name, row in zip(_names(table, rows), facts, strict=True):
        yield {"node": row.pop("nodes"), "what": name} | row


def _names(table: pd.DataFrame, rows: pd.DataFrame) -> Sequence[str]:
    """What tells each of `rows` from the table's other rows on its nodes."""
    if rows.empty:
        return []
    given = ["operation", "src", "dst", "host_names"]
    named = grouping.distinguishing(table, [a for a in grouping.of(table) if a != "alone"], given)
    named = [axis for axis in named if axis != "ranks"]
    rows = rows.assign(ranks=rows["ranks"].where(rows["src"].isna() & rows["n"].isna()))
    return list(grouping.labels(rows, [*given[:3], "ranks", *named, *SIZE_AXES]))


def _coverage(rows: pd.DataFrame, checked: "pd.Series[Any]") -> tuple[list[str], bool]:
    """What has no reference, and whether each kind of link that was measured has one."""
    found = [
        f"{counted(count, 'row')} with placement {name}: it {CAVEATS[name]}"
        for name in CAVEATS
        if (count := int((rows["placement"] == name).sum()))
    ]
    rows = rows[~rows["placement"].isin(list(CAVEATS)) & rows["n"].isna()]
    operation = rows["operation"]
    routes = {
        "between nodes": rows["hosts"].fillna(2) > 1,
        "to and from the host": operation.isin(["host_to_device", "device_to_host"]),
        "between GPUs": (operation == "device_to_device") | (rows["busbw_gb_s"].fillna(0) > 0),
    }
    rows = rows.assign(
        route=np.select([mask.to_numpy(bool) for mask in routes.values()], list(routes), ""),
        hardware=rows["hardware"].fillna("unknown hardware"),
        checked=rows.index.isin(checked),
    )
    kinds = rows[rows["route"] != ""].groupby(["hardware", "route"])["checked"].agg(["any", "size"])
    bare = [
        f"{counted(kind['size'], 'row')} {kind['route']} on {brief(kind['hardware'])}"
        for kind in to_rows(kinds[~kinds["any"].astype(bool)].reset_index())
    ]
    return [*bare, *found], not bare
