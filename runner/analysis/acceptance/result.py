"""What `check` found, and the pass or fail that follows from it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from runner.analysis.acceptance.findings import (
    FailedRow,
    Miss,
    NoReference,
    UnmatchedRule,
    UnmatchedValue,
)
from runner.analysis.findings.finding import Finding, Level, of_type, texts
from runner.analysis.health.completeness import UnfinishedRun
from runner.analysis.health.telemetry import NodesDiffer
from runner.model.units import counted
from runner.model.wording import joined

PASS, FAIL, NO_REFERENCE = "pass", "fail", "no reference"

_FAULTS: dict[type[Finding], str] = {
    Miss: "missed limit",
    FailedRow: "failed row",
    UnmatchedRule: "unmatched rule",
    UnfinishedRun: "unfinished run",
}


@dataclass(frozen=True)
class CheckResult:
    checked_rows: int  # that were held to a limit
    findings: list[Finding]  # worst first

    @property
    def misses(self) -> list[Miss]:
        return of_type(self.findings, Miss)

    @property
    def verdict(self) -> str:
        if any(finding.level is Level.FAULT for finding in self.findings):
            return FAIL
        # Rows have a `route` if they crossed a link. Others need no limit for a pass.
        a_link_is_unchecked = any(found.route for found in of_type(self.findings, NoReference))
        if a_link_is_unchecked or not self.checked_rows:
            return NO_REFERENCE
        return PASS

    def nodes_to_drain(self) -> list[str]:
        """Return the nodes that the misses and the failed rows point at, without their partners.

        A node that fails by itself is named. Then the node that is in the most failing pairs is
        named, or all of them on a tie, and its pairs are dropped. That repeats until no node is in
        two failing pairs: a lone pair does not tell which of its ends is at fault. A miss of a
        larger run points at no node.
        """
        at_fault = [*self.misses, *of_type(self.findings, FailedRow)]
        places = {frozenset(found.nodes) for found in at_fault if 0 < len(found.nodes) <= 2}
        named = {node for place in places if len(place) == 1 for node in place}
        while True:
            counts = Counter(node for place in places if named.isdisjoint(place) for node in place)
            most = max(counts.values(), default=0)
            if most < 2:
                return sorted(named)
            named |= {node for node, count in counts.items() if count == most}

    def sentence(self) -> str:
        within = f"{counted(self.checked_rows, 'row')} within the limits"
        if self.verdict == PASS:
            return f"Pass: {within}."
        if self.verdict == NO_REFERENCE:
            lack = "nothing to hold it to"
            if self.checked_rows:
                lack = f"{within}, but nothing to hold the rest to"
            return f"No reference, so no pass: {lack}. Give `expect:` rules."
        counts = {noun: len(of_type(self.findings, kind)) for kind, noun in _FAULTS.items()}
        faults = joined([counted(count, noun) for noun, count in counts.items() if count], 4)
        if nodes := self.nodes_to_drain():
            return f"Fail: {faults}. At fault: {joined(nodes, 6)}."
        return f"Fail: {faults}."

    def lines(self) -> Iterator[str]:
        """Yield every finding for a terminal. Faults come last, so that they stay on the screen."""
        yield from texts(of_type(self.findings, NoReference))
        yield from texts(of_type(self.findings, NodesDiffer))
        yield from (f"Warning: {text}" for text in self._warnings())
        yield from (f"Miss: {miss.text}" for miss in reversed(self.misses))
        yield from (f"Failed: {row.text}" for row in of_type(self.findings, FailedRow))
        yield from (f"Unmatched: {rule.text}" for rule in of_type(self.findings, UnmatchedRule))
        yield from (f"Unfinished: {run.text}" for run in of_type(self.findings, UnfinishedRun))

    def findings_for_a_report(self) -> list[Finding]:
        """Return what only a check finds. A report's detectors find the rest for themselves."""
        rows = of_type(self.findings, FailedRow)
        return [
            *self.misses,
            *of_type(self.findings, UnmatchedRule),
            *(row for row in rows if row.status == "unsupported"),
            *of_type(self.findings, UnmatchedValue),
            *of_type(self.findings, NoReference),
        ]

    def _warnings(self) -> list[str]:
        listed_elsewhere = {*_FAULTS, NoReference, NodesDiffer}
        return texts(found for found in self.findings if type(found) not in listed_elsewhere)

    def as_json(self) -> dict[str, Any]:
        failed = of_type(self.findings, FailedRow)
        places = [*(miss.nodes for miss in self.misses), *(row.ran_on for row in failed)]
        differing = of_type(self.findings, NodesDiffer)
        return {
            "verdict": self.verdict,
            "passed": self.verdict == PASS,
            "checked": self.checked_rows,
            "misses": [miss.miss_json() for miss in self.misses],
            "failed": [row.failure_json() for row in failed],
            "nodes": dict(Counter(node for place in places for node in place).most_common()),
            "unmatched": [rule.clause for rule in of_type(self.findings, UnmatchedRule)],
            "unfinished": [run.clause for run in of_type(self.findings, UnfinishedRun)],
            "no_reference": [rows.clause for rows in of_type(self.findings, NoReference)],
            "differences": [found.difference._asdict() for found in differing],
            "warnings": self._warnings(),
            "drain": self.nodes_to_drain(),
            "findings": [finding.as_json() for finding in self.findings],
        }
