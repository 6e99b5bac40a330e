"""The run itself: measure what a request asks for, and end each folder with its report."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from runner.commands.conclude import Audience, conclude
from runner.engine import run as engine
from runner.engine.measure.progress import Observer
from runner.engine.measure.request import Finished, Request
from runner.harness.supervisor.pool import Pool
from runner.model.errors import UsageError

if TYPE_CHECKING:
    from runner.report.html.document import Document


class Listener(Observer, Audience):
    """Also hears how each folder ends. This one ignores it all."""

    def finished(self, finished: Finished) -> None:
        """Measuring has ended, and the report is yet to be made."""

    def concluded(self, finished: Finished) -> None:
        """Everything is written."""

    def compared(self, page: "Document", path: Path) -> None:
        """A rerun has been compared with the first run."""


def run(request: Request, pool: Pool, listener: Listener) -> Iterator[tuple[Path, int]]:
    """Yield each result folder with its exit code.

    If a run was stopped early, the rows so far get their report, and then the cause is raised.
    """
    jobs = request.composition.jobs
    predicts = any(job.predict.nodes is not None for job in jobs)
    for finished in engine.run(request, pool, listener):
        listener.finished(finished)
        verdict = None
        problem = finished.stopped
        if predicts and not problem:
            from runner.commands import predict_run  # needs pandas, which is slow to load

            try:
                predict_run.predict(finished.folder, jobs, listener.message)
            except UsageError as error:  # the measurements still get their report
                problem = error
        if not isinstance(finished.stopped, OSError):  # such as a full disk
            verdict = conclude(
                finished.folder,
                listener,
                with_a_report=request.composition.jobs[0].report,
                is_judged=request.is_judged,
            )
        listener.concluded(finished)
        if problem:
            raise problem
        yield finished.folder, 1 if verdict and not verdict.passed else finished.exit_code
