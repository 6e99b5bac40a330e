"""Open the results that a command is given, and choose where its output goes."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from runner.model.errors import UsageError
from runner.results import folder as files
from runner.results import saved
from runner.results.saved import Saved

PathLike = str | os.PathLike[str]
Results = pd.DataFrame | PathLike | Sequence[PathLike]


def opened(results: Results) -> Saved:
    if isinstance(results, pd.DataFrame):
        return saved.from_table(results)
    return saved.load(paths_in(results))


def paths_in(given: PathLike | Sequence[PathLike]) -> list[Path]:
    if isinstance(given, str | os.PathLike):
        return [Path(given)]
    return [Path(path) for path in given]


def destination(results: Saved, out: Path | None, command: str) -> Path:
    """Return the folder for output about `results`: `out`, else their own, else a new one."""
    folders = [file.parent for file in results.files.values()]
    if out is None:
        is_one_whole_folder = len(folders) == 1 and results.whole_files
        if is_one_whole_folder and os.access(folders[0], os.W_OK):
            out = folders[0]
        else:
            out = files.new_path(command)
    is_their_own = out.resolve() in {folder.resolve() for folder in folders}
    if os.path.exists(out / files.RESULTS) and not is_their_own:
        raise UsageError(f"{out} holds another run's results and report. Name another --out")
    files.writable(out)
    return out
