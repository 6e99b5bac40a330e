"""Shell completion, through the console script."""

import os
from collections.abc import Iterable

from runner import operations
from runner.cli.main import SUBCOMMANDS
from runner.config import catalog
from runner.model import axes, code
from runner.model.errors import choose
from runner.model.job import LISTED_GROUPS, keys

_BASH = "complete -o default -o nospace -C 'busbench --complete bash' busbench"
_SCRIPTS = {
    "bash": _BASH,
    "zsh": "_busbench() {\n"
    '  compadd -Q -S "" -- ${(f)"$(COMP_LINE=$LBUFFER busbench --complete zsh)"}'
    " || _files\n}\ncompdef _busbench busbench",
    "fish": "complete -c busbench -a '(COMP_LINE=(commandline -cp) busbench --complete fish)'",
}


def main(arguments: list[str]) -> int:
    """`--completion SHELL` prints the script to install; the script calls `--complete SHELL`."""
    asked = arguments[1] if len(arguments) > 1 else "bash"
    action, _, shell = asked.rpartition("=")  # Hydra writes install=bash
    shell = choose("shell", shell, _SCRIPTS)
    if arguments[0] != "--complete" and action != "query":
        print(_SCRIPTS[shell])
        return 0
    line = os.environ.get("COMP_LINE", "")
    words = line[: int(os.environ.get("COMP_POINT", len(line)))].split(" ")
    for match in _matches([word for word in words[1:-1] if word], words[-1]):
        # Bash takes `=` for the start of a new word.
        print(match.partition("=")[2] if shell == "bash" and "=" in words[-1] else match)
    return 0


def _matches(before: list[str], word: str) -> list[str]:
    if before and before[0] in SUBCOMMANDS:
        return []  # the shell then offers files
    key, equals, typed = word.partition("=")
    if equals:
        done = word.removesuffix(typed.rpartition(",")[2])
        candidates = [done + value for value in _values(key.lstrip("+"))]
    else:
        names = dict.fromkeys(["+experiment", "experiment", "code", *LISTED_GROUPS, *keys()])
        candidates = [*(() if before else SUBCOMMANDS), *(f"{key}=" for key in names)]
    return [candidate for candidate in candidates if candidate.startswith(word)]


def _values(key: str) -> Iterable[str]:
    if key in LISTED_GROUPS:
        return catalog.options(key)
    if key in keys() and (keys()[key].choices or _is_switch(key)):
        return keys()[key].choices or ("true", "false")
    known: dict[str, Iterable[str]] = {
        "experiment": catalog.presets(),
        "operation": [*operations.known(), *code.installed("operations")],
        "variant": sorted(
            {name for operation in operations.known().values() for name in operation.variants}
        ),
    }
    return known.get(key, ())


def _is_switch(key: str) -> bool:
    axis = axes.DECLARED.get(key)
    return isinstance(keys()[key].default, bool) or bool(axis and axis.type is bool)
