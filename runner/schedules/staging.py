"""Split moves into hops between ranks and arithmetic within one, for links that can only copy."""

from dataclasses import dataclass, field
from typing import NamedTuple

from runner.schedules.lowering import Lowered, Move, Place, padded


class Hop(NamedTuple):
    source: Place
    destination: Place
    length: int


@dataclass
class StagedStep:
    """One step. A fetch is run by its destination's rank, a send by its source's rank."""

    fetches: list[Hop] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    sends: list[Hop] = field(default_factory=list)


def stage(lowered: Lowered) -> tuple[list[StagedStep], list[int]]:
    """Return the staged steps, and the length of each rank's arena with the staging included."""
    steps = []
    extents = list(lowered.extents)
    for moves in lowered.steps:
        step = StagedStep()
        free = list(lowered.extents)  # each step uses the same staging again
        for move in moves:
            free[move.rank] = _split(move, step, free[move.rank], lowered.itemsize)
        extents = [max(pair) for pair in zip(extents, free, strict=True)]
        steps.append(step)
    return steps, extents


def _split(move: Move, step: StagedStep, free: int, itemsize: int) -> int:
    """Add `move` to `step`, staging from element `free` on. Return the next free element."""
    own = [place for place in move.destinations if place.rank == move.rank]
    remote = [place for place in move.destinations if place.rank != move.rank]

    def staging() -> Place:
        nonlocal free
        start = free
        free += padded(move.length, itemsize)
        return Place(move.rank, start)

    # What arrives can land in any destination that does not still hold one of the operands.
    landings = [place for place in own if place not in move.sources]
    sources = []
    for source in move.sources:
        if source.rank != move.rank:
            landing = landings.pop(0) if landings else staging()
            step.fetches.append(Hop(source, landing, move.length))
            source = landing
        sources.append(source)
    if len(sources) > 1:
        if not own:  # the total needs a place on this rank, from which it can be sent
            fetched = [place for place in sources if place not in move.sources]
            own = [fetched[0] if fetched else staging()]
        total = own[0]
    else:
        total = sources[0]
        own = [place for place in own if place != total]
    if own:
        step.moves.append(move._replace(sources=tuple(sources), destinations=tuple(own)))
    step.sends += [Hop(total, place, move.length) for place in remote]
    return free
