"""From saved results to findings, tables and the report's files."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

from runner.analysis.detectors import Findings, find
from runner.commands.verdict import Verdict
from runner.model.errors import InputWarning, UsageError
from runner.report import results_page
from runner.report.charts.figures import Options
from runner.report.html import document
from runner.results import folder as files
from runner.results import saved


@dataclass(frozen=True)
class Report:
    results: saved.Saved
    findings: Findings
    page: document.Document
    verdict: Verdict | None

    @classmethod
    def of(cls, results: saved.Saved) -> "Report":
        findings = find(results)
        if verdict := Verdict.of(results, findings.diagnosis):
            verdict.checked.add_to(findings.summary)
            findings.summary.outcome = verdict.sentence()
        page = results_page.document(results, findings, verdict.checked.misses if verdict else ())
        return cls(results, findings, page, verdict)

    def write(self, out: Path, options: Options | None = None) -> None:
        """A declared figure that cannot be drawn is an `InputWarning`."""
        problems = list[str]()
        drawings = results_page.drawings(self.results, self.findings, options, problems)
        asked = bool(self.results.figures or (options and options.extra))
        document.write(self.page, drawings, out, asked=asked)
        if self.verdict:
            self.verdict.write(out)
        for problem in problems:
            warnings.warn(problem, InputWarning, stacklevel=1)


def write_report(folder: Path) -> None:
    Report.of(saved.load([folder])).write(folder)


def destination(results: saved.Saved, out: Path | None, name: str) -> Path:
    """Where output about `results` goes: `out`, else their one folder, else a new one."""
    if out is None:
        (first, *others) = results.files.values()
        out = (
            files.new_path(name) if others or not os.access(first.parent, os.W_OK) else first.parent
        )
    own = {file.parent.resolve() for file in results.files.values()}
    if os.path.exists(out / files.RESULTS) and out.resolve() not in own:
        raise UsageError(f"{out} holds another run's results and report. Name another --out")
    files.writable(out)
    return out
