"""Choose the pairs of nodes to measure again alone: beside others, a pair may share a switch."""

from collections import Counter
from collections.abc import Mapping, Sequence

from runner.analysis.acceptance.limits import limits_of
from runner.analysis.diagnosis import cohorts
from runner.analysis.table.scatter import SLOW
from runner.engine.plan.planning import PlannedJob
from runner.model.columns import Row
from runner.model.machine import Machine
from runner.model.point import Point
from runner.results import saved


def slow_pairs(
    planned: PlannedJob, rows: Mapping[str, Row], machines: Sequence[Machine]
) -> list[list[Point]]:
    """Return the points of each pair that was slow beside the others, or missed a limit."""
    pairs = {
        str(points[0].host_names): points
        for together in planned.rounds
        if len(together) > 1
        for points in together
    }
    table = saved.from_rows([rows[point.id] for points in pairs.values() for point in points])
    table = table[table["status"] == "ok"]
    sizes = table["requested_bytes"].astype(float)
    times = table["time_s"]
    usual = times.groupby(sizes).transform("quantile", 0.25)
    slow = table[(usual / times < SLOW) & (sizes >= sizes.max() / cohorts.LARGE)]
    names = [*slow.sort_values("time_s", ascending=False)["host_names"]]
    if planned.job.expect or planned.job.verdict:
        rules = {"": planned.job.rules}
        known = {"": {machine.host: machine for machine in machines}}
        limits, _ = limits_of(saved.Saved(table, {}).located, rules, known)
        missing_a_limit = table.index.isin(limits["row"][limits["missed"]])
        names += [*table["host_names"][missing_a_limit]]
    return [
        [point.replace(alone=True) for point in pairs[name]]
        for name in _in_turns(list(dict.fromkeys(names)))[: planned.job.retest]
    ]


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
