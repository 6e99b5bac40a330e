"""The end of a run that has `expect:` rules or `verdict=true`: a pass or a fail, and its files."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from runner.analysis.acceptance.result import FAIL, Checked
from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.diagnosis.search import diagnose
from runner.commands import check
from runner.results import folder as files
from runner.results import saved
from runner.results.saved import Saved


@dataclass(frozen=True)
class Verdict:
    checked: Checked
    diagnosis: Diagnosis | None  # with verdict=true

    @classmethod
    def of(cls, results: Saved, diagnosis: Diagnosis | None = None) -> "Verdict | None":
        """None unless a run asked for one. `diagnosis` is a thorough one that is at hand."""
        if not (results.asks("expect") or results.asks("verdict")):
            return None
        diagnosis = _diagnosis(results, diagnosis) if results.asks("verdict") else None
        return cls(check.against(results), diagnosis)

    @property
    def failed(self) -> bool:
        """Having no reference fails no run: nothing went wrong in it."""
        return self.checked.verdict == FAIL or bool(self.diagnosis and self.diagnosis.found)

    def sentence(self) -> str:
        if self.failed and self.checked.verdict != FAIL:
            return "Fail: the diagnosis has a finding."
        return self.checked.sentence()

    def lines(self) -> list[str]:
        *details, _ = self.checked.lines()
        if self.diagnosis:  # the check has the failed rows and the retests already
            details += [t for t in self.diagnosis.remarks() if t not in self.checked.warnings]
            details += replace(self.diagnosis, failed=[]).findings()
        return [*details, self.sentence()]

    def write(self, out: Path) -> None:
        for name, part in (("check.json", self.checked), ("diagnosis.json", self.diagnosis)):
            if part:
                files.replace(out / name, (json.dumps(part.as_json(), indent=1) + "\n").encode())


def _diagnosis(results: Saved, of_all: Diagnosis | None) -> Diagnosis:
    """Of the presets that ask for one: another in the same sweep may be slow on purpose."""
    every = {str(job.get("experiment")) for job in results.jobs}
    asking = {str(job.get("experiment")) for job in results.jobs if job.get("verdict")}
    others = results.table["experiment"].isin(every - asking)
    if others.any():
        return diagnose(Saved(results.table[~others], results.files))
    return of_all or diagnose(results)


def without_a_report(folder: Path) -> Verdict | None:
    if verdict := Verdict.of(saved.load([folder])):
        verdict.write(folder)
    return verdict
