"""Choose what to measure again before it is blamed: slow pairs of nodes, and slow points of a node.

A retest's row has `alone` true, and takes the place of the first measurement.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from runner.analysis.acceptance.limits import limits_of, without_rules
from runner.analysis.acceptance.ranges import ranges_of
from runner.analysis.acceptance.references import references_of
from runner.analysis.diagnosis import cohorts
from runner.analysis.table import grouping
from runner.analysis.table.scatter import SLOW
from runner.engine.plan.planning import PlannedJob, PointsByGroup
from runner.model import groups
from runner.model.axes import ENDS, LOCATION
from runner.model.columns import Row
from runner.model.machine import Machine
from runner.model.point import Point
from runner.results import saved


def rounds(
    planned: PlannedJob, rows: Mapping[str, Row], machines: Sequence[Machine]
) -> Iterator[PointsByGroup]:
    """Yield the job's rounds of retests. The caller adds each round's results to `rows`."""
    if planned.rank_map.group == groups.NODE_PAIRS:
        yield from _rounds_of_pairs(planned, rows, machines)
    elif planned.rank_map.group == groups.NODE:
        yield from _rounds_of_nodes(planned, rows, machines)


def _rounds_of_pairs(
    planned: PlannedJob, rows: Mapping[str, Row], machines: Sequence[Machine]
) -> Iterator[PointsByGroup]:
    """Yield a round for each pair that was slow beside the others, or that missed a limit.

    Each pair runs by itself, since pairs that run together may share a switch.
    """
    pairs = {
        str(points[0].host_names): points
        for together in planned.rounds
        if len(together) > 1
        for points in together
    }
    table = _measured((point for points in pairs.values() for point in points), rows)
    if table.empty:
        return
    sizes = table["requested_bytes"].astype(float)
    times = table["time_s"]
    usual = times.groupby(sizes).transform("quantile", 0.25)
    slow = table[(usual / times < SLOW) & (sizes >= sizes.max() / cohorts.LARGE)]
    names = [
        *slow.sort_values("time_s", ascending=False)["host_names"],
        *table["host_names"][_misses_a_limit(table, planned, machines)],
    ]
    for name in _in_turns(list(dict.fromkeys(names)))[: planned.job.retest]:
        yield [[point.replace(alone=True) for point in pairs[name]]]


def _in_turns(pairs: Sequence[str]) -> list[str]:
    """Let the suspects take turns, so that a limit on retests leaves none of them out.

    A pair's suspect is the end that is in more slow pairs.
    """
    counts = Counter(end for pair in pairs for end in pair.split())
    taken: Counter[str] = Counter()
    turns = {}
    for pair in pairs:
        suspect = max(pair.split(), key=counts.__getitem__)
        turns[pair] = taken[suspect]
        taken[suspect] += 1
    return sorted(pairs, key=turns.__getitem__)


def _rounds_of_nodes(
    planned: PlannedJob, rows: Mapping[str, Row], machines: Sequence[Machine]
) -> Iterator[PointsByGroup]:
    """Yield one round, in which the nodes run side by side.

    It has the points that missed a limit, or that were slow against their like. A fast point is not
    measured again, since a blip in its retest would then be blamed at once.
    """
    points = {point.id: point for point in planned.points}
    table = _measured(points.values(), rows)
    if table.empty:
        return
    times = table["time_s"].where(_measures_bandwidth(table))
    best = [_second_fastest(times, alike) for alike in _comparisons(table)]
    table = table.assign(share=pd.concat(best, axis=1).min(axis=1) / times)
    suspects = table[_misses_a_limit(table, planned, machines) | (table["share"] < SLOW)]
    place = suspects["share"].fillna(1).groupby(suspects["host_names"]).rank(method="first")
    yield _by_node(suspects[place <= planned.job.retest], points, rows)


def _second_fastest(times: "pd.Series[float]", alike: grouping.Positions) -> "pd.Series[float]":
    """Return for each row the time that two of its like reach. One alone may have been lucky."""
    is_second = times.groupby(alike).rank(method="first") == 2
    return times.where(is_second).groupby(alike).transform("min")


def _comparisons(table: pd.DataFrame) -> list[grouping.Positions]:
    """Number the like rows in two ways: one path on all nodes, and all paths of one node."""
    return [
        grouping.codes(table, [*grouping.axes_but(table, [*free, "numa_node"]), "requested_bytes"])
        for free in (LOCATION, ENDS)
    ]


def _measures_bandwidth(table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the large sizes of each curve. The diagnosis judges only those."""
    sizes = table["requested_bytes"].astype(float)
    largest = sizes.groupby(grouping.codes(table, grouping.axes_of(table))).transform("max")
    return sizes >= largest / cohorts.LARGE


def _by_node(
    chosen: pd.DataFrame, points: Mapping[str, Point], rows: Mapping[str, Row]
) -> PointsByGroup:
    """Return the retests of the chosen rows. A resumed run may have some of them already."""
    by_node: dict[str | None, list[Point]] = {}
    for name in chosen["point"]:
        again = points[name].replace(alone=True)
        if again.id not in rows:
            by_node.setdefault(again.host_names, []).append(again)
    return list(by_node.values())


def _measured(points: Iterable[Point], rows: Mapping[str, Row]) -> pd.DataFrame:
    """Return the points' `ok` rows. A failure stands, and a soak's last pass may lack rows."""
    found = (rows[point.id] for point in points if point.id in rows)
    return saved.from_rows([row for row in found if row["status"] == "ok"])


def _misses_a_limit(
    table: pd.DataFrame, planned: PlannedJob, machines: Sequence[Machine]
) -> "pd.Series[bool]":
    if not (planned.job.expect or planned.job.verdict):
        return pd.Series(False, table.index)
    rules = {"": planned.job.rules}
    known = {"": {machine.host: machine for machine in machines}}
    rows = saved.Saved(table, {}).located
    ranges = ranges_of(rows, references_of(without_rules(rows, rules), known))
    limits, _ = limits_of(rows, rules, ranges)
    missed = limits["covers"][limits["missed"]].explode()
    return pd.Series(table.index.isin(missed), table.index)
