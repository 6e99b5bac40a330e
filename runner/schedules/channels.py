"""Deal a schedule's moves to channels, which share no memory and so can run side by side."""

from collections import Counter

from runner.schedules.lowering import Move, Place

Steps = list[list[Move]]


def split(steps: Steps, most: int) -> list[Steps]:
    """At most `most` schedules that together do what `steps` do. Moves must not be merged."""
    if most == 1:
        return [steps]
    parents: dict[Place, Place] = {}

    def root(place: Place) -> Place:
        while (parent := parents.setdefault(place, place)) != place:
            parents[place] = place = parents[parent]
        return place

    for moves in steps:
        for move in moves:
            for place in (*move.sources, *move.destinations):
                parents[root(place)] = root(move.sources[0])
    channels: dict[int, Steps] = {}
    channel_of: dict[Place, int] = {}
    dealt: Counter[int] = Counter()  # each rank deals the parts that it begins, from its own number
    for number, moves in enumerate(steps):
        for move in moves:
            if (part := root(move.sources[0])) not in channel_of:
                channel_of[part] = (move.rank + dealt[move.rank]) % most
                dealt[move.rank] += 1
            if channel_of[part] not in channels:
                channels[channel_of[part]] = [[] for _ in steps]
            channels[channel_of[part]][number].append(move)
    return list(channels.values())
