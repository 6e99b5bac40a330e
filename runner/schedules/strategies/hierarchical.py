"""Work within groups and between groups in turn, so that little crosses the slow links."""

from collections.abc import Sequence

from runner.model.errors import Unsupported, UsageError
from runner.schedules.language import Phase

Groups = Sequence[Sequence[int]]


def all_reduce(n: int, nodes: Groups, group: int | str = "node") -> list[Phase]:
    """Only 1/group of the buffer leaves a rank's group, and every rank sends its share of that."""
    groups, rails = _grid(n, nodes, group)
    return [
        Phase("reduce_scatter", groups),
        Phase("all_reduce", rails),
        Phase("all_gather", groups),
    ]


def all_gather(n: int, nodes: Groups, group: int | str = "node") -> list[Phase]:
    """Between groups first, so that a slice enters each group once."""
    groups, rails = _grid(n, nodes, group)
    return [Phase("all_gather", rails), Phase("all_gather", groups)]


def reduce_scatter(n: int, nodes: Groups, group: int | str = "node") -> list[Phase]:
    groups, rails = _grid(n, nodes, group)
    return [Phase("reduce_scatter", groups), Phase("reduce_scatter", rails)]


def all_to_all(n: int, nodes: Groups, group: int | str = "node") -> list[Phase]:
    """A rank collects what its group has for its rail, and sends each other group one message."""
    groups, rails = _grid(n, nodes, group)
    return [Phase("all_to_all", groups), Phase("all_to_all", rails)]


def _grid(n: int, nodes: Groups, group: int | str) -> tuple[Groups, Groups]:
    """Return the groups, and the rails: the first rank of every group, the second, and so on."""
    if group == "node":
        groups = nodes
    elif type(group) is int and group > 0:
        groups = [range(start, min(start + group, n)) for start in range(0, n, group)]
    else:
        raise UsageError(f"strategy.group={group} is neither `node` nor a number of ranks")
    if len({len(ranks) for ranks in groups}) > 1:
        raise Unsupported(f"{n} ranks do not form equal groups with group={group}")
    return groups, list(zip(*groups, strict=True))
