"""A figure as users declare it. Configs are checked against this, so it imports no plotting."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from runner.config.schema import DTYPE_ALIASES
from runner.config.sizes import parse_counts, parse_sizes
from runner.errors import UsageError, brief, choose
from runner.results import cells
from runner.results.columns import AXES, COLUMNS, METRICS

_DIMENSIONS = ("size_bytes", "requested_bytes", "n", *AXES)
_ALIASES = {"size": "size_bytes", "sizes": "size_bytes", "gpus": "ranks"}
_Y_ALIASES = {"time": "time_s", "algbw": "algbw_gb_s", "busbw": "busbw_gb_s", "gflops": "gflop_s"}


@dataclass(frozen=True)
class Declared:
    x: str | None = None  # by default the size, or n
    y: str = "time_s"
    series: tuple[str, ...] = ()
    facets: tuple[str, ...] = ()
    filter: dict[str, list[Any]] = field(default_factory=dict)
    baseline: dict[str, list[Any]] = field(default_factory=dict)
    size: tuple[float, float] | None = None  # inches
    title: str | None = None
    name: str | None = None

    @classmethod
    def parse(cls, given: object) -> "Declared":
        if not isinstance(given, dict):
            raise UsageError("a figure is a mapping, such as {x: ranks, y: time_s}")
        keys = [key.name for key in fields(cls)]
        values = {
            choose("figure key", k, keys, {"facet": "facets"}): v
            for k, v in given.items()
            if v is not None
        }
        series, facets = (
            tuple(map(_dimension, _listed(values.get(k, [])))) for k in ("series", "facets")
        )
        wanted, size = _conditions(values.get("filter", {}), None), values.get("size")
        if isinstance(size, str) and size.lower().endswith(
            "b"
        ):  # a message's size, not the paper's
            wanted, size = wanted | _conditions({"requested_bytes": size}, None), None
        return cls(
            _dimension(values["x"]) if "x" in values else None,
            choose("figure y", values.get("y", "time_s"), METRICS, _Y_ALIASES),
            series,
            facets,
            wanted,
            _conditions(values.get("baseline", {}), series[0] if series else "strategy"),
            None if size is None else _inches(size),
            brief(values["title"], 200) if "title" in values else None,
            re.sub(r"[^\w-]", "_", str(values["name"]))[:60] if "name" in values else None,
        )


def _dimension(name: object) -> str:
    return choose("column", name, _DIMENSIONS, _ALIASES)


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else str(value).split(",")


def _conditions(given: object, bare: str | None) -> dict[str, list[Any]]:
    """From a mapping, or from `column=value,value` texts. A bare value is of the column `bare`."""
    if not isinstance(given, Mapping):
        texts = [str(text) for text in (given if isinstance(given, list | tuple) else [given])]
        if bare is None and not all("=" in text for text in texts):
            raise UsageError(f"filter '{brief(given)}' is not column=value")
        given = dict(text.partition("=")[::2] if "=" in text else (bare, text) for text in texts)
    assert isinstance(given, Mapping)
    return {(column := _dimension(name)): _values(column, value) for name, value in given.items()}


def _values(column: str, given: object) -> list[Any]:
    if column.endswith("_bytes") or column == "n":
        return (parse_counts if column == "n" else parse_sizes)(given, key=column)
    if column == "dtype":
        given = [DTYPE_ALIASES.get(str(name).lower(), name) for name in _listed(given)]
    try:
        return [cells.reader(COLUMNS[column], ".")(str(value)) for value in _listed(given)]
    except ValueError as error:
        raise UsageError(f"{column} '{brief(given)}' {error}") from None


def _inches(given: object) -> tuple[float, float]:
    try:
        width, height = map(
            float, _listed(given.replace("x", ",") if isinstance(given, str) else given)
        )
    except (TypeError, ValueError):
        width = height = 0
    if not (2 <= width <= 40 and 2 <= height <= 40):
        raise UsageError(
            f"figure size '{brief(given)}' is not WIDTHxHEIGHT, of 2 to 40 inches each"
        )
    return width, height
