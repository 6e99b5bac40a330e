"""Find the files and variables that a command names, and remember them for its result folder.

A rerun finds them among the first run's copies, whatever this machine has under the same names.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from runner.model.code import Source
from runner.model.errors import UsageError, brief
from runner.model.paths import with_home

Found = TypeVar("Found", Path, Path | None)
PRESET = "experiment"
PRIMARY = "--config-name"


class Reference(NamedTuple):
    """How a command names a file."""

    key: str
    value: str
    named_in: Path | None = None  # the preset that builds on this one


@dataclass(frozen=True)
class FirstRun:
    """What a rerun takes from the run that it repeats. For any other command this is empty."""

    copies: dict[Reference, Path] = field(default_factory=dict)
    code: dict[tuple[str, str], Source] = field(default_factory=dict)  # by key and name
    variables: dict[str, str] = field(default_factory=dict)  # they stand in for unset ones
    parts: list[int] | None = None  # which of the presets' parts to run; None is all
    inherited: frozenset[str] = frozenset()  # the keys that only the first command line gave


@dataclass
class NamedFiles:
    first_run: FirstRun = field(default_factory=FirstRun)
    found: dict[Reference, Path] = field(default_factory=dict)
    options: dict[str, Path] = field(default_factory=dict)  # users' files, by config path
    variables: dict[str, str] = field(default_factory=dict)
    # A preset may name a strategy that an override replaces. It must still be known in a rerun.
    strategies: set[str] = field(default_factory=set)

    def find(self, reference: Reference, search: Callable[[], Found]) -> Found:
        """Return the first run's copy if there is one, or else what `search` finds."""
        if copy := self.first_run.copies.get(reference):
            if not copy.is_file():
                raise UsageError(_lacking(reference, copy))
            self.found[reference] = copy
            return copy
        path = search()
        if path:
            self.found[reference] = path
        return path

    def did_without(self, preset: object, named_in: Path) -> bool:
        """Return whether a saved preset names an optional one that the first run did not find."""
        copies = self.first_run.copies
        is_saved = named_in in copies.values()
        return is_saved and Reference(PRESET, str(preset), named_in) not in copies

    def path(self, key: str, value: str) -> Path:
        """Return the file that a setting such as `matrix=traffic.csv` names."""
        return self.find(Reference(key, value), lambda: with_home(value))


def _lacking(reference: Reference, copy: Path) -> str:
    remedy = "Put the file there"
    if reference.key not in (PRESET, PRIMARY):
        remedy += f", or give {reference.key}=FILE"
    return f"the first run read {brief(reference.value, 200)}, and {copy} is missing. {remedy}"
