"""`code=DIR`: offer a folder's Python files as strategies and operations, without running them."""

import ast
import os
import symtable

from runner.model import imports
from runner.model.code import Source
from runner.model.collectives import COLLECTIVES
from runner.model.errors import UsageError, brief
from runner.model.paths import with_home

KEY = "code"
HELP = "a folder whose Python files become strategies and operations by name; command line only"
_DEFINING_NAMES = {"strategy": set(COLLECTIVES), "operation": {"prepare"}}


def sources(name: str) -> dict[tuple[str, str], Source]:
    """Return the folder's strategies and operations, by key and name."""
    folder = with_home(name)
    shown = f"code={brief(name, 200)}"
    if os.path.isfile(folder):
        raise UsageError(f"{shown} is a file. Name its folder: code={brief(folder.parent, 200)}")
    if not os.path.isdir(folder):
        raise UsageError(f"{shown}: there is no such folder")
    found: dict[tuple[str, str], Source] = {}
    for path in sorted(folder.glob("[!_.]*.py")):
        if path.is_file():
            source = Source.of_file(KEY, str(path))
            found |= {(key, source.name): source for key in _keys_of(source)}
    if not found:
        raise UsageError(
            f"{shown} has no Python file that defines a collective, such as all_reduce(n), or an "
            "operation's prepare(point, context)"
        )
    return found


def _keys_of(source: Source) -> list[str]:
    """Return what a file is, by the names at its top. A module of helpers is nothing.

    A file that cannot be read this way counts as both, so that naming it shows its fault.
    """
    try:
        tree = ast.parse(source.text or b"")
        table = symtable.symtable(ast.unparse(tree), source.location, "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return list(_DEFINING_NAMES)
    symbols = table.get_symbols()
    imported = {each.get_name() for each in symbols if each.is_imported()} - _from_libraries(tree)
    defined = {each.get_name() for each in symbols if each.is_assigned()} | imported
    return [key for key, names in _DEFINING_NAMES.items() if names & defined]


def _from_libraries(tree: ast.Module) -> set[str]:
    """Return the names that only look like a strategy's: functools' `reduce`, torch's `gather`."""
    return {
        alias.asname or alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and imports.is_standard_or_torch(node.module)
        for alias in node.names
    }
