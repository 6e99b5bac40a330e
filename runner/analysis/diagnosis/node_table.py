"""A cluster's nodes, each with what was found about it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.findings.finding import Finding
from runner.analysis.health import failures
from runner.analysis.table import nodes, row_kinds


def node_table(
    rows: pd.DataFrame, diagnosis: Diagnosis, misses: Sequence[Finding], drain: Collection[str]
) -> pd.DataFrame:
    """Return a row for each node, worst first. The nodes in `drain` are at fault.

    `alone`, `median_pair` and `slowest_pair` are shares of the diagnosis's own baselines.
    """
    names = nodes.names(rows)
    slow_parts = _slow_parts(diagnosis)
    slow_nodes = [node for node, part in slow_parts.items() if part is None]
    groups = _group_numbers(diagnosis)
    links = Counter(node for link in diagnosis.links.values() for node in link.nodes)
    missed = _missed_limits(misses, drain)
    failed = failures.rows_pointing_at(row_kinds.failed(rows), known_bad=drain)
    table = pd.DataFrame(index=pd.Index(names)).join(_pair_shares(diagnosis, slow_nodes, groups))
    table = table.assign(
        alone=pd.Series(_shares_alone(diagnosis), dtype=float),
        slow_links=[links[node] for node in names],
        misses=[missed[node] for node in names],
        failures=[failed[node] for node in names],
        group=pd.Series(groups, dtype=float),
        is_at_fault=table.index.isin(drain),
        is_slow=table.index.isin(slow_nodes),
        has_slow_part=table.index.isin(list(slow_parts)),  # itself, or one of its GPUs
    )

    states: dict[str, Any] = {  # worst first; a node has the first that holds
        "slow": table["has_slow_part"],
        "failing": table["is_at_fault"] & (table["failures"] > 0),
        "misses limits": table["is_at_fault"] & (table["misses"] > 0),
        "slow within": table["is_at_fault"],  # between its own GPUs
        "failed runs": table["failures"] > 0,
        "a pair misses limits": table["misses"] > 0,
        "slow links": table["slow_links"] > 0,
        "no finding": table[["alone", "median_pair"]].notna().any(axis=1),
        "not judged": np.ones(len(table), bool),
    }
    order = np.column_stack(list(states.values())).argmax(axis=1)
    table["state"] = [
        f"slow: {slow_parts[node]}" if slow_parts.get(node) else list(states)[place]
        for node, place in zip(names, order, strict=True)
    ]
    rate = table[["alone", "median_pair"]].min(axis=1).round(2)
    counts = (-table[name] for name in ("slow_links", "failures", "misses"))
    return table.iloc[np.lexsort((rate, *counts, order))]


def _slow_parts(diagnosis: Diagnosis) -> dict[str, str | None]:
    """Return each node's slowest part, such as `GPU 3`. None stands for the node as a whole."""
    found: dict[str, str | None] = {}
    for suspect in sorted(diagnosis.suspects.values(), key=lambda suspect: suspect.share):
        part = suspect.part
        if part.kind == "node":
            found[part.name] = None
        elif part.node:
            found.setdefault(part.node, part.local_name)
    return found


def _shares_alone(diagnosis: Diagnosis) -> dict[str, float]:
    """Return each node's lowest share within itself: as a whole, or that of its slow GPU."""
    shares = dict(diagnosis.shares_alone)
    for suspect in diagnosis.suspects.values():
        node = suspect.part.node
        if node and suspect.part.kind == "GPU":
            shares[node] = min(suspect.share, shares.get(node, suspect.share))
    return shares


def _group_numbers(diagnosis: Diagnosis) -> dict[str, int]:
    """Number each node's group in the worst split, from 1."""
    if not diagnosis.splits:
        return {}
    worst = min(diagnosis.splits.values(), key=lambda split: split.share)
    return {part.name: number for number, group in enumerate(worst.groups, 1) for part in group}


def _missed_limits(misses: Sequence[Finding], drain: Collection[str]) -> Counter[str]:
    """Count the limits that each node missed alone, or in a pair with no one else to blame."""
    found: Counter[str] = Counter()
    for miss in misses:
        if len(miss.nodes) <= 2:
            found.update([node for node in miss.nodes if node in drain] or miss.nodes)
    return found


def _pair_shares(
    diagnosis: Diagnosis, slow: Collection[str], groups: Mapping[str, int]
) -> pd.DataFrame:
    """Return each node's lowest median and its slowest pair, over all kinds of pair.

    For a node that is not `slow`, a slow partner does not count, and the slow way between two
    groups does not lower the median.
    """
    parts = [pd.DataFrame(columns=["median_pair", "slowest_pair"], dtype=float).assign(partner="")]
    for matrix in diagnosis.matrices:
        if not matrix.of_nodes:
            continue
        shares = pd.DataFrame(matrix.rates / matrix.baseline, matrix.ends, matrix.ends)
        is_slow = shares.index.isin(slow)
        shares = shares.where(is_slow[:, None] | ~is_slow)
        group = np.array([groups.get(end, 0) for end in matrix.ends])
        within_its_group = shares.where(~is_slow[:, None] & (group[:, None] == group))
        medians = pd.DataFrame([shares.median(axis=1), within_its_group.median(axis=1)]).max()
        shares = shares.dropna(how="all")
        columns = {"median_pair": medians, "slowest_pair": shares.min(axis=1)}
        parts.append(pd.DataFrame(columns | {"partner": shares.idxmin(axis=1)}))
    by_node = pd.concat(parts).sort_values("slowest_pair").groupby(level=0)
    return by_node.agg({"median_pair": "min", "slowest_pair": "first", "partner": "first"})
