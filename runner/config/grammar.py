"""Read and write values in Hydra's override grammar, such as `2,4,8`, `range(1,5)` and `[1,2]`."""

import json
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, IntervalSweep, Override, Quote, QuotedString
from hydra.errors import HydraException

from runner.model import limits
from runner.model.errors import UsageError, brief

# Text of this form needs no quotes.
_BARE = re.compile(r"(?!(?:true|false|null|inf|nan)$)[a-z][\w.-]*", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Text:
    """The right-hand side of an override, in contrast to a plain value from a YAML file."""

    text: str

    @classmethod
    def from_values(cls, *values: Any) -> "Text":
        """Return the text of one value, or of a sweep over several."""
        return cls(",".join(map(spelled, values)))

    def values(self, key: str) -> list[Any]:
        """Return the one value, a sweep's values or an interval's ends. A glob stays a `Glob`."""
        text = self.text
        if len(text) > limits.ARGUMENT_LENGTH or _depth(text) > 64:
            raise UsageError(f"{key}={brief(text)} is too long or too deeply nested")
        if not text.strip():
            raise UsageError(f"{key}= has no value")
        # These functions would expand the whole range in memory, however long it is.
        if re.search(r"(sort|shuffle|int|float|str|bool)\s*\(.*range", text):
            raise UsageError(f"{key}={brief(text)}: write the range by itself")
        try:
            override = parse(f"key={text}")
            value = override.value()
            values: list[Any]
            if isinstance(value, IntervalSweep):
                values = [value.start, value.end]
            elif override.is_sweep_override() and not isinstance(value, Glob):
                values = list(islice(override.sweep_iterator(), limits.JOBS + 1))
            else:
                values = [value]
        except (HydraException, ValueError, ArithmeticError):
            raise UsageError(
                f"cannot read {key}={brief(text)}. Write a value, a sweep (2,4,8) or a list "
                "([1,2]), and put text with other punctuation in quotes"
            ) from None
        if not values:
            raise UsageError(f"{key}={brief(text)} has no value")
        return [_plain(value) for value in values]


@lru_cache(maxsize=4096)
def parse(override: str) -> Override:
    return _parser().parse_override(override)


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def _depth(text: str) -> int:
    """Return how deeply brackets are nested in `text`."""
    depth = deepest = 0
    for letter in text:
        if letter in "[{(":
            depth += 1
            deepest = max(deepest, depth)
        elif letter in "]})":
            depth = max(0, depth - 1)
    return deepest


def spelled(value: Any) -> str:
    """Return the text that Hydra reads as `value`."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spelled, value))}]"
    if isinstance(value, dict):
        items = (f"{_escaped_key(name)}:{spelled(item)}" for name, item in value.items())
        return "{" + ",".join(items) + "}"
    if isinstance(value, float):
        return repr(value)
    if value is None or isinstance(value, int):
        return json.dumps(value)
    text = str(value)
    return text if _BARE.fullmatch(text) else QuotedString(text, Quote.single).with_quotes()


def _escaped_key(name: object) -> str:
    """Hydra takes no quotes around a mapping's key, such as the label `form=bw`."""
    return re.sub(r"[\\()\[\]{}:=, ]", r"\\\g<0>", str(name))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
