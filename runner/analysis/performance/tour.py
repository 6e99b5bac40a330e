"""Say whether the sums of the two-device tour came out right."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.analysis.findings.finding import Finding, Level
from runner.analysis.table.pooling import PooledResults
from runner.model import families
from runner.model.units import counted


def detect(results: PooledResults) -> Iterator[Finding]:
    steps = results.rows[results.rows["operation_family"] == families.TOUR]
    sums = steps[steps["variant"].str.fullmatch(r"(cross_)?sum_on_\d")]
    if len(sums) and (steps["status"] == "ok").any():
        yield TourSums(right=int((sums["wrong"].fillna(1) == 0).sum()), total=len(sums))


@dataclass(frozen=True, kw_only=True, eq=False)
class TourSums(Finding):
    right: int
    total: int

    code = "tour"
    level = Level.RESULT
    heading = "Tour"

    @property
    def text(self) -> str:
        return f"{self.right} of {counted(self.total, 'sum')} agree with the expected value."
