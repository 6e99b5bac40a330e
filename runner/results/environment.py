"""What an environment.json holds, as a flat list of facts."""

from collections.abc import Iterator
from typing import Any


def flattened_facts(node: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield a dotted name and a text for each value in nested JSON, such as `gpus.0.name`."""
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        for name, value in node.items():
            yield from flattened_facts(value, f"{prefix}.{name}" if prefix else str(name))
    elif isinstance(node, list):
        if node:
            yield prefix, ", ".join(map(str, node))
    elif node is not None:
        yield prefix, str(node)
