"""A figure as users declare it. Configs are checked against this, so it imports no plotting."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from runner.model import cells
from runner.model.axes import AXES, OWN, TAG
from runner.model.columns import COLUMNS, METRICS
from runner.model.dtypes import DTYPE_ALIASES
from runner.model.errors import UsageError, brief, choose
from runner.model.figure import values
from runner.model.figure.values import Limits, Size, listed
from runner.model.sizes import parse_counts, parse_sizes

ARGUMENT = re.compile(r"strategy\.(\w+)")  # one of `strategy_params`, as a column of its own
KINDS = ("chart", "winners")
SCALES = ("linear", "log")
CORNERS = ("upper left", "upper right", "lower right", "lower left")
LEGENDS = ("auto", "top", "bottom", "right", *CORNERS, "none")
_DIMENSIONS = ("size_bytes", "requested_bytes", "n", *AXES)
_ALIASES = {"size": "size_bytes", "sizes": "size_bytes", "gpus": "ranks"}
_Y_ALIASES = {"time": "time_s", "algbw": "algbw_gb_s", "busbw": "busbw_gb_s", "gflops": "gflop_s"}
_HOLD_SETTINGS = ("strategy_params", "library_env")  # their values are themselves name=value
_NOT_FOR_WINNERS = ("x", "y", "series", "baseline", "xscale", "yscale", "xlim", "ylim", "ideal")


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
    xlim: Limits | None = None
    ylim: Limits | None = None
    ideal: bool | None = None

    @property
    def columns(self) -> list[str]:
        named = [self.x, self.y, *self.series, *self.facets, *self.filter, *self.baseline]
        return list(dict.fromkeys(name for name in named if name))

    def given(self, *keys: str) -> list[str]:
        """Those of `keys` that are not at their defaults."""
        return [key for key in keys if getattr(self, key) != getattr(FigureSpec(), key)]

    @classmethod
    def parse(
        cls, given: object, own: Mapping[str, type] | None = None, files: bool = False
    ) -> "FigureSpec":
        """`own` has the columns that a user added. In the spec they start with `OWN`.

        Only with `files` may the style be a path: presets and saved configs name no files.
        """
        own, values = own or {}, _by_key(given)
        # A size in bytes is a message's, not the paper's.
        size = values.get("size")
        message = values.pop("size") if isinstance(size, str) and size[-1:] in "bB" else None
        readers = _readers(own, files)
        read = {key: readers[key](value) for key, value in values.items() if key != "baseline"}
        if message is not None:
            sizes = _conditions({"requested_bytes": message}, None, own)
            read["filter"] = read.get("filter", {}) | sizes
        if "baseline" in values:
            bare = (*read.get("series", ()), "strategy")[0]
            read["baseline"] = _conditions(values["baseline"], bare, own)
        spec = cls(**read)
        if spec.kind == "winners" and (unused := spec.given(*_NOT_FOR_WINNERS)):
            raise UsageError(f"the map of winners is over size and ranks, and takes no {unused[0]}")
        return spec


def _by_key(given: object) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise UsageError("a figure is a mapping, such as {x: ranks, y: time_s}")
    keys, values = [key.name for key in fields(FigureSpec)], {}
    for typed, value in given.items():
        if (key := choose("figure key", typed, keys, {"facet": "facets"})) in values:
            raise UsageError(f"a figure has the key {key} twice")
        if value is not None:
            values[key] = value
    return values


def _readers(own: Mapping[str, type], files: bool) -> dict[str, Callable[[Any], Any]]:
    def dimensions(value: object) -> tuple[str, ...]:
        return tuple(_group(_dimension(name, own)) for name in listed(value))

    places = {place.replace(" ", "_"): place for place in CORNERS} | {"false": "none"}
    return {
        "x": lambda value: _dimension(value, own),
        "y": lambda value: _measure(value, own),
        "series": dimensions,
        "facets": dimensions,
        "filter": lambda value: _conditions(value, None, own),
        "size": values.size,
        "name": _file_name,
        "kind": lambda value: choose("figure kind", value, KINDS),
        "style": lambda value: _styles(value, files),
        "labels": values.renamings,
        "order": lambda value: tuple(str(name).strip() for name in listed(value)),
        "legend": lambda value: choose("legend position", value, LEGENDS, places),
        "ideal": partial(values.switch, "ideal"),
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


def _dimension(name: object, own: Mapping[str, type]) -> str:
    if TAG.fullmatch(tag := re.sub(r"^tags\.", "tag_", str(name))):
        return tag
    text = str(name).removeprefix(OWN)
    if ARGUMENT.fullmatch(text):
        return OWN + text
    column = text if text in own else choose("column", name, (*_DIMENSIONS, *own), _ALIASES)
    return OWN + column if column in own else column


def _measure(name: object, own: Mapping[str, type]) -> str:
    numbers = [column for column, kind in own.items() if kind is float]
    column = (
        str(name) if name in numbers else choose("figure y", name, (*METRICS, *numbers), _Y_ALIASES)
    )
    return OWN + column if column in numbers else column


def _conditions(given: object, bare: str | None, own: Mapping[str, type]) -> dict[str, list[Any]]:
    """From a mapping, or from texts. A column that is named again gains values."""
    texts = given if isinstance(given, list | tuple) else [given]
    pairs = (
        given.items()
        if isinstance(given, Mapping)
        else [pair for text in texts for pair in _pairs(str(text), bare, own)]
    )
    found: dict[str, list[Any]] = {}
    for name, value in pairs:
        column = _dimension(name, own)
        found.setdefault(column, []).extend(_values(column, value, own))
    return found


def _pairs(text: str, bare: str | None, own: Mapping[str, type]) -> Iterator[tuple[str, str]]:
    """`a=1,2,b=3` gives (a, 1), (a, 2) and (b, 3). A value before any column is of `bare`."""
    column, setting = bare, None
    for item in re.split(r",(?![^\[]*\])", text):  # not inside [...]
        name, equals, value = (part.strip() for part in item.partition("="))
        if equals and column in _HOLD_SETTINGS and (name == setting or not _is_column(name, own)):
            equals = ""
        if equals:
            column, setting = _dimension(name, own), value.partition("=")[0]
        if column is None:
            raise UsageError(f"filter '{brief(text)}' is not column=value")
        yield column, value if equals else item.strip()


def _is_column(name: str, own: Mapping[str, type]) -> bool:
    try:
        return bool(_dimension(name, own))
    except UsageError:
        return False


def _values(column: str, given: object, own: Mapping[str, type]) -> list[Any]:
    if column in ("size_bytes", "requested_bytes", "n"):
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
