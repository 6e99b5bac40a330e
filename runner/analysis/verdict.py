"""The pass or fail that ends a run with `expect:` rules or `verdict=true`."""

from dataclasses import dataclass

from runner.analysis.acceptance.evaluate import evaluate
from runner.analysis.acceptance.limits import Rules
from runner.analysis.acceptance.result import FAIL, CheckResult
from runner.analysis.diagnosis.remarks import FasterAlone
from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.diagnosis.search import diagnose
from runner.analysis.table.pooling import PooledResults
from runner.results.saved import Saved


@dataclass(frozen=True)
class Verdict:
    check: CheckResult
    diagnosis: Diagnosis | None  # with verdict=true

    @property
    def failed(self) -> bool:
        """Having no reference fails no run: nothing went wrong in it."""
        return self.check.verdict == FAIL or bool(self.diagnosis and self.diagnosis.has_fault)

    def sentence(self) -> str:
        if self.failed and self.check.verdict != FAIL:
            return "Fail: the diagnosis has a finding."
        return self.check.sentence()

    def lines(self) -> list[str]:
        """Return every finding for a terminal, and then the verdict."""
        lines = list(self.check.lines())
        if self.diagnosis:  # the check has listed the failed rows and the retests already
            for finding in (*self.diagnosis.limits(), *self.diagnosis.slow_findings()):
                if not isinstance(finding, FasterAlone):
                    lines += [finding.text, *finding.details]
        return [*lines, self.sentence()]


def asks_for_a_verdict(saved: Saved) -> bool:
    return saved.any_job_sets("expect") or saved.any_job_sets("verdict")


def verdict_of(results: PooledResults, rules: Rules, of_all: Diagnosis | None = None) -> Verdict:
    """`of_all` is a diagnosis of all the results, if the caller has one at hand."""
    saved = results.saved
    check = evaluate(results, rules)
    if not saved.any_job_sets("verdict"):
        return Verdict(check, diagnosis=None)
    # Only the presets that ask for a verdict are diagnosed. Another may be slow on purpose.
    every = {str(job.get("experiment")) for job in saved.jobs}
    asking = {str(job.get("experiment")) for job in saved.jobs if job.get("verdict")}
    of_others = saved.table["experiment"].isin(every - asking)
    if of_others.any():
        return Verdict(check, diagnose(PooledResults(Saved(saved.table[~of_others], saved.files))))
    return Verdict(check, of_all or diagnose(results))
