"""Deal a schedule's moves to channels, which share no memory and so can run side by side."""

from collections import Counter

from runner.schedules.lowering import Move, Place

Steps = list[list[Move]]


def split(steps: Steps, most: int) -> list[Steps]:
    """Return at most `most` schedules that together do what `steps` do.

    Moves that touch the same place, directly or through other moves, form a part. A part stays on
    one channel. The moves must not have been merged, so that each place stands for one slot.
    """
    if most == 1:
        return [steps]
    parents: dict[Place, Place] = {}  # a union-find forest, with a tree for each part

    def root(place: Place) -> Place:
        parents.setdefault(place, place)
        while parents[place] != place:
            grandparent = parents[parents[place]]
            parents[place] = grandparent  # shortens the way for the next search
            place = grandparent
        return place

    for moves in steps:
        for move in moves:
            for place in (*move.sources, *move.destinations):
                parents[root(place)] = root(move.sources[0])
    channels: dict[int, Steps] = {}
    channel_of: dict[Place, int] = {}
    # Rank r deals the parts that it begins to the channels r, r + 1, and so on.
    dealt: Counter[int] = Counter()
    for number, moves in enumerate(steps):
        for move in moves:
            part = root(move.sources[0])
            if part not in channel_of:
                channel_of[part] = (move.rank + dealt[move.rank]) % most
                dealt[move.rank] += 1
            channel = channel_of[part]
            if channel not in channels:
                channels[channel] = [[] for _ in steps]
            channels[channel][number].append(move)
    return list(channels.values())
