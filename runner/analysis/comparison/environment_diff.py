"""What differs between the environments of two sets of runs."""

import re
from collections.abc import Iterator
from typing import Any

from runner.results.saved import Saved

_VOLATILE = """
    command started resumed uuid path jobs finished planned_points rank_names
""".split()  # noqa: SIM905


def between(base: Saved, new: Saved) -> list[tuple[str, str, str]]:
    """(what, before, after) for everything in the environments that differs."""
    sides = []
    for saved in (base, new):
        facts: dict[str, dict[str, None]] = {}
        for environment in saved.environments.values():
            for name, value in flatten(environment):
                facts.setdefault(re.sub(r"^logs\.\d+", "logs", name), {})[value] = None
        imported = saved.table[saved.table["source"].fillna("busbench") != "busbench"]
        facts["hardware"] = dict.fromkeys(saved.table["hardware"].dropna())
        if settings := dict.fromkeys(imported["library_env"].dropna()):
            facts["library_env"] = settings
        sides.append({name: " / ".join(sorted(values)) for name, values in facts.items()})
    return [
        (name, sides[0].get(name, "(none)"), sides[1].get(name, "(none)"))
        for name in sides[0] | sides[1]
        if sides[0].get(name) != sides[1].get(name) and not set(name.split(".")) & set(_VOLATILE)
    ]


def flatten(node: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested JSON as dotted names and texts."""
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        for name, value in node.items():
            yield from flatten(value, f"{prefix}.{name}" if prefix else str(name))
    elif node not in (None, []):
        yield prefix, ", ".join(map(str, node)) if isinstance(node, list) else str(node)
