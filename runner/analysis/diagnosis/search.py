"""Find slow GPUs, nodes, links and ranks, by comparing like with like."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd

from runner.analysis.diagnosis import alone, remarks, slow_pairs
from runner.analysis.diagnosis.cohorts import Cohort, cohorts
from runner.analysis.diagnosis.findings import Part, SlowAlone, Straggling, Test, where
from runner.analysis.diagnosis.result import Diagnosis, FailedRun
from runner.analysis.findings.finding import of_type
from runner.analysis.health import failures
from runner.analysis.table import grouping, nodes, pairs, pooling, row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.analysis.table.rank_times import RankTimes, Straggler
from runner.analysis.table.scatter import SLOW
from runner.analysis.table.selection import rows_where
from runner.model import families, groups
from runner.model.axes import ENDS, LOCATION, PROVENANCE, SIZE_AXES
from runner.model.columns import Row
from runner.model.measures import GB_S
from runner.results.saved import NODES, to_rows

_ALWAYS_FITTED = 12  # machines, so that there are maps and baselines of healthy ones


def diagnose(results: PooledResults, blame_ranks: bool = True) -> Diagnosis:
    """Without `blame_ranks`, a late rank is no fault: a report of one node only warns of it."""
    diagnosis = Diagnosis(remarks=list(remarks.on_retests(results.rows)))
    table = _points_after_retests(results)
    _search_single_nodes(diagnosis, table)  # first, since the pairs ask which nodes are slow alone
    slow_pairs.search_node_pairs(diagnosis, table)
    _search_machines(diagnosis, rows_where(table, table["src"].notna()), results.saved.rank_names())
    _search_groups(diagnosis, table)
    if blame_ranks:
        _search_ranks(diagnosis, results.rank_times)
    diagnosis.failed_runs = _failed_runs(row_kinds.failed(pairs.after_retests(results.rows)))
    diagnosis.failures = of_type(failures.detect(results), failures.Failures)
    diagnosis.drop_what_suspects_explain()
    return diagnosis


def _points_after_retests(results: PooledResults) -> pd.DataFrame:
    """Return the pooled points and the rows without a time. A retest replaces its own repeat."""
    rows = results.rows
    if pairs.is_retest(rows).any():
        rows = pairs.after_retests(_with_levelled_retests(rows))
        points = pooling.over_repeats(row_kinds.measured(rows))
    else:
        points = results.all_points
    has_no_time = rows["status"] != "ok"
    if has_no_time.any():
        points = pd.concat([points, rows[has_no_time]])
    return points.sort_index()


def _with_levelled_retests(rows: pd.DataFrame) -> pd.DataFrame:
    """Count a pair's retest as no faster than the healthy pairs, which shared the network."""
    is_retest = pairs.is_retest(rows) & (rows["hosts"].fillna(1) > 1)
    like = [axis for axis in pairs.axes_of_like_node_pairs(rows) if axis != "alone"]
    points = grouping.codes(rows, [*like, *SIZE_AXES])
    times = rows["time_s"]
    healthy = times.where(~is_retest).groupby(points).transform("quantile", 0.25)
    return rows.assign(time_s=times.mask(is_retest & (times < healthy), healthy))


def _search_machines(
    diagnosis: Diagnosis, copies: pd.DataFrame, rank_names: dict[str, dict[str, str]]
) -> None:
    """Search the copies of each run on each node: between its GPUs, and to and from its host."""
    named = grouping.distinguishing(copies, ["host_names", "run"])
    machines = grouping.groups(copies, ["run", "host_names"])
    uneven_machines = len(machines)
    if len(machines) > _ALWAYS_FITTED:
        is_even = _is_even(copies).to_numpy(bool)
        is_new_path = ~copies.duplicated(["run", "host_names", "operation", *ENDS]).to_numpy()
        uneven_machines = sum(not is_even[positions].all() for positions in machines)
    # Only an uneven machine can raise a false alarm: between its GPUs, to its host, or from it.
    searches = 3 * max(uneven_machines, 1)
    for number, positions in enumerate(machines):
        if number >= _ALWAYS_FITTED and is_even[positions].all():
            diagnosis.compared += int(is_new_path[positions].sum())
            continue
        machine = copies.iloc[positions]
        part_of = _devices(machine, named, rank_names.get(machine["run"].iloc[0], {}))
        slow_pairs.search_device_pairs(diagnosis, machine, part_of, searches)
        for operation, end in (("host_to_device", "dst"), ("device_to_host", "src")):
            rows = machine[(machine["operation"] == operation) & (machine["variant"] == "alone")]
            like = pairs.axes_of_like_device_pairs(rows)
            for cohort in cohorts(rows, like, [end], searches=searches):
                _judge_one_by_one(diagnosis, cohort, part_of)


