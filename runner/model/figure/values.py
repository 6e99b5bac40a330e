"""The values of a figure's keys as people type them: lists, sizes, limits, names and styles."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

from runner.model.errors import UsageError, brief, hint
from runner.model.sizes import parse_counts, parse_sizes

COLUMN, DOUBLE = 3.3, 7.0  # inches: one column of a two-column paper, and both
OWN_STYLES = ("report", "paper", "slides")
_LONGEST_TEXT = 200
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
_NUMBER_OR_TIME = re.compile(rf"([-+]?[\d.]+(?:[eE][-+]?\d+)?) ?({'|'.join(_SECONDS)})?")
# `ring, 8 ranks=Ring,tree=Tree` has two renamings. A comma starts a new one if `OLD=` follows it at
# once. A comma with a space after it is part of a name.
_BETWEEN_RENAMINGS = re.compile(r",(?=[^\s,=][^,=]*(?:, [^,=]*)*=)")
# In `form=bw=Fast`, the old name is itself a setting.
_RENAMED_SETTING = re.compile(r"(.*\w=[\w.+-]+)=(.*)")


class Size(NamedTuple):
    """A figure's size in inches. Without a height, the figure takes what its panels need."""

    width: float
    height: float | None = None


Limits = tuple[float | None, float | None]


def listed(value: object) -> list[Any]:
    """Return the items of a list, or of a text with commas."""
    return list(value) if isinstance(value, list | tuple) else str(value).split(",")


def text(key: str, given: object) -> str:
    if len(str(given)) > _LONGEST_TEXT:
        raise UsageError(f"figure {key} is longer than the limit of {_LONGEST_TEXT} characters")
    return brief(given, _LONGEST_TEXT)


def switch(key: str, given: object) -> bool:
    if str(given).lower() not in ("true", "false"):
        raise UsageError(f"figure {key} '{brief(given)}' is not true or false")
    return str(given).lower() == "true"


def size(given: object) -> Size:
    """Parse `column`, `double`, a width such as `5`, or `5x3`."""
    widths = {"column": COLUMN, "double": DOUBLE}
    sides = re.split("[x×,]", given.lower()) if isinstance(given, str) else listed(given)
    try:
        found = Size(*(float(widths.get(str(side).strip(), side)) for side in sides))
        is_valid = all(side is None or 1 <= side <= 40 for side in found)
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise UsageError(
            f"figure size '{brief(given)}' is not column, double, WIDTH or WIDTHxHEIGHT, "
            "of 1 to 40 inches each"
        )
    return found


def limits(key: str, given: object) -> Limits:
    """Parse `0..400`, `[1KiB, 1GiB]` or `10us..`. An end that is left out follows the data."""
    try:
        low, high = (_quantity(end, is_count=key == "ylim") for end in _ends(given))
    except (ValueError, UsageError):
        raise UsageError(
            f"figure {key} '{brief(given)}' is not LOW..HIGH, such as 0..400, 1KiB..1GiB or 10us.."
        ) from None
    return _ascending(key, given, low, high)


def date_limits(given: object) -> Limits:
    """Parse `2026-11-01..2026-11-07` or `2026-11-01T02:00..` into seconds since 1970."""
    try:
        first, last = _ends(given)
        low, high = _seconds(first, time.min), _seconds(last, time.max)
    except ValueError:
        raise UsageError(
            f"figure xlim '{brief(given)}' is not FIRST..LAST in dates, such as "
            "2026-11-01..2026-11-07 or 2026-11-01T02:00.."
        ) from None
    return _ascending("xlim", given, low, high)


def _seconds(given: object, time_of_a_bare_date: time) -> float | None:
    """Parse one end of a span of time. It is in UTC unless it has an offset."""
    typed = "" if given is None else str(given).strip()
    if not typed:
        return None
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(typed), time_of_a_bare_date, UTC).timestamp()
    moment = datetime.fromisoformat(typed)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _ends(given: object) -> list[Any]:
    return re.split(r"\.\.|,", given) if isinstance(given, str) else listed(given)


def _ascending(key: str, given: object, low: float | None, high: float | None) -> Limits:
    if low is not None and high is not None and low >= high:
        raise UsageError(f"figure {key} '{brief(given)}' does not run from low to high")
    return low, high


def _quantity(given: object, is_count: bool) -> float | None:
    """Parse one end of a range: nothing, a number, a time, or else a size or a count."""
    typed = "" if given is None else str(given).strip()
    if not typed:
        return None
    match = _NUMBER_OR_TIME.fullmatch(typed)
    if not match:
        parse = parse_counts if is_count else parse_sizes
        return float(parse(typed)[0])
    number, unit = match.groups()
    value = float(number) * _SECONDS[unit or "s"]
    if not math.isfinite(value):
        raise ValueError(typed)
    return value


def renamings(given: object) -> dict[str, str]:
    """Parse a mapping, or `old=new,old=new`. Either name may contain commas."""
    new_names: dict[str, str] = {}
    for old, typed in _old_and_new_names(given):
        new = text("labels", typed)
        if new_names.get(old.strip(), new) != new:
            raise UsageError(f"figure labels gives '{brief(old)}' two names")
        new_names[old.strip()] = new
    return new_names


def _old_and_new_names(given: object) -> list[tuple[str, str]]:
    if isinstance(given, Mapping):
        for old, new in given.items():
            if isinstance(new, list | Mapping):
                raise UsageError(
                    f"labels gives '{brief(old)}' no plain text. Put the name in quotes"
                )
        return [(str(old), "" if new is None else str(new)) for old, new in given.items()]
    pairs = []
    for typed in map(str, given if isinstance(given, list | tuple) else [given]):
        if "=" not in typed:
            raise UsageError(f"figure labels '{brief(typed)}' is not OLD=NEW")
        for renaming in _BETWEEN_RENAMINGS.split(typed):
            if setting := _RENAMED_SETTING.fullmatch(renaming):
                pairs.append((setting[1], setting[2]))
            else:
                old, _, new = renaming.partition("=")
                pairs.append((old, new))
    return pairs


def names_in_order(given: object) -> tuple[str, ...]:
    """Parse a list of names, or a text with commas."""
    if isinstance(given, Mapping):
        raise UsageError("order is a list of names, such as [ring, tree]")
    return tuple(text("order", name).strip() for name in listed(given))


def styles(given: object, files: bool) -> tuple[str, ...]:
    """Parse the names of built-in styles, of matplotlib's styles or, with `files`, of files."""
    names = tuple(str(name).strip() for name in listed(given))
    if len(set(names) & set(OWN_STYLES)) > 1:
        raise UsageError(f"style '{brief(given)}' has more than one of {', '.join(OWN_STYLES)}")
    for name in names:
        if name in OWN_STYLES:
            continue
        from matplotlib.style import available  # slow to import, and most configs never need it

        if name in available:
            continue
        looks_like_a_path = re.search(r"[./]|matplotlibrc", name)
        if not looks_like_a_path:
            known = [*OWN_STYLES, *available]
            raise UsageError(f"unknown style '{brief(name)}'. {hint(name, known)}")
        if not files:
            raise UsageError(
                f"style '{brief(name)}': a style's file is taken only by `report --style` and "
                "`plot`. To name it in a preset, put it in matplotlib's stylelib folder"
            )
    return names
