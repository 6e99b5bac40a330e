"""A cluster's nodes, each with what was found about it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.acceptance.result import Miss
from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.health import failures
from runner.analysis.table import grouping, pairs
from runner.model.axes import PROVENANCE
from runner.model.columns import FAILED
from runner.results.saved import Saved


def located(saved: Saved) -> pd.DataFrame:
    """The table. Where a row of one folder among several has no `host_names`, its folder's host."""
    table = saved.table
    if len(saved.files) < 2:
        return table
    hosts = {
        label: str(facts["host"]) for label, facts in saved.environments.items() if "host" in facts
    }
    return table.assign(
        host_names=table["host_names"].fillna(table["run"].map(hosts).astype("str"))
    )


def names(table: pd.DataFrame) -> list[str]:
    found = {name for text in table["host_names"].dropna().unique() for name in text.split()}
    return sorted(found, key=pairs.natural)


def is_cluster(table: pd.DataFrame) -> bool:
    """Whether there are enough nodes for one to stand out."""
    return len(names(table)) > 2


def of(table: pd.DataFrame, diagnosis: Diagnosis, misses: Sequence[Miss] = ()) -> pd.DataFrame:
    """A row for each node, worst first. `alone` and the pairs' columns are shares of the usual."""
    nodes = pd.DataFrame(index=pd.Index(names(table)))
    content = diagnosis.as_json()
    slow: dict[str, str] = {}
    for name in content["slow"]:  # a node, or one of its GPUs
        for node in nodes.index.intersection(name.replace(",", "").split()):
            part = name.removeprefix(node).strip(", ")
            slow.setdefault(node, f"slow: {part}" if part else "slow")
    links = Counter(end for link in content["slow_links"] for end in link["ends"])
    failed, failing = _failures(table)
    members = content["groups"][0]["members"] if content["groups"] else []
    groups = {name: number for number, group in enumerate(members, 1) for name in group}
    missed, whole = _missed(misses), [node for node, state in slow.items() if state == "slow"]
    nodes = nodes.join(_pairs(diagnosis, whole, groups)).assign(
        alone=_alone(table),
        slow_links=[links[node] for node in nodes.index],
        misses=[missed[node] for node in nodes.index],
        failures=[failed[node] for node in nodes.index],
        group=pd.Series(groups, dtype=float),
    )
    cases: dict[str, Any] = {
        "slow": nodes.index.isin(list(slow)),
        "failing": nodes.index.isin(failing),
        "misses limits": nodes["misses"] > 0,
        "failed runs": nodes["failures"] > 0,
        "slow links": nodes["slow_links"] > 0,
        "no finding": nodes[["alone", "median_pair"]].notna().any(axis=1),
    }
    nodes["order"] = np.select(list(cases.values()), list(range(len(cases))), len(cases))
    states = [*cases, "not judged"]
    nodes["state"] = [slow.get(str(node), states[at]) for node, at in nodes["order"].items()]
    rate = nodes[["alone", "median_pair"]].min(axis=1).round(2)
    counts = (-nodes[name] for name in ("slow_links", "failures", "misses"))
    return nodes.iloc[np.lexsort((rate, *counts, nodes["order"]))]


def _missed(misses: Sequence[Miss]) -> Counter[str]:
    """The limits that each node missed, alone or in a pair. A pair's go to the end with more."""
    places = [ends for miss in misses if 0 < len(ends := (miss.node or "").split()) < 3]
    counts = Counter(end for ends in places for end in ends)
    return Counter(
        end for ends in places for end in ends if counts[end] == max(map(counts.__getitem__, ends))
    )


def _failures(table: pd.DataFrame) -> tuple[Counter[str], list[str]]:
    """Each node's failed rows, and the nodes that fail more often than not. A partner of one of
    those is not blamed for the runs that they shared."""
    failed = table[table["status"].isin(FAILED)]
    own = table[table["host_names"].str.count(" ") < 2]
    bad, total = failures.by_node(own[own["status"].isin(FAILED)]), failures.by_node(own)
    failing = [node for node, count in bad.items() if count > max(1, total[node] / 2)]
    return failures.involved(failed, failing), failing


def _pairs(diagnosis: Diagnosis, slow: Collection[str], groups: Mapping[str, int]) -> pd.DataFrame:
    """Over all kinds of pair: each node's lowest median, and its slowest pair.

    For a node that is not `slow`, neither counts a slow partner, and a split does not lower the
    median.
    """
    parts = [pd.DataFrame(columns=["median_pair", "slowest_pair"], dtype=float).assign(partner="")]
    for matrix in (matrix for matrix in diagnosis.matrices if matrix.hosts):
        shares = pd.DataFrame(matrix.rates / matrix.baseline, matrix.ends, matrix.ends)
        is_slow = shares.index.isin(slow)
        group = np.array([groups.get(end, 0) for end in matrix.ends])
        shares = shares.where(is_slow[:, None] | ~is_slow)
        within = shares.where(~is_slow[:, None] & (group[:, None] == group))
        medians = pd.DataFrame([shares.median(axis=1), within.median(axis=1)]).max()
        shares = shares.dropna(how="all")
        columns = {"median_pair": medians, "slowest_pair": shares.min(axis=1)}
        parts.append(pd.DataFrame(columns | {"partner": shares.idxmin(axis=1)}))
    by_node = pd.concat(parts).sort_values("slowest_pair").groupby(level=0)
    return by_node.agg({"median_pair": "min", "slowest_pair": "first", "partner": "first"})


def _alone(table: pd.DataFrame) -> "pd.Series[float]":
    """Each node's lowest share of the median node's rate, at the largest size of each test."""
    rows = grouping.measured(table)
    rows = rows[rows["host_names"].str.fullmatch(r"\S+") & ~grouping.is_latency(rows)]
    loose = (*PROVENANCE, "host_names", "group_index", "numa_node", *pairs.incidental(rows))
    tests = grouping.codes(rows, [axis for axis in grouping.of(rows) if axis not in loose])
    sizes = rows["requested_bytes"].astype(float)
    rows = rows.assign(test=tests)[sizes == sizes.groupby(tests).transform("max")]
    times = rows.groupby(["test", "host_names"])["time_s"].median()
    by_test = times.groupby(level=0)
    shares = (by_test.transform("median") / times)[by_test.transform("size") > 2]
    return shares.groupby(level=1).min()