def _is_even(copies: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows that can lead to no finding, which spares large clusters most fits.

    Such a row's point ran on every path of its machine, and each run is near the fastest path.
    """
    like = grouping.axes_but(copies, [*ENDS, "numa_node"])
    times = copies["time_s"].where(copies["status"] == "ok")
    by_point = times.groupby(grouping.codes(copies, [*like, "requested_bytes"]))
    ranks = copies["ranks"].astype(float)
    paths = ranks * (ranks - 1).where(copies["operation"] == "device_to_device", 1)
    is_near = by_point.transform("min") / copies["slowest_s"] > SLOW
    return is_near & (by_point.transform("count") == paths)


def _devices(
    machine: pd.DataFrame, named: list[str], names_in_the_log: dict[str, str]
) -> Callable[[str], Part]:
    """Return a function from a rank's number to its part."""
    kind: Literal["GPU", "rank"] = "GPU" if (machine["placement"] == "dedicated").all() else "rank"
    prefix = f"{grouping.labels(machine[:1], named)[0]} {kind} ".lstrip()
    hosts = nodes.split(machine[NODES].iloc[0])

    def part_of(rank: str) -> Part:
        number = int(rank) if rank.isdecimal() else None
        if name := names_in_the_log.get(rank):
            host, _, local_name = name.partition(" ")  # an import saves it as `HOST GPU NUMBER`
            return Part(name, kind, node=host, rank=number, local_name=local_name)
        node = hosts[0] if len(hosts) == 1 else None
        return Part(prefix + rank, kind, node=node, rank=number, local_name=f"{kind} {rank}")

    return part_of


def _search_single_nodes(diagnosis: Diagnosis, table: pd.DataFrame) -> None:
    """Compare the same run on many nodes. A node's copies count together here."""
    on_one_node = (table["hosts"].fillna(1) == 1) & table[NODES].str.fullmatch(r"\S+")
    rows = table[on_one_node & (table["operation_family"] != families.OFFLOAD)]
    if not nodes.is_cluster(rows):
        return
    loose = [*PROVENANCE, *LOCATION, *ENDS, "numa_node", *pairs.incidental_axes(rows)]
    for cohort in cohorts(rows, grouping.axes_but(rows, loose), [NODES], paths=ENDS):
        baseline = _judge_one_by_one(diagnosis, cohort, Part.of_node)
        for node, rate in cohort.rates.items():
            share = float(np.exp(rate - baseline))
            lowest = diagnosis.shares_alone.get(str(node), share)
            diagnosis.shares_alone[str(node)] = min(share, lowest)


def _search_groups(diagnosis: Diagnosis, table: pd.DataFrame) -> None:
    """Compare the rails, blocks or strides that ran side by side."""
    rows = rows_where(table, table["group"].isin([groups.RAIL, *groups.SIZED]))
    rows = rows.assign(name=rows["group"] + " " + rows["group_index"].astype("str"))
    for cohort in cohorts(rows, grouping.axes_but(rows, LOCATION), ["name"]):
        _judge_one_by_one(diagnosis, cohort, lambda name: Part(name, "group"))


def _judge_one_by_one(
    diagnosis: Diagnosis, cohort: Cohort, part_of: Callable[[str], Part]
) -> float:
    """Judge subjects that were each measured by themselves. Return their baseline."""
    fit = alone.fit(np.asarray(cohort.rates, float), cohort.limits)
    diagnosis.compared += len(cohort.rates)
    cohort.record_baseline(diagnosis, fit.baseline, lambda subject: part_of(subject).name)
    faster = [[part_of(subject)] for subject in cohort.rates.index[fit.much_faster]]
    cohort.warn_of_much_faster(diagnosis, faster, cohort.rates.max(), fit.baseline)
    doubtful = [part_of(subject).name for subject in cohort.rates.index[fit.doubtful]]
    diagnosis.add_remark(remarks.WithinTheScatter(names=doubtful, test=cohort.test.name))
    for subject, rate in cohort.rates[fit.slow].items():
        part = part_of(str(subject))
        diagnosis.add_suspect(
            SlowAlone(part=part, **where(part), **cohort.slowness(rate, fit.baseline))
        )
    return fit.baseline


def _search_ranks(diagnosis: Diagnosis, points: list[RankTimes]) -> None:
    for times in points:
        diagnosis.compared += 1
        if not times.has_enough_samples:
            continue
        if late := times.late():
            diagnosis.add_suspect(_straggling(times, late, arrives_late=True))
        if slow := times.slow():
            diagnosis.add_suspect(_straggling(times, slow, arrives_late=False))


def _straggling(times: RankTimes, straggler: Straggler, arrives_late: bool) -> Straggling:
    (row,) = to_rows(times.row)
    part = _rank_of(row, straggler.rank)
    whole_call = float(np.median(times.total.max(axis=0)))
    return Straggling(
        part=part,
        test=Test(times.key, row["operation"], row["ranks"]),
        share=max(0.0, 1 - straggler.seconds / whole_call),
        seconds=straggler.seconds,
        arrives_late=arrives_late,
        measured=row[row_kinds.rate_column(times.row)],
        unit=GB_S,
        **where(part),
    )


def _rank_of(row: Row, rank: int) -> Part:
    """A group's ranks count from 0, so the name starts with their node or with their group."""
    hosts = nodes.split(row[NODES])
    if row["group"] in groups.OF_NODES and hosts and row["ranks"] % len(hosts) == 0:
        place, local_rank = divmod(rank, row["ranks"] // len(hosts))
        node, name = hosts[place], f"rank {local_rank}"
        return Part(f"{node} {name}", "rank", node=node, rank=local_rank, local_name=name)
    group = f"{row['group']} {row['group_index']} " if row["group"] else ""
    name = f"{group}rank {rank}"
    return Part(
        name, "rank", node=hosts[0] if len(hosts) == 1 else None, rank=rank, local_name=name
    )


def _failed_runs(failed: pd.DataFrame) -> list[FailedRun]:
    """Return one entry for all the sizes of a curve that failed in the same way."""
    runs = grouping.codes(failed, [*grouping.axes_of(failed), "status"])
    found = []
    for row in to_rows(failed.iloc[grouping.first_rows(runs)]):
        ends = [row["src"], row["dst"]] if row["src"] else nodes.split(row["host_names"])
        found.append(
            FailedRun(
                ends=[end for end in ends if end],
                operation=row["operation"],
                status=row["status"],
                reason=row["reason"],
                run=row["run"],
            )
        )
    return found
