"""Report the rows without a measurement, grouped by their cause."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from runner.analysis.findings.finding import Finding, Level
from runner.analysis.table import grouping, nodes
from runner.analysis.table.pooling import PooledResults
from runner.analysis.table.selection import rows_where
from runner.model.columns import TRACED
from runner.model.errors import brief
from runner.model.units import counted
from runner.model.wording import joined
from runner.results.saved import NODES

_WORST_FIRST = ("wrong", "error", "timeout", "unsupported")


def detect(results: PooledResults) -> Iterator[Finding]:
    """Yield failures first, and among those the most frequent cause first."""
    table = results.rows[results.rows["source"] != TRACED]
    rows = rows_where(table, table["status"] != "ok")
    if rows.empty:
        return
    hosts = nodes.rows_by_node(rows)
    reasons = rows["reason"].fillna("")
    causes = reasons.map({text: _without_particulars(text, hosts) for text in reasons.unique()})
    named = _axes_that_name_a_point(table)
    found = []
    for positions in grouping.groups(rows.assign(cause=causes), ["status", "cause"]):
        alike = rows.iloc[positions]
        first = alike.assign(host_names=alike[NODES])
        status = alike["status"].iloc[0]
        kind = Unsupported if status == "unsupported" else Failures
        found.append(
            kind(
                status=status,
                reason=_common_words(reasons.iloc[positions].unique()),
                rows=alike,
                first=grouping.label({axis: first[axis].iloc[0] for axis in named}),
                nodes=tuple(name for name, _ in rows_pointing_at(alike).most_common()),
            )
        )
    yield from sorted(found, key=lambda cause: (_WORST_FIRST.index(cause.status), -len(cause.rows)))


def _without_particulars(reason: str, hosts: Collection[str]) -> str:
    """Blank the host names and the words with digits, such as ranks, sizes and source lines."""
    words = reason.split()
    return " ".join("" if re.search(r"\d", w) or w.strip(":,") in hosts else w for w in words)


def _common_words(reasons: Collection[str]) -> str:
    """Return the reasons' shared wording, with … where they differ."""
    columns = zip(*(text.split() for text in reasons), strict=False)
    return " ".join(words[0] if len(set(words)) == 1 else "…" for words in columns)


def _axes_that_name_a_point(table: pd.DataFrame) -> list[str]:
    table = table.assign(host_names=table[NODES])
    others = grouping.distinguishing(table, grouping.axes_but(table, ["operation"]))
    others = [axis for axis in others if axis not in ("run", "repeat")]
    return ["operation", *others, "requested_bytes", "n"]


def rows_pointing_at(rows: pd.DataFrame, known_bad: Collection[str] = ()) -> Counter[str]:
    """Count the failed rows that point at each node.

    A row that ran with one of the `known_bad` nodes points only at that node.
    """
    found: Counter[str] = Counter()
    distinct = Counter(zip(rows[NODES].fillna(""), rows["reason"].fillna(""), strict=True))
    for (names, reason), count in distinct.items():
        hosts = nodes.pointed_at(names, reason)
        bad = [host for host in hosts if host in known_bad]
        found.update(dict.fromkeys(bad or hosts, count))
    return found


def _common_node(rows: pd.DataFrame) -> str | None:
    """Return the one node, among several, that every row points at."""
    in_all = [name for name, count in rows_pointing_at(rows).items() if count == len(rows)]
    if len(in_all) == 1 and len(nodes.rows_by_node(rows)) > 1:
        return in_all[0]
    return None


@dataclass(frozen=True, kw_only=True, eq=False)
class Cause(Finding):
    """Rows whose reasons differ only in host names and numbers."""

    status: str
    reason: str
    rows: pd.DataFrame
    first: str  # the name of the first point

    def counted_nodes(self) -> list[str]:
        """Return each node with its count of rows, the most frequent first."""
        return [f"{name} ({count:,})" for name, count in rows_pointing_at(self.rows).most_common()]


class Failures(Cause):
    code = "failed_run"
    level = Level.FAULT
    figure = "diagnosis"  # the map of pairs, which marks those that failed

    @property
    def heading(self) -> str:
        return "Wrong results" if self.status == "wrong" else "Failures"

    @property
    def noun(self) -> str:
        return "wrong result" if self.status == "wrong" else "failure"

    @property
    def text(self) -> str:
        count = len(self.rows)
        if count == 1:
            where = f" ({self.first})"
        elif node := _common_node(self.rows):
            where = f", all with {node}"
        elif len(self.nodes) > 2:
            where = f", most on {joined(self.counted_nodes()[:2])}"
        else:
            where = f" ({self.first} and {count - 1:,} more)"
        return f"{counted(count, self.noun)}{where}: {brief(self.reason or self.status, 200)}"

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        rows = pd.concat(finding.rows for finding in findings)
        total = counted(len(rows), findings[0].noun)
        if len(rows) > 1 and (node := _common_node(rows)):
            return f"{total}, all with {node}."
        return f"{total}."


class Unsupported(Cause):
    code = "unsupported"
    level = Level.NOTE
    heading = "Not measured"

    @property
    def text(self) -> str:
        return f"{counted(len(self.rows), 'point')} unsupported: {self.reason or self.first}"

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        line = brief(findings[0].text, 200)
        if others := sum(len(finding.rows) for finding in findings[1:]):
            line += f"; {others:,} more for other reasons"
        return [line]
