"""A strategy and its arguments, as `draw` and `predict` take them."""

from collections.abc import Sequence
from typing import Any

import yaml

from runner.model import code
from runner.model.code import Source
from runner.model.errors import UsageError, brief, choose
from runner.schedules.strategy import LIBRARIES, Strategy, shipped


def strategy_named(name: str) -> Strategy:
    if name.endswith(".py"):
        return Strategy(Source.of_file("strategy", name))
    known = shipped() | code.installed("strategies")
    if name in LIBRARIES and name not in known:
        raise UsageError(f"{name} is no schedule: its steps are the library's own")
    return Strategy(known[choose("strategy", name, known)])


def arguments_in(texts: Sequence[str], known: set[str], command: str) -> dict[str, Any]:
    """Read a strategy's arguments from texts such as `group=2` or `strategy.group=2`."""
    found: dict[str, Any] = {}
    for text in texts:
        name, equals, value = text.removeprefix("strategy.").partition("=")
        if not equals or name not in known:
            takes = ", ".join(f"{name}=VALUE" for name in sorted(known)) or "no arguments"
            raise UsageError(
                f"'{brief(text)}': this strategy takes {takes}. See `busbench {command} --help`"
            )
        if name in found:
            raise UsageError(f"{name} is given twice")
        try:
            found[name] = yaml.safe_load(value)
        except (yaml.YAMLError, RecursionError):
            raise UsageError(f"cannot read the value of '{brief(text)}'") from None
    return found
