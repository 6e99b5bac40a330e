"""The `rerun` command: repeat a saved run, and compare the new results with the first."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from runner.commands import compare, run
from runner.engine.measure.request import Request
from runner.engine.rerun.command import Rerun
from runner.harness.multinode import launcher_env
from runner.harness.supervisor.pool import Pool
from runner.model.errors import UsageError
from runner.model.paths import with_home
from runner.report.sections.comparison.page import Side
from runner.results import saved


def request_for(command: Rerun) -> Request:
    """Compose the jobs. This is the first step that runs the saved code."""
    request = Request.of(command.overrides, command.folders, command.config_name, command.first_run)
    for job in request.composition.jobs:
        if job.out and with_home(job.out).resolve() == command.folder.resolve():
            raise UsageError(
                f"out={job.out} is the folder that is repeated, and the comparison needs its "
                "results. Name another out"
            )
    if request.composition.ignores_code_folder():
        _refuse_to_time_saved_code(request)
    words = ["rerun", str(command.folder), *Request.without_destination(command.typed)]
    return replace(
        request,
        command=f"{launcher_env.command()} -m runner {shlex.join(words)}",
        repeated=command.folder,
    )


def _refuse_to_time_saved_code(request: Request) -> None:
    """Whoever gives `code=DIR` would take the saved code's times for those of the new code."""
    for job in request.composition.jobs:
        for key, source in job.code.items():
            if source.is_copy:
                raise UsageError(
                    f"code= replaces nothing, so the saved {source.name}.py would run. To time "
                    f"another file, give {key}=FILE.py"
                )


def rerun(command: Rerun, pool: Pool, listener: run.Listener) -> Iterator[tuple[Path, int]]:
    """Yield each new result folder with its run's exit code, whatever the comparison finds."""
    for folder, code in run.run(request_for(command), pool, listener):
        try:
            first, new = _side(command.folder), _side(folder)
            result = compare.compare(first.saved, new.saved)
        except UsageError as error:
            listener.message(f"note: there is no comparison with the first run: {error}")
        else:
            listener.compared(compare.write(result, first, new, folder), folder / compare.PAGE)
        yield folder, code


def _side(folder: Path) -> Side:
    return Side(str(folder), saved.load([folder]))
