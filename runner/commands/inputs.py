"""Open the results that a command is given, and choose where its output goes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from runner.analysis.history.replacement import WholeRuns
from runner.analysis.overview import MOST_SHOWN_RUNS
from runner.model.errors import UsageError
from runner.results import digest, saved
from runner.results import folder as files
from runner.results.saved import Saved

PathLike = str | os.PathLike[str]
Results = pd.DataFrame | PathLike | Sequence[PathLike]


def opened(results: Results) -> Saved:
    if isinstance(results, pd.DataFrame):
        return saved.from_table(results)
    return saved.load(paths_in(results))


def opened_over_time(results: Results, for_figures: bool = False) -> Saved:
    """Open results to judge their present state. Of a run that is history, the digest is enough.

    A year of a large cluster's rows would not fit in memory. With `for_figures`, all rows are read
    all the same if the latest run declares figures of its own.
    """
    if isinstance(results, pd.DataFrame):
        return opened(results)
    labelled = saved.files_in(paths_in(results))
    if len(labelled) <= MOST_SHOWN_RUNS:
        return saved.read(labelled)
    digests = {label: found for label, file in labelled.items() if (found := digest.read(file))}
    whole_runs = WholeRuns(digests.values())
    past = {label: run for label, run in digests.items() if whole_runs.after(run).replace_all()}
    recent = saved.read({label: file for label, file in labelled.items() if label not in past})
    if for_figures and past and recent.figures:
        return saved.read(labelled)
    return replace(recent, earlier=list(past.values()))


def paths_in(given: PathLike | Sequence[PathLike]) -> list[Path]:
    if isinstance(given, str | os.PathLike):
        return [Path(given)]
    return [Path(path) for path in given]


def destination(results: Saved, out: Path | None, command: str) -> Path:
    """Return the folder for output about `results`: `out`, else their own, else a new one."""
    folders = [file.parent for file in results.files.values()]
    if out is None:
        is_one_whole_folder = len(folders) == 1 and results.whole_files and not results.earlier
        if is_one_whole_folder and os.access(folders[0], os.W_OK):
            out = folders[0]
        else:
            out = files.new_path(command)
    is_their_own = out.resolve() in {folder.resolve() for folder in folders}
    if os.path.exists(out / files.RESULTS) and not is_their_own:
        raise UsageError(f"{out} holds another run's results and report. Name another --out")
    files.writable(out)
    return out
