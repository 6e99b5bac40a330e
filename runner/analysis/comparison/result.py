"""What a comparison found."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.significance import REGRESSIONS
from runner.analysis.health.completeness import UnfinishedRun
from runner.analysis.table import grouping
from runner.results.environment import Change

_RESULT_COLUMNS = (
    *("size_bytes", "n", "base_s", "new_s", "ratio", "ratio_low", "ratio_high"),
    *("verdict", "reason", "base_runs", "new_runs", "run_noise", "as_population"),
)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    points: pd.DataFrame  # NEW's rows, with the columns of `significance.judge`
    only_base: pd.DataFrame
    only_new: pd.DataFrame
    newcomers: pd.DataFrame  # the rows of NEW that were compared with other nodes of BASE
    base_nodes: list[str]
    newly_failing: pd.DataFrame
    still_failing: pd.DataFrame
    unfinished: list[UnfinishedRun]  # of NEW
    changes: list[Change]
    keys: list[str]  # the axes in which two rows must agree to match
    pooled: list[str]  # ignored axes whose values on one side count as runs of one point
    criteria: Criteria

    @property
    def columns(self) -> list[str]:
        """The columns of comparison.csv."""
        return [*self.keys, *_RESULT_COLUMNS]

    def with_verdict(self, verdict: str) -> pd.DataFrame:
        return self.points[self.points["verdict"] == verdict]

    @property
    def regressions(self) -> pd.DataFrame:
        """The points that are slower, or have become erratic."""
        return self.points[self.points["verdict"].isin(REGRESSIONS)]

    @property
    def regressed(self) -> bool:
        return bool(
            self.points.empty
            or len(self.regressions)
            or len(self.newly_failing)
            or self.unfinished
            or (self.criteria.strict and len(self.only_base))
        )

    def axes_in_the_way(self) -> tuple[list[str], int]:
        """Return the fewest axes to ignore, and how many more points then match.

        There are none to ignore if half of the points match already.
        """
        base, new = self.only_base, self.only_new
        if len(self.points) >= min(len(base), len(new)):
            return [], 0
        both = pd.concat([base, new], ignore_index=True)

        def matches(ignored: Sequence[str]) -> int:
            kept = [key for key in self.keys if key not in ignored]
            points = pd.Series(grouping.codes(both, [*kept, "size"]))
            return int(points[len(base) :].isin(points[: len(base)]).sum())

        ignored = grouping.varying(both, self.keys)
        while ignored:  # take back the axis that costs the fewest matches, while any are left
            fewer = max(([a for a in ignored if a != axis] for axis in ignored), key=matches)
            if not matches(fewer):
                break
            ignored = fewer
        count = matches(ignored)
        return (ignored, count) if count else ([], 0)
