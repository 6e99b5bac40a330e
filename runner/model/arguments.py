"""The keyword arguments of a user's function, which `strategy.NAME=` and `operation.NAME=` set."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from runner.model.errors import UsageError

NO_DEFAULT = inspect.Parameter.empty
_PLAIN = (bool, int, float, str, list, tuple)  # defaults that a column can show


def keywords(function: Callable[..., Any], positional: int) -> dict[str, Any]:
    """Return the function's parameters after the first `positional`, with their defaults."""
    parameters = list(inspect.signature(function).parameters.values())
    return {
        parameter.name: parameter.default
        for parameter in parameters[positional:]
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }


def values(
    defaults: Mapping[str, Any], chosen: Mapping[str, Any], key: str, function: str
) -> dict[str, Any]:
    """Return the arguments that a row records, each from `chosen` or with its default."""
    found = {}
    for name, default in sorted(defaults.items()):
        if name in chosen or isinstance(default, _PLAIN):
            found[name] = chosen.get(name, default)
        elif default is NO_DEFAULT:
            raise UsageError(f"{function} needs {key}.{name}=VALUE")
    return found
