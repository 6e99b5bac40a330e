"""What a set of results is, in a title and a line of counts."""

import pandas as pd

from runner.analysis.diagnosis import node_table
from runner.analysis.findings.summary import joined
from runner.analysis.table import grouping, pairs
from runner.model.axes import find, tags
from runner.model.columns import PREDICTED
from runner.model.errors import brief
from runner.model.units import counted
from runner.results.saved import Saved


def title(table: pd.DataFrame) -> str:
    """The experiments' names, or for imported rows their tool and what it measured."""
    imported = table["source"].fillna("busbench") != "busbench"
    names = _values(table[~imported], "experiment") + _values(table[imported], "source")
    text = joined(list(dict.fromkeys(names))) or "results"
    if imported.all() and (operations := _values(grouping.measured(table), "operation")):
        text += (
            f": {counted(len(operations), 'operation') if operations[3:] else joined(operations)}"
        )
    return text + (f" on {counted(count, 'node')}" if (count := _node_count(table)) > 1 else "")


def counts(saved: Saved, table: pd.DataFrame) -> str:
    """`table` has the hosts of `nodes.located`."""
    parts = [joined(_values(table, "hardware"), 2)]
    if node_table.is_cluster(table):
        lists = table.drop_duplicates("host_names").assign(src=None)
        pair_count = len(pairs.of_hosts(lists).drop_duplicates(["a", "b"]))
        parts += [counted(_node_count(table), "node"), _counted(pair_count, "pair")]
    logs = [facts.get("logs") for facts in saved.environments.values()]
    parts.append(_counted(sum(len(each) for each in logs if isinstance(each, list)), "log"))
    predicted = (table["source"] == PREDICTED) & (table["status"] == "ok")
    statuses = table["status"].mask(predicted, "predicted").value_counts()
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    parts.append(f"{counted(len(table), 'row')}: {tally}".removesuffix(": "))
    return " · ".join(filter(None, parts))


def setting(table: pd.DataFrame) -> str:
    """How the rows were measured."""
    ranks = sorted(table["ranks"].dropna().unique())
    counted_ranks = f"{joined([f'{count:,}' for count in ranks], 8)} rank" + "s" * (ranks != [1])
    parts = [counted_ranks] * bool(ranks)
    parts += [
        f"{word} {joined(values, 4)}".strip()
        for word, axis in (
            ("placement", "placement"),
            ("timing", "timing"),
            ("", "dtype"),
            ("", "library_version"),
        )
        if (values := _values(table, axis))
    ]
    return " · ".join([*parts, *_tags(table)])


def origin(saved: Saved) -> str:
    """Where and when, for telling two sets of results apart."""
    table, recorded = node_table.located(saved), saved.environments.values()
    hosts = node_table.names(table) or sorted({brief(e["host"]) for e in recorded if "host" in e})
    days = sorted(
        {str(each["started"])[:16].replace("T", " ") for each in recorded if "started" in each}
    )
    parts = [
        title(table),
        joined(_values(table, "hardware"), 2),
        joined(hosts) if len(hosts) < 3 else "",
        joined(_values(table, "library_version"), 2),
        *_tags(table),
        " to ".join(dict.fromkeys(days[:1] + days[-1:])) + " UTC" * bool(days),
    ]
    return " · ".join(filter(None, parts))


def _node_count(table: pd.DataFrame) -> int:
    return max(
        len(node_table.names(table)), int(table["hosts"].fillna(1).max()) if len(table) else 0
    )


def _values(table: pd.DataFrame, axis: str) -> list[str]:
    return [brief(value, 60) for value in table[axis].dropna().unique()]


def _tags(table: pd.DataFrame) -> list[str]:
    values = {tag: _values(table, tag) for tag in tags(table.columns)}
    return [find(tag).text(joined(each)) for tag, each in values.items() if each]


def _counted(count: int, noun: str) -> str:
    return counted(count, noun) if count else ""
