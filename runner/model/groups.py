"""Divide a job's ranks into groups. The groups of one round run at once, and share no rank."""

import random
from collections.abc import Mapping, Sequence

from runner.model.errors import UsageError
from runner.model.units import counted

ALL, NODE, RAIL, NODE_PAIRS = "all", "node", "rail", "node_pairs"
SIZED = ("block", "stride")
KINDS = (ALL, NODE, RAIL, NODE_PAIRS, *SIZED)
OF_NODES = (NODE, NODE_PAIRS)  # their nodes' names tell these groups apart
WHOLE_NODES = (*OF_NODES, "block")  # these run as a job of those nodes alone would

Ranks = tuple[int, ...]


def rounds(
    kind: str, nodes: Mapping[str, Ranks], size: int | None = None, most: int | None = None
) -> list[list[Ranks]]:
    """Return the groups of each round. `nodes` has each node's ranks, by the node's name.

    Only `node_pairs` takes more than one round, and `most` limits their number. `size` is the
    number of ranks in a `block` or a `stride`.
    """
    everyone = tuple(sorted(rank for ranks in nodes.values() for rank in ranks))
    if kind == NODE:
        return [[nodes[name] for name in sorted(nodes)]]
    if kind == RAIL:  # rail i has the i-th rank of each node
        rails = range(max(map(len, nodes.values())))
        return [[tuple(ranks[i] for ranks in nodes.values() if i < len(ranks)) for i in rails]]
    if kind == NODE_PAIRS:
        return [[nodes[a] + nodes[b] for a, b in pairs] for pairs in pairings(sorted(nodes), most)]
    if kind == ALL:
        return [[everyone]]
    assert size
    count, remainder = divmod(len(everyone), size)
    if remainder:
        raise UsageError(f"group_size={size} does not divide {counted(len(everyone), 'rank')}")
    if kind == "block":
        return [[everyone[first : first + size] for first in range(0, len(everyone), size)]]
    return [[everyone[number::count] for number in range(count)]]


def pairings(names: Sequence[str], most: int | None = None) -> list[list[tuple[str, str]]]:
    """Return the rounds of a tournament in which each name meets every other once.

    This is the circle method: the first name keeps its seat, and the others move on by one seat in
    each round. With an odd number of names, each rests in one round.

    A sample of `most` rounds is the same in every run. The names are shuffled for it, since nodes
    with consecutive names tend to share a switch.
    """
    if len(names) < 2:
        return []
    circle: list[str | None] = list(names)
    if len(circle) % 2:
        circle.append(None)  # the name that faces this empty seat rests
    turns: Sequence[int] = range(len(circle) - 1)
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
