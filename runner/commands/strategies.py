"""A strategy and its arguments, as `draw` and `predict` take them."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import yaml

from runner.model import code, limits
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
    for name, value in _by_name(texts, known, command).items():
        try:
            found[name] = yaml.safe_load(value)
        except (yaml.YAMLError, RecursionError):
            raise UsageError(f"cannot read the value of '{name}={brief(value)}'") from None
    return found


def swept_arguments(texts: Sequence[str], known: set[str], command: str) -> list[dict[str, Any]]:
    """Return each combination of arguments. The texts are read as a run reads `strategy.a=2,16`."""
    if not texts:
        return [{}]
    from runner.config.overrides import CommandLine, as_text  # needs Hydra, which is slow to load

    values = {}
    for name, text in _by_name(texts, known, command).items():
        key = f"strategy.{name}"
        if "interval(" in text:
            raise UsageError(f"{key}={brief(text)}: {command} takes no interval; list the values")
        values[name] = CommandLine().values(key, as_text(key, text))
    if math.prod(map(len, values.values())) > limits.JOBS:
        raise UsageError(f"the strategies' arguments make more than {limits.JOBS:,} combinations")
    return [dict(zip(values, each, strict=True)) for each in product(*values.values())]


def _by_name(texts: Sequence[str], known: set[str], command: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.removeprefix("strategy.").partition("=")
        if not equals or name not in known:
            takes = ", ".join(f"{name}=VALUE" for name in sorted(known)) or "no arguments"
            raise UsageError(
                f"'{brief(text)}': this strategy takes {takes}. See `busbench {command} --help`"
            )
        if name in found:
            raise UsageError(f"{name} is given twice")
        found[name] = value
    return found
