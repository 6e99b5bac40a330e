"""How a run that was started from Python tells its caller what happens."""

import warnings

from runner.commands.run import Listener
from runner.engine.measure.progress import describe, unused_key
from runner.model.columns import Row
from runner.model.errors import InputWarning


class Warnings(Listener):
    def unused(self, key: str) -> None:
        warnings.warn(unused_key(key), InputWarning, stacklevel=1)


class Progress(Warnings):
    """One line that rewrites itself, which notebooks show without any widget."""

    _done = 0
    _total = 0

    def message(self, line: str) -> None:
        print(line, flush=True)

    def expect(self, points: int) -> None:
        if self._done:
            print(flush=True)
        self._done = 0
        self._total = points

    def measured(self, row: Row) -> None:
        self._done += 1
        line = f"[{self._done}/{max(self._total, self._done)}] {describe(row, self.swept)}"
        print(f"\r{line[:100]:<100}", end="", flush=True)
