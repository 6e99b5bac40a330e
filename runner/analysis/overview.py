"""All that a set of results comes to: every detector's findings, the diagnosis and the verdict."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from runner.analysis import detectors
from runner.analysis.acceptance.limits import Rules
from runner.analysis.diagnosis.node_table import node_table
from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.diagnosis.search import diagnose
from runner.analysis.findings.summary import Summary
from runner.analysis.table import nodes, row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.analysis.verdict import Verdict, verdict_of
from runner.model.columns import TRACED
from runner.model.units import counted
from runner.results.saved import Saved


@dataclass(frozen=True)
class Overview:
    results: PooledResults
    diagnosis: Diagnosis
    verdict: Verdict | None
    summary: Summary

    @cached_property
    def nodes(self) -> pd.DataFrame | None:
        """A cluster's `node_table`."""
        if not nodes.is_cluster(self.results.rows):
            return None
        misses = self.verdict.check.misses if self.verdict else []
        return node_table(self.results.rows, self.diagnosis, misses)


def overview_of(saved: Saved, rules: Rules | None = None) -> Overview:
    """With `rules`, even empty ones, the overview ends in a verdict."""
    results = PooledResults(saved)
    blame_ranks = nodes.is_cluster(results.rows) or saved.any_job_sets("verdict")
    diagnosis = diagnose(results, blame_ranks)
    # The diagnosis's failures are left out, since the detectors find the same.
    findings = [*diagnosis.slow_findings(), *diagnosis.limits(), *detectors.findings_in(results)]
    verdict = None
    if rules is not None:
        verdict = verdict_of(results, rules, diagnosis)
        findings += verdict.check.findings_for_a_report()
    outcome = verdict.sentence() if verdict else ""
    summary = Summary(findings, _all_clear(results, diagnosis), outcome)
    return Overview(results, diagnosis, verdict, summary)


def _all_clear(results: PooledResults, diagnosis: Diagnosis) -> str:
    count = int((row_kinds.measured(results.rows)["source"] != TRACED).sum())
    if not count:
        return ""
    text = f"No fault found in {counted(count, 'measured point')}."
    if diagnosis.baselines:
        text += " No device, node or link stands out as slow."
    return text
