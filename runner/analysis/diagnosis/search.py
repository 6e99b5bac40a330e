"""Find slow GPUs, nodes, links and ranks in saved results."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from runner.analysis.diagnosis import pair_model, slow_pairs
from runner.analysis.diagnosis.cohorts import SLOW, Kind, kinds
from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.diagnosis.tiers import Rates
from runner.analysis.health import stragglers
from runner.analysis.table import grouping, pairs
from runner.model import groups
from runner.model.axes import PROVENANCE
from runner.model.columns import FAILED
from runner.model.units import format_time
from runner.results.saved import Saved, to_rows

_ALWAYS_FITTED = 12  # machines, so that there are maps and baselines of healthy ones


def diagnose(saved: Saved, thorough: bool = True) -> Diagnosis:
    """Unless `thorough`, only pairs and host links: a report has the rest in other places."""
    diagnosis = Diagnosis(notes=list(pairs.retest_notes(saved.table)))
    table = pairs.after_retests(saved.table, level=True)
    slow_pairs.add(diagnosis, pairs.of_hosts(table), hosts=True)
    copies = table[table["src"].notna()]
    named = grouping.distinguishing(copies, ["host_names", "run"])
    rank_names = saved.rank_names()
    machines = grouping.groups(copies, ["run", "host_names"])
    even = _even_copies(copies) if len(machines) > _ALWAYS_FITTED else np.empty(0)
    for number, machine in enumerate(machines):
        if number >= _ALWAYS_FITTED and not np.isnan(subjects := even[machine].sum()):
            diagnosis.compared += int(subjects)
            continue
        rows = copies.iloc[machine]
        name = _namer(rows, named, rank_names.get(rows["run"].iloc[0], {}))
        devices = pairs.of_devices(rows)
        devices = devices.assign(a=devices["a"].map(name), b=devices["b"].map(name))
        slow_pairs.add(diagnosis, devices, hosts=False)
        _host_links(diagnosis, rows, name)
    _groups(diagnosis, table)
    if thorough:
        _single_nodes(diagnosis, saved)
        _ranks(diagnosis, saved)
        _failures(diagnosis, table)
    diagnosis.drop_what_suspects_explain()
    return diagnosis


def _even_copies(copies: pd.DataFrame) -> Rates:
    """NaN for the rows that could lead to a finding; for the others, 1 for each path's first.

    A machine whose paths all ran, each within the limit of its fastest, needs no model fitted.
    """
    paths = ["src", "dst"]
    like = [axis for axis in grouping.of(copies) if axis not in (*paths, "numa_node")]
    times = copies["time_s"].where(copies["status"] == "ok")
    by_point = times.groupby(grouping.codes(copies, [*like, "requested_bytes"]))
    ranks = copies["ranks"].astype(float)
    every_path = ranks * (ranks - 1).where(copies["operation"] == "device_to_device", 1)
    even = (by_point.transform("min") / times > SLOW) & (by_point.transform("count") == every_path)
    first = ~copies.duplicated(["run", "host_names", "operation", *paths])
    return np.asarray(first.astype(float).where(even), np.float64)


def _namer(rows: pd.DataFrame, named: list[str], known: dict[str, str]) -> Callable[[str], str]:
    """From a rank's number to its name in findings."""
    noun = "GPU" if (rows["placement"] == "dedicated").all() else "rank"
    prefix = f"{grouping.labels(rows[:1], named)[0]} {noun} ".lstrip()
    return lambda rank: known.get(rank, prefix + rank)


def _host_links(diagnosis: Diagnosis, table: pd.DataFrame, name: Callable[[str], str]) -> None:
    for operation, end in (("host_to_device", "dst"), ("device_to_host", "src")):
        rows = table[(table["operation"] == operation) & (table["variant"] == "alone")]
        for kind in kinds(rows, pairs.alike(rows, hosts=False), [end]):
            _one_by_one(diagnosis, kind, name)


def _single_nodes(diagnosis: Diagnosis, saved: Saved) -> None:
    """The same run on many nodes. Its copies count together: a slow GPU is found by its pairs."""
    table = saved.table
    table = table[(table["hosts"].fillna(1) == 1) & ~table["host_names"].str.contains(" ")]
    table = table[table["n"].isna()]
    hosts = {
        label: str(facts["host"]) for label, facts in saved.environments.items() if "host" in facts
    }
    rows = table.assign(node=table["host_names"].fillna(table["run"].map(hosts).astype("str")))
    if rows["node"].nunique() > 2:
        rows = rows.assign(cell=grouping.codes(rows, ["src", "dst"]))
        place = "host_names", "group_index", "src", "dst", "numa_node"
        loose = (*PROVENANCE, *place, *pairs.incidental(rows))
        like = [axis for axis in grouping.of(rows) if axis not in loose]
        for kind in kinds(rows[rows["node"].notna()], like, ["node"]):
            _one_by_one(diagnosis, kind, str)


def _groups(diagnosis: Diagnosis, table: pd.DataFrame) -> None:
    """Rails, blocks and strides that ran side by side."""
    rows = table[table["group"].isin([groups.RAIL, *groups.SIZED])]
    rows = rows.assign(name=rows["group"] + " " + rows["group_index"].astype("str"))
    like = [
        axis for axis in grouping.of(rows) if axis not in ("host_names", "group_index", "repeat")
    ]
    for kind in kinds(rows, like, ["name"]):
        _one_by_one(diagnosis, kind, str)


def _one_by_one(diagnosis: Diagnosis, kind: Kind, name: Callable[[str], str]) -> None:
    baseline, slow = pair_model.slow_among(np.asarray(kind.rates, float), kind.limits)
    diagnosis.compared += len(slow)
    faster = kind.rates.index[kind.rates > baseline - kind.limits.slow]
    kind.record(diagnosis, baseline, [name(end) for end in faster])
    for end, rate in kind.rates[slow].items():
        diagnosis.suspect(name(str(end)), kind.finding(rate, baseline, "alone it runs at "))


def _ranks(diagnosis: Diagnosis, saved: Saved) -> None:
    for times in stragglers.per_rank(saved):
        diagnosis.compared += 1
        for found, how in (
            (times.late(), "arrives {} late"),
            (times.slow(), "ends {} after the rest"),
        ):
            if found:
                share = max(0.0, 1 - found[1] / float(np.median(times.total.max(axis=0))))
                evidence = f"it {how.format(format_time(found[1]))} in {times.name}"
                (row,) = to_rows(times.row)
                diagnosis.suspect(
                    stragglers.name(row, found[0]),
                    {"share": round(share, 3), "evidence": evidence, "kind": times.name}
                    | {"operation": row["operation"], "ranks": row["ranks"]}
                    | {"gb_s": row[grouping.rate_column(times.row)], "baseline_gb_s": None},
                )


def _failures(diagnosis: Diagnosis, table: pd.DataFrame) -> None:
    failed = table[table["status"].isin(FAILED)]
    firsts = [
        positions[0] for positions in grouping.groups(failed, [*grouping.of(failed), "status"])
    ]
    for row in to_rows(failed.iloc[firsts]):
        ends = [row["src"], row["dst"]] if row["src"] else (row["host_names"] or "").split()
        failure = {name: row[name] for name in ("operation", "status", "reason", "run")}
        diagnosis.failed.append({"ends": [end for end in ends if end]} | failure)
