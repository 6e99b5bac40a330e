"""`key=value` as settings: each known key with the values it takes, more than one in a sweep."""

import re
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, QuotedString
from hydra.errors import HydraException

from runner import limits
from runner.config import catalog
from runner.config.schema import GROUPS
from runner.errors import UsageError, brief, hint
from runner.results.variables import LIBRARY_VARIABLE

Settings = dict[str, list[Any]]

_RENAMED = {"hydra.run.dir": "out", "hydra.sweep.dir": "out"} | {
    f"{group}.name": group for group in GROUPS
}
_MEANT = {"ranks": "gpus", "size": "sizes", "op": "operation", "output": "out", "nodes": "gpus"}
_VERBATIM = ("out", "function")  # paths, in which commas and brackets mean nothing


def parse_arguments(arguments: list[str]) -> Settings:
    settings: Settings = {}
    for argument in arguments:
        name, equals, text = argument.partition("=")
        if not equals:
            raise UsageError(_not_an_override(argument))
        key = known_key(name.strip().lstrip("+"))
        settings[key] = [text] if key in _VERBATIM else parse_values(key, text)
    return settings


def known_key(name: str) -> str:
    """The schema's spelling of a key. A `+` does not make an unknown key acceptable."""
    name = _RENAMED.get(name, name)
    if LIBRARY_VARIABLE.fullmatch(name):
        return f"env.{name}"
    known = ["experiment", *GROUPS, *catalog.keys()]
    if name in known or re.fullmatch(r"env\.\w+|figure\.\w+|figure\.filter\.\w+", name):
        return name
    if name.startswith("hydra"):
        raise UsageError(
            f"'{brief(name)}': Hydra's own settings are not used; out= names the folder"
        )
    leaves = {key.split(".")[-1]: key for key in known if "." in key}
    meant = _MEANT.get(name) or leaves.get(name)
    advice = f"Did you mean {meant}?" if meant else hint(name, known)
    raise UsageError(f"unknown key '{brief(name)}'. {advice}")


def parse_values(key: str, text: str) -> list[Any]:
    """The values of `key=text` in Hydra's grammar: `2,4,8`, `range(1,5)`, `glob(*)`, `[1,2]`."""
    if len(text) > limits.ARGUMENT_LENGTH or sum(map(text.count, "[{(")) > 64:
        raise UsageError(f"{key}={brief(text)} is too long or too deeply nested")
    if not text.strip():
        raise UsageError(f"{key}= has no value")
    if key == "experiment" and not text.startswith(("'", '"', "glob(", "choice(")):
        return [name.strip() for name in text.split(",")]  # file names, in any alphabet
    if re.search(r"(sort|shuffle|int|float|str|bool)\s*\(.*range", text):  # would expand it whole
        raise UsageError(f"{key}={brief(text)}: write the range by itself")
    try:
        override = OverridesParser.create().parse_override(f"key={' '.join(text.split())}")
        value = override.value()
        if isinstance(value, Glob):
            if key not in (*GROUPS, "experiment"):
                raise UsageError(f"{key}={brief(text)}: glob() is for config groups")
            values: list[Any] = value.filter(
                list(catalog.presets() if key == "experiment" else catalog.options(key))
            )
        elif override.is_sweep_override():
            values = list(islice(override.sweep_iterator(), limits.JOBS + 1))
        else:
            values = [value]
    except (HydraException, ValueError, ArithmeticError):
        raise UsageError(
            f"cannot read {key}={brief(text)}. Write a value, a sweep (2,4,8) or a list ([1,2]), "
            "and put text with other punctuation in quotes"
        ) from None
    if not values:
        raise UsageError(f"{key}={brief(text)} has no value")
    return [_plain(value) for value in values]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def _not_an_override(word: str) -> str:
    if word in catalog.presets() or word.endswith((".yaml", ".yml")):
        return f"'{brief(word)}' is not key=value. Did you mean +experiment={brief(word)}?"
    if word.lower() in ("b", "kb", "mb", "gb", "kib", "mib", "gib"):
        return f"'{word}' stands alone. Write a size without the space (sizes=1{word}) or in quotes"
    return f"'{brief(word)}' is not key=value. See --help"
