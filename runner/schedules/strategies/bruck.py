"""Bruck's all-to-all: ceil(log2 n) steps, in each of which a rank has one partner to send to.

A slice that must go 5 ranks on hops 1 rank and then 4, once for each bit of its distance.
"""

from runner.schedules.language import Op, Schedule, Slot, given, push, result, scratch


def all_to_all(n: int) -> Schedule:
    def held(origin: int, distance: int, gone: int) -> Slot:
        """Return where a slice lies once it has gone so many ranks of its distance."""
        rank = (origin + gone) % n
        if gone == 0:
            return given(origin, (origin + distance) % n)
        if gone == distance:
            return result(rank, origin)
        # Two slots in turn: one slice of this distance leaves while the next arrives.
        return scratch(rank, distance + n * (gone.bit_count() % 2))

    def step(hop: int) -> list[Op]:
        ops = []
        for rank in range(n):
            for distance in range(n):
                if distance & hop:
                    gone = distance % hop
                    origin = (rank - gone) % n
                    here, there = held(origin, distance, gone), held(origin, distance, gone + hop)
                    ops.append(push(here, there))
        return ops

    steps = [step(1 << bit) for bit in range((n - 1).bit_length())]
    steps[0] += [push(given(r, r), result(r, r)) for r in range(n)]
    return Schedule(steps)
