"""Turn the Python API's keyword arguments into overrides."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from runner.config.grammar import Text, spelled

_TAKE_LISTS = (
    *("sizes", "block_size", "n", "sweep.sizes", "sweep.cpu_sizes", "sweep.shared_sizes"),
    *("predict.nodes", "predict.sizes"),
)


def plain(value: Any) -> Any:
    """Return `value` with Python's numbers and lists in place of NumPy's, pandas' and torch's."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return value


def overrides(keys: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    """Yield an override for each key. Text is read as it would be on the command line."""
    for name, value in plain(keys).items():
        key = f"{prefix}{name}"
        if (
            key in ("figures", "tables", "labels", "order", "expect")
            and isinstance(value, list | dict)
        ) or (key == "topology" and isinstance(value, dict) and "name" not in value):
            yield f"{key}={spelled(value)}"
        elif isinstance(value, dict):
            yield from overrides(value, f"{key}.")
        elif isinstance(value, list):
            yield f"{key}={_list_text(key, value)}"
        elif value is None:
            yield f"{key}=null"
        else:
            yield f"{key}={value}"


def _list_text(key: str, items: list[Any]) -> str:
    """Return a sweep, as for `gpus=[2, 4]`, or one list for a key such as `sizes`."""
    if key.startswith("tags."):  # a tag may contain commas
        return f"choice({Text.from_values(*map(str, items)).text})"
    listed = ",".join(
        str(item) if isinstance(item, str | os.PathLike) else spelled(item) for item in items
    )
    is_sweep_of_lists = any(isinstance(item, list) for item in items)
    if key.startswith("figure.") or (key in _TAKE_LISTS and not is_sweep_of_lists):
        return f"[{listed}]"
    return listed
