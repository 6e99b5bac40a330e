"""What a launcher's process is willing to run when rank 0 asks for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runner.model import variables
from runner.model.case import Case
from runner.model.code import Source


@dataclass(frozen=True)
class Trusted:
    """The operations, code, settings and files of this process's installation and command line."""

    operations: dict[str, Callable[[Any, Any], Case]]  # each operation's `prepare`, by name
    code: dict[str, Source]  # by identity
    settings: frozenset[str]  # library settings, each by `setting_identity`
    files: frozenset[str] = frozenset()  # that may be read, as the command line names them

    @property
    def identities(self) -> frozenset[str]:
        """Rank 0 gets these at the start, so that it can refuse a run that a node would refuse."""
        files = {setting_identity("file", name) for name in self.files}
        return frozenset(self.code) | self.settings | files

    def allows_setting(self, name: str, value: str | None) -> bool:
        return variables.is_harmless(name, value) or setting_identity(name, value) in self.settings


def setting_identity(name: str, value: str | None) -> str:
    return name if value is None else f"{name}={value}"
