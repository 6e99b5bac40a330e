"""A figure as users declare it, with its keys checked."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from runner.model.axes import STARTED_AT
from runner.model.errors import UsageError, choose
from runner.model.figure import values
from runner.model.figure.names import Names
from runner.model.figure.selectors import conditions_in, dimension_named, measure_named, x_named
from runner.model.figure.values import Limits, Size, listed

TABLE = "table"
KINDS = ("chart", "winners", TABLE)
SCALES = ("linear", "log")
CORNERS = ("upper left", "upper right", "lower right", "lower left")
LEGENDS = ("auto", "top", "bottom", "right", *CORNERS, "none")
_OF_LINES = ("xscale", "yscale", "xlim", "ylim", "ideal", "fastest", "bound")
_NOT_FOR_WINNERS = ("x", "y", "series", "baseline", *_OF_LINES)
_NOT_FOR_TABLES = ("legend", *_OF_LINES)


@dataclass(frozen=True)
class FigureSpec:
    x: str | None = None  # by default the size, or n
    y: str = "time_s"
    series: tuple[str, ...] = ()
    facets: tuple[str, ...] = ()
    filter: dict[str, list[Any]] = field(default_factory=dict)
    baseline: dict[str, list[Any]] = field(default_factory=dict)
    size: Size | None = None
    title: str | None = None  # "" is no title, and None the style's choice
    name: str | None = None
    kind: str = "chart"
    style: tuple[str, ...] = ()
    xlabel: str | None = None
    ylabel: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    legend: str = "auto"
    xscale: str | None = None
    yscale: str | None = None
    xlim: Limits | None = None  # against `started_at`, in seconds since 1970
    ylim: Limits | None = None
    ideal: bool | None = None
    fastest: bool | None = None
    bound: bool | None = None
    speedup: tuple[str, ...] = ()  # the series of a table that get a column of speed-ups

    @property
    def names(self) -> Names:
        return Names(self.labels, self.order)

    @property
    def columns(self) -> list[str]:
        named = [self.x, self.y, *self.series, *self.facets, *self.filter, *self.baseline]
        return list(dict.fromkeys(name for name in named if name))

    def given(self, *keys: str) -> list[str]:
        """Return the `keys` that are not at their defaults."""
        return [key for key in keys if getattr(self, key) != getattr(FigureSpec(), key)]

    @classmethod
    def parse(
        cls, given: object, own: Mapping[str, type] | None = None, files: bool = False
    ) -> "FigureSpec":
        """`own` has the columns that a user added. In the spec they start with `OWN`.

        Only with `files` may the style be a path: presets and saved configs name no files.
        """
        own = own or {}
        typed = _by_key(given)
        baseline = typed.pop("baseline", None)
        message_size = None
        if isinstance(typed.get("size"), str) and typed["size"].endswith(("b", "B")):
            message_size = typed.pop("size")  # `size: 1MiB` is a filter, and not the paper's size
        readers = _readers(own, files)
        if "x" in typed and x_named(typed["x"], own) == STARTED_AT:
            readers["xlim"] = values.date_limits
        read = {key: readers[key](value) for key, value in typed.items()}
        if message_size is not None:
            sizes = conditions_in({"requested_bytes": message_size}, None, own)
            read["filter"] = read.get("filter", {}) | sizes
        if baseline is not None:
            series = read.get("series") or ["strategy"]
            read["baseline"] = conditions_in(baseline, series[0], own)
        spec = cls(**read)
        if spec.kind == "winners" and (unused := spec.given(*_NOT_FOR_WINNERS)):
            raise UsageError(f"the map of winners is over size and ranks, and takes no {unused[0]}")
        if spec.x == STARTED_AT and spec.xscale == "log":
            raise UsageError(f"a log scale cannot show the dates of {STARTED_AT}. Leave xscale out")
        if spec.kind == TABLE:
            _refuse_a_bad_table(spec)
        elif spec.speedup:
            raise UsageError("speedup picks a table's columns. For a figure, baseline is enough")
        return spec


def is_a_table(given: object) -> bool:
    """Whether a declaration, as it was written, is of a table."""
    return isinstance(given, dict) and str(given.get("kind")).lower() == TABLE


def _refuse_a_bad_table(spec: FigureSpec) -> None:
    if unused := spec.given(*_NOT_FOR_TABLES):
        raise UsageError(f"a table takes no {unused[0]}")
    if spec.x == STARTED_AT:
        raise UsageError(f"only a figure can have {STARTED_AT} as its x")
    if spec.size and spec.size.height:
        raise UsageError("a table's size is only a width: column, double or a number of inches")
    if spec.speedup and not spec.baseline:
        raise UsageError("a table's speedup needs a baseline, such as strategy=ring")
    if spec.name == "results":
        raise UsageError("the table of all results has the name 'results'. Choose another")


def _by_key(given: object) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise UsageError("a figure is a mapping, such as {x: ranks, y: time_s}")
    keys = [key.name for key in fields(FigureSpec)]
    found = {}
    for typed, value in given.items():
        if (key := choose("figure key", typed, keys, {"facet": "facets"})) in found:
            raise UsageError(f"a figure has the key {key} twice")
        if value is not None:
            found[key] = value
    return found


def _readers(own: Mapping[str, type], files: bool) -> dict[str, Callable[[Any], Any]]:
    def dimensions(value: object) -> tuple[str, ...]:
        return tuple(_group(dimension_named(name, own)) for name in listed(value))

    places = {place.replace(" ", "_"): place for place in CORNERS} | {"false": "none"}
    return {
        "x": lambda value: x_named(value, own),
        "y": lambda value: measure_named(value, own),
        "series": dimensions,
        "facets": dimensions,
        "filter": lambda value: conditions_in(value, None, own),
        "size": values.size,
        "name": _file_name,
        "kind": lambda value: choose("figure kind", value, KINDS),
        "style": lambda value: _styles(value, files),
        "labels": values.renamings,
        "order": values.names_in_order,
        "speedup": values.names_in_order,
        "legend": lambda value: choose("legend position", value, LEGENDS, places),
        **{key: partial(values.switch, key) for key in ("ideal", "fastest", "bound")},
        **{key: partial(values.text, key) for key in ("title", "xlabel", "ylabel")},
        **{key: partial(values.limits, key) for key in ("xlim", "ylim")},
        **{key: partial(choose, key, options=SCALES) for key in ("xscale", "yscale")},
    }


def _styles(given: object, files: bool) -> tuple[str, ...]:
    names = values.styles(given, files)
    for name in names:
        if name not in values.OWN_STYLES:
            from runner.model.figure import style_files  # needs matplotlib

            style_files.warn_of_overridden_settings(name)
    return names


def _group(column: str) -> str:
    """Rows that asked for one size belong together, however each was rounded."""
    return "requested_bytes" if column == "size_bytes" else column


def _file_name(given: object) -> str:
    if not str(given):
        raise UsageError("a figure's name is that of its files, and cannot be empty")
    return re.sub(r"[^\w-]", "_", str(given))[:60]
