"""What all figures and tables of one report share: the series that exist, and their names.

Like a matplotlib style, a scheme is in force within a `with` block. Outside one, each figure knows
only its own rows and its own keys.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import pandas as pd

from runner.analysis.table import grouping
from runner.model.axes import ARGUMENTS, SIZE_AXES, find
from runner.model.columns import TRACED
from runner.model.errors import InputWarning, brief, hint
from runner.model.figure.names import Names, parts_of
from runner.report.plotting.ways import Ways, ways_by_family
from runner.results.saved import Saved


@dataclass
class Scheme:
    rows: pd.DataFrame | None = None  # all of the report's, whether or not they were measured
    names: Names = field(default_factory=Names)
    shown: set[tuple[str, str]] = field(default_factory=set)  # each name so far, and its context

    @classmethod
    def of(cls, saved: Saved) -> Self:
        rows = saved.located
        if len(saved.basis):
            rows = pd.concat([saved.basis, rows], ignore_index=True)
        return cls(rows, saved.names)

    @cached_property
    def ways(self) -> dict[str, Ways]:
        if self.rows is None:
            return {}
        is_drawn = (self.rows["status"] == "ok") & (self.rows["source"] != TRACED)
        return ways_by_family(self.rows[is_drawn])

    def warn_of_unused_names(self) -> None:
        """Warn of words in `labels` and `order` that refer to nothing. Draw everything first."""
        if not (self.names.labels or self.names.order):
            return
        known = [*sorted(self.shown), *((value, "") for value in self._values())]
        parts = list(dict.fromkeys(part for name, _ in known for part in parts_of(name)))
        for key, words in (("labels", self.names.labels), ("order", self.names.order)):
            for word in words:
                if not any(self.names.refers_to(word, *each) for each in known):
                    message = f"{key} has '{brief(word)}', which names nothing in these results"
                    advice = hint(word, parts[:40])
                    warnings.warn(f"{message}. {advice}".strip(), InputWarning, stacklevel=1)

    def _values(self) -> list[str]:
        """Return every value of every axis, as it would stand in a name."""
        if self.rows is None:
            return []
        found: list[str] = []
        for owner, arguments in ARGUMENTS.items():
            found += dict.fromkeys(grouping.labels(self.rows, [owner, arguments]))
        for axis in (*grouping.axes_of(self.rows), *SIZE_AXES):
            found += map(find(axis).text, self.rows[axis].dropna().unique())
        return found


_IN_FORCE: ContextVar[Scheme | None] = ContextVar("scheme", default=None)


def current() -> Scheme:
    return _IN_FORCE.get() or Scheme()


@contextmanager
def in_force(scheme: Scheme) -> Iterator[Scheme]:
    token = _IN_FORCE.set(scheme)
    try:
        yield scheme
    finally:
        _IN_FORCE.reset(token)
