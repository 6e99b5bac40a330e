"""Check the file that `file=` names. A run only ever reads it."""

import os

from runner.config.overrides import CommandLine
from runner.model.errors import UsageError, brief
from runner.model.paths import with_home


def typed_names(command_line: CommandLine) -> list[str]:
    """Return the values of `file=` that the command line writes out."""
    text = command_line.settings.get("file")
    values = [] if text is None else command_line.values("file", text)
    return [str(value) for value in values if value is not None]


def require_readable(name: str, command_line: CommandLine) -> None:
    shown = f"file={brief(name, 200)}"
    if name not in typed_names(command_line):
        raise UsageError(f"{shown} names a file, so it must be written out on the command line")
    path = with_home(name)
    if not os.path.isfile(path):
        what = "it is not a plain file" if os.path.exists(path) else "there is no such file"
        raise UsageError(f"{shown}: {what}")
    if not os.access(path, os.R_OK):
        raise UsageError(f"{shown}: you may not read it")
    if not path.stat().st_size:
        raise UsageError(f"{shown}: the file is empty")
