"""Parse sizes, counts and durations as people type them: `[4K,1e6]`, `1KiB..1GiB` or `2h`."""

import re
from decimal import Decimal

from runner.model import limits
from runner.model.errors import UsageError, brief, hint

_QUANTITY = re.compile(
    r"\+?(\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:e([+-]?\d{1,3}))?\s*([a-z]*)", re.ASCII
)
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
_BYTE_UNITS = {"": 1, "b": 1, "bytes": 1} | {
    letter + suffix: base**power
    for letter, power in _POWERS.items()
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_COUNT_UNITS = {"": 1} | {letter: 1000**power for letter, power in _POWERS.items()}
_SPELLINGS = {
    "bytes": ("B", "KiB", "MiB", "GiB", "KB", "MB", "GB", "K", "M", "G"),
    "count": ("K", "M", "G"),
}
_EXAMPLES = {"bytes": "1MiB, [4KiB,1MiB] or 1KiB..1GiB", "count": "1000, [1e3,1e6] or 1e3..30M"}

_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(sec|min|[smhd]) ?", re.ASCII)


class TooMany(UsageError):
    """The text is valid, but stands for more values than the limit."""


def parse_sizes(value: object, factor: float = 4, key: str = "sizes") -> list[int]:
    """Return bytes, ascending and without repeats. A bare K, M or G is binary."""
    return _parse(value, factor, key, "bytes")


def parse_counts(value: object, factor: float = 4, key: str = "n") -> list[int]:
    """Return element counts, ascending and without repeats. K, M and G are decimal."""
    return _parse(value, factor, key, "count")


def _parse(value: object, factor: float, key: str, kind: str) -> list[int]:
    found: set[int] = set()
    try:
        for item in _items(value):
            ends = [_quantity(end, kind) for end in item.split("..", 1)]
            found.update(_span(ends[0], ends[-1], factor, item))
            if len(found) > limits.SIZES:
                raise TooMany(f"more than {limits.SIZES} values")
    except UsageError as error:
        raise type(error)(f"{key}={brief(value)}: {error}") from None
    return sorted(found)


def _items(value: object) -> list[str]:
    if isinstance(value, list | tuple):
        items = [str(item) for item in value]
    else:
        items = str(value).strip().removeprefix("[").removesuffix("]").split(",")
    if not items:
        raise UsageError("the list is empty")
    return items


def _quantity(text: str, kind: str) -> int:
    text = " ".join(text.split())
    example = _EXAMPLES[kind]
    if text.startswith("-"):
        raise UsageError(f"'{brief(text)}' is negative. Write, for example, {example}")
    if len(text) > 64 or not (match := _QUANTITY.fullmatch(text.lower())):
        raise UsageError(f"'{brief(text)}' is not a number. Write, for example, {example}")
    digits, exponent, unit = match.groups()
    scale = (_BYTE_UNITS if kind == "bytes" else _COUNT_UNITS).get(unit)
    if scale is None:
        raise UsageError(f"unknown unit '{text[-len(unit) :]}'. {hint(unit, _SPELLINGS[kind])}")
    amount = Decimal(f"{digits}e{exponent or 0}") * scale
    if amount > limits.SIZE_BYTES:
        raise UsageError(f"'{text}' is above the limit of {limits.SIZE_BYTES:,}")
    if amount < 1:
        raise UsageError(f"'{text}' is less than 1")
    if scale == 1 and amount != int(amount):
        raise UsageError(f"'{text}' is not a whole number")
    return int(amount)


def _span(first: int, last: int, factor: float, text: str) -> list[int]:
    """Return `first`, its multiples by powers of `factor` that lie below `last`, and `last`."""
    if first > last:
        low, high = (end.strip() for end in reversed(text.split("..", 1)))
        raise UsageError(f"the range runs backwards. Did you mean {low}..{high}?")
    values: list[int] = []
    while (value := round(first * factor ** len(values))) < last:
        values.append(value)
    return [*values, last]


def parse_duration(value: object) -> float:
    """Return the seconds in `90s`, `1h30m` or a bare number of seconds."""
    text = str(value).strip().lower()
    if re.fullmatch(r"[\d.]+", text):
        text += "s"
    seconds = sum(float(count) * _SECONDS[unit] for count, unit in _SPAN.findall(text))
    if _SPAN.sub("", text) or not seconds:
        raise UsageError(f"duration={brief(value)} is not a time such as 90s, 30m, 2h or 1h30m")
    if seconds > limits.DURATION_DAYS * _SECONDS["d"]:
        raise UsageError(f"duration={brief(value)} is above the limit of {limits.DURATION_DAYS}d")
    return seconds
