"""Two rings in opposite directions, each with half of every slice."""

from collections.abc import Callable
from itertools import product

from runner.schedules.language import Op, Schedule, Slot, given, pull, result, scratch

_WAYS = (1, -1)  # half 0 goes to the next rank, and half 1 to the one before


def all_reduce(n: int) -> Schedule:
    summed = _ring(n, lambda r, c, step: result(r, c), reduces=True)
    shared = _ring(n, lambda r, c, step: result(r, c), reduces=False)
    return Schedule(summed + shared, chunks=2 * n)


def reduce_scatter(n: int) -> Schedule:
    def total(r: int, c: int, step: int) -> Slot:
        # Two scratch slots in turn for each half: one is still read while the other is written.
        return result(r, c % 2) if c // 2 == r else scratch(r, step % 2 * 2 + c % 2)

    return Schedule(_ring(n, total, reduces=True), chunks=2)


def all_gather(n: int) -> Schedule:
    def held(r: int, c: int, step: int) -> Slot:
        return given(r, c % 2) if c // 2 == r else result(r, c)

    steps = _ring(n, held, reduces=False)
    steps[0] += [pull(result(c // 2, c), given(c // 2, c % 2)) for c in range(2 * n)]
    return Schedule(steps, chunks=2)


def _ring(n: int, held: Callable[[int, int, int], Slot], reduces: bool) -> list[list[Op]]:
    """Sum slice i towards rank i, or spread it from there. `held` names a slot after a step."""

    def hop(step: int, r: int, half: int) -> Op:
        before = (r - _WAYS[half]) % n
        behind = step + 2 if reduces else step + 1
        c = (r - _WAYS[half] * behind) % n * 2 + half
        if not reduces:
            return pull(held(r, c, step), held(before, c, step - 1))
        arriving = held(before, c, step - 1) if step else given(before, c)
        return pull(held(r, c, step), arriving, given(r, c))

    return [[hop(step, *each) for each in product(range(n), (0, 1))] for step in range(n - 1)]
