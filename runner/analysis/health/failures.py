"""Rows without a measurement, grouped by cause."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from runner.analysis.findings.summary import Level, Summary, joined
from runner.analysis.table import grouping
from runner.model.columns import FAILED
from runner.model.errors import brief
from runner.model.units import counted

_ORDER = ("wrong", "error", "timeout", "unsupported")


@dataclass(frozen=True)
class Cause:
    status: str
    reason: str
    rows: pd.DataFrame
    first: str  # the name of the first point

    def nodes(self) -> list[str]:
        """Those in most of the rows first, each with its count."""
        return [f"{name} ({count:,})" for name, count in involved(self.rows).most_common()]


def by_node(rows: pd.DataFrame) -> Counter[str]:
    found: Counter[str] = Counter()
    for names, count in rows["host_names"].value_counts(sort=False).items():
        found.update(dict.fromkeys(str(names).split(), count))
    return found


def involved(rows: pd.DataFrame, among: Collection[str] = ()) -> Counter[str]:
    """How many failed rows point at each node. A run over more than two points only at those that
    its reason names, and a run with any node `among` these only at that one."""
    found: Counter[str] = Counter()
    texts = rows[["host_names", "reason"]].fillna("").to_numpy(object)
    for (names, reason), count in Counter(map(tuple, texts)).items():
        hosts = names.split()
        if len(hosts) > 2:
            hosts = sorted({word.strip(":,;.()'") for word in reason.split()} & {*hosts})
        found.update(dict.fromkeys([host for host in hosts if host in among] or hosts, count))
    return found


def _common_node(rows: pd.DataFrame) -> str:
    """The one node among several that every row points at, if there is one."""
    counts = involved(rows)
    in_all = [name for name, count in counts.items() if count == len(rows)]
    return in_all[0] if len(in_all) == 1 < len(by_node(rows)) else ""


def causes(table: pd.DataFrame) -> list[Cause]:
    """Failures first, and the most frequent first. Reasons that differ only in hosts and in words
    with digits, such as ranks, sizes and source lines, are one cause."""
    rows = table[table["status"] != "ok"]
    if rows.empty:
        return []
    hosts, reasons = by_node(rows), rows["reason"].fillna("")

    def masked(reason: str) -> str:
        words = reason.split()
        return " ".join("" if re.search(r"\d", w) or w.strip(":,") in hosts else w for w in words)

    rows = rows.assign(cause=reasons.map({text: masked(text) for text in reasons.unique()}))
    named = [
        "operation",
        *grouping.distinguishing(table, grouping.of(table)[1:]),
        "requested_bytes",
        "n",
    ]
    named = [axis for axis in named if axis not in ("run", "repeat")]
    found = []
    for positions in grouping.groups(rows, ["status", "cause"]):
        own = rows.iloc[positions]
        columns = zip(*(text.split() for text in reasons.iloc[positions].unique()), strict=False)
        reason = " ".join(words[0] if len(set(words)) == 1 else "…" for words in columns)
        first = grouping.label({axis: own[axis].iloc[0] for axis in named})
        found.append(Cause(own["status"].iloc[0], reason, own, first))
    return sorted(found, key=lambda cause: (_ORDER.index(cause.status), -len(cause.rows)))


def add(summary: Summary, found: list[Cause]) -> None:
    wrong = [cause for cause in found if cause.status == "wrong"]
    failed = [cause for cause in found if cause.status in FAILED and cause.status != "wrong"]
    for heading, noun, some in (
        ("Wrong results", "wrong result", wrong),
        ("Failures", "failure", failed),
    ):
        if count := sum(len(cause.rows) for cause in some):
            lines = [_failure(cause, noun) for cause in some]
            node = _common_node(pd.concat(cause.rows for cause in some)) * (count > 1)
            verdict = counted(count, noun) + (f", all with {node}." if node else ".")
            summary.add(heading, Level.FAULT, lines, verdict)
    if refused := [cause for cause in found if cause.status == "unsupported"]:
        lines = [
            f"{counted(len(cause.rows), 'point')} unsupported: {cause.reason or cause.first}"
            for cause in refused
        ]
        others = sum(len(cause.rows) for cause in refused[1:])
        rest = f"; {others:,} more for other reasons" if others else ""
        summary.add("Not measured", Level.NOTE, lines, leading=[brief(lines[0], 130) + rest])


def _failure(cause: Cause, noun: str) -> str:
    count, nodes = len(cause.rows), cause.nodes()
    if count == 1:
        where = f" ({cause.first})"
    elif node := _common_node(cause.rows):
        where = f", all with {node}"
    elif len(nodes) > 2:
        where = f", most on {joined(nodes[:2])}"
    else:
        where = f" ({cause.first} and {count - 1:,} more)"
    return f"{counted(count, noun)}{where}: {brief(cause.reason or cause.status, 200)}"
