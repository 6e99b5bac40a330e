"""What is no fault, but limits what a diagnosis covers."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from runner.analysis.findings.finding import MOST_LEADING, Finding, Level
from runner.analysis.table import grouping, nodes, pairs
from runner.analysis.table.scatter import SLOW
from runner.model.errors import brief
from runner.model.units import counted
from runner.model.wording import listed
from runner.results.saved import NODES


@dataclass(frozen=True, kw_only=True, eq=False)
class Remark(Finding):
    """`names` are the pairs, parts or operations that the remark is about."""

    names: Sequence[str]
    test: str | None = None  # the name of the runs in which it applies
    leads: bool = True  # False where nothing at all was compared

    heading = "Limits of the diagnosis"

    @property
    def level(self) -> Level:
        return Level.NOTE if self.leads else Level.DETAIL

    @property
    @abstractmethod
    def what(self) -> str:
        """The words in front of the names."""

    @property
    def text(self) -> str:
        test = f" ({self.test})" if self.test else ""
        return f"{self.what}{test}: {listed(self.names)}."

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return [brief(finding.full_text, 200) for finding in findings[:MOST_LEADING]]


class OnlySmallSizes(Remark):
    code = "not_judged"
    what = "Not judged, as only small sizes ran"


class OnlyLatencies(Remark):
    code = "not_judged"
    what = "Not judged, as only bandwidths are"


@dataclass(frozen=True, kw_only=True, eq=False)
class TooFewAlike(Remark):
    axes: Sequence[str]  # in which the pairs differ

    code = "not_judged"

    @property
    def what(self) -> str:
        return f"Not judged, as too few pairs have the same {', '.join(self.axes)}"


class TooFewPairs(Remark):
    code = "not_judged"
    level = Level.DETAIL  # every run on two nodes has this
    what = "Not judged, as it takes three or more pairs to tell a slow one"


class MuchFaster(Remark):
    code = "much_faster"
    level = Level.WARNING
    what = "Much faster than the rest"
    advice = "Measure again: either that reading was lucky, or all the others are slow."

    @property
    def full_text(self) -> str:
        return f"{self.text} {self.advice}"


class SlowInSomeRuns(Remark):
    code = "slow_in_some_runs"
    level = Level.WARNING
    what = "Far slower in some runs than in the median run, which is what is judged"


class WithinTheScatter(Remark):
    code = "within_scatter"
    what = "Slow, but within the others' scatter; run again to tell"


class WithoutAPair(Remark):
    code = "without_a_pair"
    what = "Without a pair of a kind that most GPUs have"


@dataclass(frozen=True, kw_only=True, eq=False)
class NeverRan(Remark):
    count: int  # `names` may have only the first of them

    code = "pairs_not_run"

    @property
    def what(self) -> str:
        return f"{counted(self.count, 'pair')} never ran"

    @property
    def text(self) -> str:
        return f"{self.what}: {listed(self.names, self.count)}."


class FasterAlone(Remark):
    code = "faster_alone"
    what = (
        "Faster alone than beside other pairs, as if they share a switch or an uplink with those, "
        "and judged by the rate alone"
    )


class FasterTheSecondTime(FasterAlone):
    what = "Slow at first but not when measured again, and judged by the second measurement"


def on_retests(table: pd.DataFrame) -> Iterator[Remark]:
    """Name the pairs and nodes that were slow at their largest size, but not in their retest."""
    if not pairs.is_retest(table).any():
        return
    sizes = table["requested_bytes"].fillna(0)
    curves = grouping.codes(table, grouping.axes_of(table))
    is_largest = sizes == sizes.groupby(curves).transform("max")
    rows = table[is_largest & (pairs.times_alone(table) / table["time_s"] < SLOW)]
    is_of_one_node = rows["hosts"].fillna(1) == 1
    for remark, part in (
        (FasterAlone, rows[~is_of_one_node]),
        (FasterTheSecondTime, rows[is_of_one_node]),
    ):
        if names := [" - ".join(nodes.split(cell)) for cell in part[NODES].dropna().unique()]:
            yield remark(names=names, nodes=tuple(nodes.names(part)))
