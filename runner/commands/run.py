"""The run itself: measure what a request asks for, and end each folder with its report."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from runner.engine import run as engine
from runner.engine.measure.progress import Observer
from runner.engine.measure.request import Finished, Request
from runner.harness.supervisor.pool import Pool

if TYPE_CHECKING:
    from runner.analysis.verdict import Verdict
    from runner.report.html.document import Document


class Listener(Observer):
    """Also hears how each folder ends. This one ignores it all."""

    def finished(self, finished: Finished) -> None:
        """Measuring has ended, and the report is yet to be made."""

    def reported(self, page: "Document") -> None:
        pass

    def judged(self, verdict: "Verdict") -> None:
        """A run without a report has its verdict."""

    def concluded(self, finished: Finished) -> None:
        """Everything is written."""


def run(request: Request, pool: Pool, listener: Listener) -> Iterator[tuple[Path, int]]:
    """Yield each result folder with its exit code.

    If a run was stopped early, the rows so far get their report, and then the cause is raised.
    """
    for finished in engine.run(request, pool, listener):
        listener.finished(finished)
        verdict = None
        if not isinstance(finished.stopped, OSError):  # such as a full disk
            verdict = _conclude(finished.folder, request, listener)
        listener.concluded(finished)
        if finished.stopped:
            raise finished.stopped
        yield finished.folder, 1 if verdict and not verdict.passed else finished.exit_code


def _conclude(folder: Path, request: Request, listener: Listener) -> "Verdict | None":
    """The imports wait until here, since pandas and matplotlib take a second to load."""
    if request.composition.jobs[0].report:
        from runner.commands import inputs, report

        return report.report(inputs.opened(folder), folder, show=listener.reported).overview.verdict
    if not request.is_judged:
        return None
    from runner.commands.check import judge_folder

    verdict = judge_folder(folder)  # it may be another folder of the same sweep that asks for one
    if verdict:
        listener.judged(verdict)
    return verdict
