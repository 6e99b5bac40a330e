"""A collective as blocks that must get from one rank to others."""

from collections import defaultdict
from typing import NamedTuple

from runner.model.collectives import Collective


class Delivery(NamedTuple):
    """One block's journey. A reduction makes the same journey backwards, towards `source`."""

    source: int
    target: int | None  # None where there are several, which are then all other ranks
    block: int  # its number in the input


def of(collective: Collective, ranks: int, root: int) -> tuple[Delivery, ...]:
    """Return the deliveries of any collective but all_reduce, whose blocks go both ways."""
    targets = defaultdict(list)
    for rank in range(ranks):
        for origins, block in collective.gives(rank, ranks, root):
            if collective.reduces:
                targets[rank, block] = [other for other in range(ranks) if other != rank]
            elif origins[0] != rank:
                targets[origins[0], block].append(rank)
    return tuple(
        Delivery(source, others[0] if len(others) == 1 else None, block)
        for (source, block), others in sorted(targets.items())
    )
