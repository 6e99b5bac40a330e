"""The columns that a figure or a rule names, and the conditions by which it selects rows."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from runner.model import cells
from runner.model.axes import ARGUMENTS, AXES, IN_BYTES, OWN, STARTED_AT, TAG
from runner.model.columns import COLUMNS
from runner.model.dtypes import DTYPE_ALIASES
from runner.model.errors import UsageError, brief, choose
from runner.model.figure.values import listed
from runner.model.measures import MEASURE_ALIASES, MEASURES
from runner.model.sizes import parse_counts, parse_sizes

ARGUMENT = re.compile(rf"({'|'.join(ARGUMENTS)})\.(\w+)")  # stands for a column of its own
_DIMENSIONS = ("size_bytes", "requested_bytes", "n", *AXES, STARTED_AT)
_ALIASES = {
    "size": "size_bytes",
    "sizes": "size_bytes",
    "gpus": "ranks",
    "nodes": "hosts",
    "block_size": "block_bytes",
}
_HOLD_SETTINGS = (*ARGUMENTS.values(), "library_env")  # their values are themselves name=value


def dimension_named(name: object, own: Mapping[str, type]) -> str:
    """Return the axis or size that `name` stands for. `own` has the columns that a user added."""
    column = x_named(name, own)
    if column == STARTED_AT:
        raise UsageError(
            f"{STARTED_AT} can only be a figure's x, where xlim=2026-11-01..2026-11-07 keeps a "
            "span of time. To choose rows or tell them apart, use run, repeat or a tag"
        )
    return column


def x_named(name: object, own: Mapping[str, type]) -> str:
    """Return the column that `name` stands for as a figure's x: a dimension, or `started_at`."""
    if TAG.fullmatch(tag := re.sub(r"^tags\.", "tag_", str(name))):
        return tag
    text = str(name).removeprefix(OWN)
    if ARGUMENT.fullmatch(text):
        return OWN + text
    column = text if text in own else choose("column", name, (*_DIMENSIONS, *own), _ALIASES)
    return OWN + column if column in own else column


def measure_named(name: object, own: Mapping[str, type]) -> str:
    numbers = [column for column, kind in own.items() if kind is float]
    column = (
        str(name)
        if name in numbers
        else choose("figure y", name, (*MEASURES, *numbers), MEASURE_ALIASES)
    )
    return OWN + column if column in numbers else column


def conditions_in(given: object, bare: str | None, own: Mapping[str, type]) -> dict[str, list[Any]]:
    """Read a mapping, or texts such as `ranks=4,8`. A column that is named again gains values.

    A value without a column is one of the column `bare`.
    """
    texts = given if isinstance(given, list | tuple) else [given]
    pairs = (
        given.items()
        if isinstance(given, Mapping)
        else [pair for text in texts for pair in _pairs(str(text), bare, own)]
    )
    found: dict[str, list[Any]] = {}
    for name, value in pairs:
        column = dimension_named(name, own)
        found.setdefault(column, []).extend(_values(column, value, own))
    return found


def _pairs(text: str, bare: str | None, own: Mapping[str, type]) -> Iterator[tuple[str, str]]:
    """Yield (a, 1), (a, 2) and (b, 3) for `a=1,2,b=3`."""
    column = bare
    setting = None
    for item in re.split(r",(?![^\[]*\])", text):  # not inside [...]
        name, equals, value = (part.strip() for part in item.partition("="))
        if equals and column in _HOLD_SETTINGS and (name == setting or not _is_column(name, own)):
            equals = ""  # in `library_env=A=1,A=2`, the second `A=2` is one more value
        if equals:
            column = dimension_named(name, own)
            setting = value.partition("=")[0]
        if column is None:
            raise UsageError(f"filter '{brief(text)}' is not column=value")
        yield column, value if equals else item.strip()


def _is_column(name: str, own: Mapping[str, type]) -> bool:
    try:
        return bool(x_named(name, own))
    except UsageError:
        return False


def _values(column: str, given: object, own: Mapping[str, type]) -> list[Any]:
    if column in (*IN_BYTES, "n"):
        return (parse_counts if column == "n" else parse_sizes)(given, key=column)
    if column in _HOLD_SETTINGS and isinstance(given, str) and "[" in given:
        given = [given]  # the commas are those of a list in a setting
    if ARGUMENT.fullmatch(column.removeprefix(OWN)):  # it may turn out to be numbers or text
        texts = [str(value) for value in listed(given)]
        return [*texts, *(float(text) for text in texts if re.fullmatch(r"-?\d+(\.\d+)?", text))]
    if column == "dtype":
        given = [DTYPE_ALIASES.get(str(name).lower(), name) for name in listed(given)]
    try:
        kind = COLUMNS.get(column) or own.get(column.removeprefix(OWN), str)
        return [cells.reader(kind, ".")(str(value)) for value in listed(given)]
    except ValueError as error:
        raise UsageError(f"{column} '{brief(given)}' {error}") from None
