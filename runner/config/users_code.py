"""Find the code that a job's strategy and operation name: the user's, or else the shipped one.

A user's file or entry point hides a shipped strategy or operation of the same name. So a name that
a later release adds to busbench never breaks a command that worked before.
"""

import os
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

from runner import operations
from runner.model import code
from runner.model.code import Source
from runner.model.errors import UsageError, brief, choose, hint, named_option
from runner.schedules import strategy

OPERATION_ALIASES = {"h2d": "host_to_device", "d2h": "device_to_host", "d2d": "device_to_device"}
ENTRY_POINT_GROUPS = {"strategy": "strategies", "operation": "operations"}  # by key
_DEFINES = {"strategy": "a collective", "operation": "prepare"}


def shipped_names(key: str) -> Collection[str]:
    """Return the names of busbench's own strategies or operations."""
    if key == "strategy":
        return [*strategy.shipped(), *strategy.LIBRARIES]
    return operations.known()


def installed(key: str) -> dict[str, Source]:
    """Return the strategies or operations of installed packages, by name."""
    return code.installed(ENTRY_POINT_GROUPS[key])


def files_by_name(key: str, values: Sequence[object]) -> dict[str, Source]:
    """Read the Python files among the values of `strategy=` or `operation=`.

    Rows name a file by its stem, so no other value and no entry point may have that name.
    """
    paths = [str(value) for value in values if is_file(value)]
    asked_by_name = [value for value in values if not is_file(value)]
    aliases = OPERATION_ALIASES if key == "operation" else None
    shipped_asked_for = {named_option(name, shipped_names(key), aliases) for name in asked_by_name}
    files: dict[str, Source] = {}
    for path in paths:
        source = Source.of_file(key, path)
        is_taken = source.name in shipped_asked_for or source.name in installed(key)
        if is_taken or files.setdefault(source.name, source) != source:
            raise UsageError(
                f"{key}={brief(path, 200)}: rows name it by the file's stem, and there already is "
                f"{key}={source.name}. Rename the file"
            )
    return files


def is_file(value: object) -> bool:
    return str(value).endswith(".py")


def chosen(key: str, name: object, known: Collection[str]) -> str:
    """Return the strategy or operation that `name` means. A file's stem alone runs no code."""
    aliases = OPERATION_ALIASES if key == "operation" else None
    if named_option(name, known, aliases) is None and os.path.isfile(f"{name}.py"):
        raise UsageError(
            f"unknown {key} '{brief(name)}'. To use your file, give "
            f"{key}={brief(name, 200)}.py on the command line, or code=. for all such files"
        )
    is_a_slip = get_close_matches(str(name)[:100], known, cutoff=0.7)
    if named_option(name, known, aliases) is None and not is_a_slip:
        raise UsageError(
            f"unknown {key} '{brief(name)}'. If it is your own, give code=DIR, where "
            f"{brief(name)}.py defines {_DEFINES[key]}. {hint(str(name), known)}"
        )
    return choose(key, name, known, aliases)


def only_typed(key: str, file: object) -> str:
    """Return the message for a preset that names a Python file."""
    path = Path(str(file))
    return (
        f"code is taken only on the command line. Write {key}: {brief(path.stem)}, and give "
        f"code={brief(path.parent, 200)} there"
    )


def refuse_installed_twice(key: str, name: str) -> None:
    locations = code.entry_points(ENTRY_POINT_GROUPS[key]).get(name, [])
    if len(locations) > 1:
        raise UsageError(
            f"{key}={name} is both {locations[0]}'s and {locations[1]}'s. Rename one entry point"
        )
