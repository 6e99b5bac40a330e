"""Say which way of doing each workload is fastest, and at which sizes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from runner.analysis.findings.finding import Finding, Level
from runner.analysis.performance import blocks, nccl_tuning
from runner.analysis.performance.rankings import Ranking, rankings_of, tie_text, way_text
from runner.analysis.table import caveats, row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.model.units import counted, format_number, format_size
from runner.model.wording import at_span, joined, span

_MOST_TIES = 3  # named for one workload


def detect(results: PooledResults) -> Iterator[Finding]:
    typical = results.typical
    by_workload: dict[str, list[Ranking]] = {}
    covered = set(typical.index[blocks.is_covered(typical)])
    for ranking in rankings_of(typical, results.saved.names):
        if not covered.issuperset(ranking.rows):
            by_workload.setdefault(ranking.workload, []).append(ranking)
    if not by_workload:
        return
    has_families = typical["operation_family"].nunique() > 1
    # A sweep of NCCL's settings has winners too, but the advice on tuning says more of them.
    leads = not nccl_tuning.sweeps_in(results)
    for rankings in _operations_in_turns(list(by_workload.values())):
        figure = f"{rankings[0].family}_bandwidth" if has_families else "bandwidth"
        yield Fastest(rankings=rankings, leads=leads, shown_in=figure)
    if caveats.has_unlike_set_ups(typical[~row_kinds.is_over_sockets(typical)]):
        yield UnlikeSetUps()


def _operations_in_turns(workloads: list[list[Ranking]]) -> list[list[Ranking]]:
    """Order the workloads so that each operation's first comes before any operation's second."""
    taken: Counter[str] = Counter()
    turns = []
    for rankings in workloads:
        turns.append(taken[rankings[0].operation])
        taken[rankings[0].operation] += 1
    return [workloads[at] for at in sorted(range(len(workloads)), key=turns.__getitem__)]


@dataclass(frozen=True, kw_only=True, eq=False)
class Fastest(Finding):
    rankings: list[Ranking]  # of one workload, by size
    leads: bool
    shown_in: str

    code = "fastest"
    level = Level.RESULT
    heading = "Fastest"
    follows_a_verdict = False

    @property
    def figure(self) -> str:
        return self.shown_in

    @property
    def text(self) -> str:
        """Each winner is named once, with all the ranges of sizes that it wins."""
        ranges: dict[str, list[list[Ranking]]] = {}
        for who, run in groupby(self.rankings, key=_who_leads):
            ranges.setdefault(who, []).append(list(run))
        wins, ties = [], []
        for who, runs in ranges.items():
            sizes = joined([at_span(format_size(each.size) for each in run) for run in runs])
            if runs[0][0].is_tie:
                ties.append(f"{who} {sizes}")
                continue
            margins = sorted(each.margin or 1 for run in runs for each in run)
            by = span(map(format_number, margins))
            wins.append(f"{who} {sizes} ({by}× as fast as the next)")
        if len(ties) > _MOST_TIES:
            ties = [*ties[:_MOST_TIES], "the other sizes are ties too"]
        return f"{self.rankings[0].workload}: {'; '.join([*wins, *ties])}."

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        """Say who wins most often, if some contender takes part everywhere."""
        rankings = [ranking for finding in findings for ranking in finding.rankings]
        everywhere = frozenset.intersection(*(ranking.contenders for ranking in rankings))
        if not findings[0].leads or not everywhere:
            return ""
        wins = Counter(way_text(each.winners[0]) for each in rankings if not each.is_tie)
        if not wins:
            return "The fastest are within noise of each other."
        if len(rankings) == 1:
            return f"{next(iter(wins))} is fastest."
        total = counted(len(rankings), "size" if len(findings) == 1 else "case")
        (name, count), *others = wins.most_common(3)
        parts = [f"{name} is fastest in {count} of {total}"]
        parts += [f"{other} in {number}" for other, number in others]
        if ties := len(rankings) - wins.total():
            return f"{joined(parts)}, with {counted(ties, 'tie')}."
        return f"{joined(parts)}."

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return super().leading_lines(findings) if findings[0].leads else []


def _who_leads(ranking: Ranking) -> str:
    if not ranking.is_tie:
        return f"{way_text(ranking.winners[0])} is fastest"
    return tie_text(ranking.winners)


class UnlikeSetUps(Finding):
    code = "unlike_set_ups"
    level = Level.NOTE
    heading = "Set-ups"
    text = caveats.UNLIKE_SET_UPS
