"""Divide a job's ranks into groups. The groups of one round run at once, and share no rank."""

import random
from collections.abc import Mapping, Sequence

from runner.model.errors import UsageError
from runner.model.units import counted

ALL, NODE, RAIL, NODE_PAIRS = "all", "node", "rail", "node_pairs"
SIZED = ("block", "stride")
KINDS = (ALL, NODE, RAIL, NODE_PAIRS, *SIZED)
OF_NODES = (NODE, NODE_PAIRS)  # their nodes' names tell these groups apart

Ranks = tuple[int, ...]


def rounds(
    kind: str, nodes: Mapping[str, Ranks], size: int | None = None, most: int | None = None
) -> list[list[Ranks]]:
    """`nodes` has each node's ranks. Only `node_pairs` takes more than one round, up to `most`."""
    everyone = tuple(sorted(rank for ranks in nodes.values() for rank in ranks))
    if kind == NODE:
        return [[nodes[name] for name in sorted(nodes)]]
    if kind == RAIL:
        places = range(max(map(len, nodes.values())))
        return [[tuple(own[at] for own in nodes.values() if at < len(own)) for at in places]]
    if kind == NODE_PAIRS:
        return [[nodes[a] + nodes[b] for a, b in pairs] for pairs in pairings(sorted(nodes), most)]
    if kind == ALL:
        return [[everyone]]
    assert size
    count, left = divmod(len(everyone), size)
    if left:
        raise UsageError(f"group_size={size} does not divide {counted(len(everyone), 'rank')}")
    if kind == "block":
        return [[everyone[number * size :][:size] for number in range(count)]]
    return [[everyone[number::count] for number in range(count)]]


def pairings(names: Sequence[str], most: int | None = None) -> list[list[tuple[str, str]]]:
    """A round-robin tournament, by the circle method. With an odd count each name rests once.

    A sample of `most` rounds is the same in every run. Names are shuffled for it, since those
    that follow each other tend to share a switch.
    """
    circle: list[str | None] = [*names, *[None] * (len(names) % 2)]
    turns: Sequence[int] = range(len(circle) - 1 if len(names) > 1 else 0)
    if most and most < len(turns):
        chance = random.Random(0)
        chance.shuffle(circle)
        turns = sorted(chance.sample(turns, most))
    found = []
    for turn in turns:
        seats = [circle[0], *circle[1 + turn :], *circle[1 : 1 + turn]]
        facing = zip(seats[: len(seats) // 2], reversed(seats), strict=False)
        found.append(sorted((min(a, b), max(a, b)) for a, b in facing if a and b))
    return found
