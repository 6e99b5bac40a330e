"""What an environment.json holds, as a flat list of facts, and what differs between two."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

# The names of the digests of users' code end in these, as in `strategy_star_sha256`.
OF_A_FILE = "_sha256"
OF_IMPORTS = "_imports"
ABSENT = "(none)"
# Facts that differ between any two runs, and so say nothing.
_VOLATILE = {
    *("command", "started", "resumed", "uuid", "path", "jobs"),
    *("finished", "planned_points", "rank_names", "soaked_s"),
    *("multiprocessors", "no_mps"),  # only planning needs these, and older runs lack them
    *("pcie_links", "virtual"),  # an idle GPU's link changes its speed, and older runs lack both
}


class Change(NamedTuple):
    what: str
    before: str
    after: str


def changed_facts(before: dict[str, str], after: dict[str, str]) -> list[Change]:
    return [
        Change(name, before.get(name, ABSENT), after.get(name, ABSENT))
        for name in before | after
        if before.get(name) != after.get(name) and _VOLATILE.isdisjoint(name.split("."))
    ]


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


def file_digest(environment: Mapping[str, Any], key: str, name: object) -> str | None:
    """Return the digest of the user's file that a run had as its strategy or operation `name`."""
    digest = environment.get(f"{key}_{name}{OF_A_FILE}")
    return None if digest is None else str(digest)


def ran_users_code(environment: Mapping[str, Any], key: str, name: object) -> bool:
    """Return whether `name` was a user's file or entry point. Shipped code leaves no digests."""
    return any(f"{key}_{name}{ending}" in environment for ending in (OF_A_FILE, OF_IMPORTS))
