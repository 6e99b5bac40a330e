"""Read `expect:` rules, from a config or from a file of their own."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from runner.config import documents
from runner.model import limits
from runner.model.errors import UsageError, brief, choose
from runner.model.expectation import Expectation
from runner.model.figure.selectors import conditions_in
from runner.model.measures import MEASURE_ALIASES, MEASURES
from runner.model.paths import with_home

_EXAMPLE = "{where: {operation: all_reduce, size: 8GiB}, min: {busbw_gb_s: 400}}"


def read(path: Path) -> list[Any]:
    """Return a file's rules as they were written, if they are sound. The file may be a preset."""
    content = documents.read(with_home(path), bare_list="expect").content
    parts = content["parts"] if isinstance(content.get("parts"), list) else []
    given = [
        part["expect"]
        for part in (content, *parts)
        if isinstance(part, dict) and part.get("expect")
    ]
    if not given:
        raise UsageError(f"{path} has no rules. Write `expect:` and a list of {_EXAMPLE}")
    try:
        rules = [rule for each in given for rule in listed(each)]
        parse(rules)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return rules


def listed(given: object) -> list[Any]:
    if not isinstance(given, list | dict):
        raise UsageError(f"expect is a list of rules such as {_EXAMPLE}, not '{brief(given)}'")
    return given if isinstance(given, list) else [given]


def parse(given: object) -> list[Expectation]:
    if len(rules := listed(given)) > limits.RULES:
        raise UsageError(f"expect has more than the limit of {limits.RULES} rules")
    found = []
    for number, rule in enumerate(rules, 1):
        try:
            found.append(_rule(number, rule))
        except UsageError as error:
            raise UsageError(f"expect, rule {number}: {error}") from None
    return found


def _rule(number: int, given: object) -> Expectation:
    if not isinstance(given, dict):
        raise UsageError(f"'{brief(given)}' is not a mapping such as {_EXAMPLE}")
    rule = _by_name(given, "key", ("where", "min", "max"), {"filter": "where"})
    where = rule.pop("where", None) or {}
    bounds = {bound: _limits(bound, values) for bound, values in rule.items()}
    if not bounds:
        raise UsageError("it has neither min nor max")
    for column, least in bounds.get("min", {}).items():
        if least > bounds.get("max", {}).get(column, math.inf):
            raise UsageError(f"its min of {column} is above its max")
    text = ", ".join(f"{k}={v}" for k, v in where.items()) if isinstance(where, dict) else where
    return Expectation(
        name=f"rule {number} ({brief(text, 200)})" if text else f"rule {number}",
        where=conditions_in(where, None, {}),
        limits=tuple(
            (column, bound, limit) for bound in bounds for column, limit in bounds[bound].items()
        ),
    )


def _limits(bound: str, given: object) -> dict[str, float]:
    if not (isinstance(given, dict) and given):
        raise UsageError(f"{bound} maps columns to limits, such as {{busbw_gb_s: 400}}")
    found = _by_name(given, "column", MEASURES, MEASURE_ALIASES)
    return {column: _number(column, value) for column, value in found.items()}


def _by_name(
    given: dict[Any, Any], what: str, names: Iterable[str], aliases: Mapping[str, str]
) -> dict[str, Any]:
    """Return `given` with its keys in their standard spelling."""
    found = {choose(what, name, names, aliases): value for name, value in given.items()}
    if len(found) < len(given):
        raise UsageError(f"two of {brief(', '.join(map(str, given)))} are the same {what}")
    return found


def _number(column: str, given: object) -> float:
    try:
        value = float(str(given))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        example = "50e-6, in seconds" if MEASURES[column].is_time else "400, in the column's unit"
        raise UsageError(f"the limit of {column}, '{brief(given)}', is not a number like {example}")
    return value
