"""From the Python API's keyword arguments to overrides."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from runner.config.grammar import Text

_LISTS = ("sizes", "n", "sweep.sizes", "sweep.cpu_sizes")


def plain(value: Any) -> Any:
    """With Python's own numbers and lists in place of NumPy's, pandas' and torch's."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    return [*map(plain, value)] if isinstance(value, list | tuple | range) else value


def overrides(keys: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    """A list is a sweep, except for keys that take lists. Text is read as on the command line."""
    for name, value in plain(keys).items():
        key = f"{prefix}{name}"
        if key in ("figures", "expect") and isinstance(value, list | dict):
            yield f"{key}={Text.of(value).text}"
        elif isinstance(value, dict):
            yield from overrides(value, f"{key}.")
        elif isinstance(value, list) and key.startswith("tags."):  # its items may have commas
            yield f"{key}=choice({Text.of(*map(str, value)).text})"
        elif isinstance(value, list):
            listed = ",".join(
                Text.of(item).text if not isinstance(item, str | os.PathLike) else str(item)
                for item in value
            )
            is_list = key.startswith("figure.") or (
                key in _LISTS and not any(isinstance(item, list) for item in value)
            )
            yield f"{key}=[{listed}]" if is_list else f"{key}={listed}"
        else:
            yield f"{key}={'null' if value is None else value}"
