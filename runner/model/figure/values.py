"""The values of a figure's keys as people type them: lists, sizes, limits, names and styles."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from runner.model.errors import UsageError, brief, hint
from runner.model.sizes import parse_counts, parse_sizes

COLUMN, DOUBLE = 3.3, 7.0  # inches: one column of a two-column paper, and both
OWN_STYLES = ("report", "paper", "slides")
_LONGEST_TEXT = 200
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}


class Size(NamedTuple):
    """In inches. Without a height, the figure takes what its panels need."""

    width: float
    height: float | None = None


Limits = tuple[float | None, float | None]


def listed(value: object) -> list[Any]:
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
    widths = {"column": COLUMN, "double": DOUBLE}
    sides = re.split("[x×,]", given.lower()) if isinstance(given, str) else listed(given)
    try:
        found = Size(*(float(widths.get(str(side).strip(), side)) for side in sides))
    except (TypeError, ValueError):
        found = Size(0)
    if not all(side is None or 1 <= side <= 40 for side in found):
        raise UsageError(
            f"figure size '{brief(given)}' is not column, double, WIDTH or WIDTHxHEIGHT, "
            "of 1 to 40 inches each"
        )
    return found


def limits(key: str, given: object) -> Limits:
    """`0..400`, `[1KiB, 1GiB]` or `10us..`: an end that is left out follows the data."""
    ends = re.split(r"\.\.|,", given) if isinstance(given, str) else listed(given)
    try:
        low, high = (_quantity(end, counts=key == "ylim") for end in ends)
    except (ValueError, UsageError):
        raise UsageError(
            f"figure {key} '{brief(given)}' is not LOW..HIGH, such as 0..400, 1KiB..1GiB or 10us.."
        ) from None
    if low is not None and high is not None and low >= high:
        raise UsageError(f"figure {key} '{brief(given)}' does not run from low to high")
    return low, high


def _quantity(given: object, counts: bool) -> float | None:
    typed = "" if given is None else str(given).strip()
    if not typed:
        return None
    match = re.fullmatch(rf"([-+]?[\d.]+(?:[eE][-+]?\d+)?) ?({'|'.join(_SECONDS)})?", typed)
    if not match:
        return float((parse_counts if counts else parse_sizes)(typed)[0])
    if not math.isfinite(value := float(match[1]) * _SECONDS[match[2] or "s"]):
        raise ValueError(typed)
    return value


def renamings(given: object) -> dict[str, str]:
    """From a mapping, or from `old=new,old=new`. Either name may have commas of its own."""
    if isinstance(given, Mapping):
        pairs = [(str(old), "" if new is None else str(new)) for old, new in given.items()]
    else:
        pairs = []
        for typed in map(str, given if isinstance(given, list | tuple) else [given]):
            if "=" not in typed:
                raise UsageError(f"figure labels '{brief(typed)}' is not OLD=NEW")
            # A comma with a space after it is part of a name.
            for item in re.split(r",(?=[^\s,=][^,=]*(?:, [^,=]*)*=)", typed):
                old, _, new = item.partition("=")
                pairs.append((old, new))
    found: dict[str, str] = {}
    for old, new in pairs:
        if found.setdefault(old.strip(), text("labels", new)) != text("labels", new):
            raise UsageError(f"figure labels gives '{brief(old)}' two names")
    return found


def styles(given: object, files: bool) -> tuple[str, ...]:
    """Each is one of ours, one that matplotlib knows by name or, with `files`, a path."""
    names = tuple(str(name).strip() for name in listed(given))
    if len({*names} & {*OWN_STYLES}) > 1:
        raise UsageError(f"style '{brief(given)}' has more than one of {', '.join(OWN_STYLES)}")
    for name in (name for name in names if name not in OWN_STYLES):
        from matplotlib.style import available

        if name in available:
            continue
        if not re.search(r"[./]|matplotlibrc", name):
            known = [*OWN_STYLES, *available]
            raise UsageError(f"unknown style '{brief(name)}'. {hint(name, known)}")
        if not files:
            raise UsageError(
                f"style '{brief(name)}': a style's file is taken only by `report --style` and "
                "`plot`. To name it in a preset, put it in matplotlib's stylelib folder"
            )
    return names
