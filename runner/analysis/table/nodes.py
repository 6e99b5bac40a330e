"""The nodes that rows ran on. The rows have the column `NODES` of `Saved.located`."""

from collections import Counter

import pandas as pd

from runner.results.saved import NODES

_LEAST_IN_A_CLUSTER = 3  # of two nodes, neither can stand out


def split(nodes: object) -> tuple[str, ...]:
    """Return the names in one cell of `NODES` or `host_names`."""
    return tuple(nodes.split()) if isinstance(nodes, str) else ()


def names(table: pd.DataFrame) -> list[str]:
    found = {name for cell in table[NODES].unique() for name in split(cell)}
    return sorted(found, key=natural)


def is_cluster(table: pd.DataFrame) -> bool:
    return len(names(table)) >= _LEAST_IN_A_CLUSTER


def rows_by_node(table: pd.DataFrame) -> Counter[str]:
    """Count the rows that each node took part in."""
    found: Counter[str] = Counter()
    for cell, count in table[NODES].value_counts(sort=False).items():
        found.update(dict.fromkeys(split(cell), count))
    return found


def pointed_at(nodes: object, reason: object) -> tuple[str, ...]:
    """Return the nodes that a failed row points at.

    A run on one or two nodes points at those. A larger run points only at the nodes that its
    reason names, since most of its nodes are innocent. So is a node that reports an error of
    NCCL's, as every node does when one of them fails.
    """
    hosts = split(nodes)
    if len(hosts) <= 2:
        return hosts
    if "NCCL" in str(reason):
        return ()
    words = {word.strip(":,;.()'") for word in split(reason)}
    return tuple(sorted(words.intersection(hosts)))


def natural(name: str) -> tuple[int, str]:
    """Return a sort key that puts 2 before 10."""
    return len(name), name
