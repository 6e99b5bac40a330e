"""What the user sees: a progress bar on a terminal, and plain lines in a pipe."""

import os
import sys

from rich import progress

from runner.engine.measure.progress import Observer, describe, unused_key
from runner.harness.multinode import launcher_env
from runner.model.columns import FAILED, Row
from runner.model.errors import brief


def print_line(line: str = "") -> None:
    try:
        print(brief(line, 5000) if not line.isprintable() else line)
    except BrokenPipeError:  # after `| head`, the results still have to reach the disk
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def is_watched() -> bool:
    """mpirun gives its processes a terminal, even where its own output goes to a file."""
    return sys.stdout.isatty() and not launcher_env.is_under_mpirun()


class Progress(Observer):
    """A bar on a terminal. In a pipe, a line for each point that ran or has a new reason not to."""

    def __init__(self) -> None:
        self._done = self._total = 0
        self._refusals = set[str]()
        self._bar = progress.Progress(
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            refresh_per_second=2,  # drawing takes time from a core that is being measured
            transient=True,
            disable=not is_watched(),
        )
        self._task = self._bar.add_task("")

    def message(self, line: str) -> None:
        print_line(line)

    def unused(self, key: str) -> None:
        print_line(f"note: {unused_key(key)}")

    def expect(self, points: int) -> None:
        self._done, self._total = 0, points
        if points:
            self._bar.reset(self._task, total=points, description="starting workers")
            self._bar.start()
        elif not self._bar.disable:
            self._bar.stop()

    def measured(self, row: Row) -> None:
        self._done += 1
        line, total = describe(row, self.swept), max(self._total, self._done)
        self._bar.update(self._task, completed=self._done, total=total, description=line[:90])
        if row["status"] == "unsupported":
            if row["reason"] in self._refusals:
                return
            self._refusals.add(row["reason"])
        if self._bar.disable or row["status"] in FAILED:
            print_line(f"[{self._done}/{total}] {line}")
