"""Half the chunks at half the distance each step, for any rank count.

Partners lie a distance apart around the ring instead of differing in one bit. That takes
ceil(log2 n) steps and moves n - 1 chunks a rank for every n, with no folding to a power of two.
"""

from collections.abc import Callable, Iterator

from runner.schedules.language import Op, Schedule, Slot, given, pull, result, scratch


def all_reduce(n: int) -> Schedule:
    return Schedule(_halve(n, result) + _double(n, lambda r: result(r, r)), chunks=n)


def reduce_scatter(n: int) -> Schedule:
    return Schedule(_halve(n, lambda r, c: result(r) if c == r else scratch(r, (c - r) % n)))


def all_gather(n: int) -> Schedule:
    steps = _double(n, given)
    steps[0] += [pull(result(r, r), given(r)) for r in range(n)]
    return Schedule(steps)


def _halvings(n: int) -> Iterator[list[tuple[int, int, int]]]:
    """Yield each step's moves as (keeper, giver, chunk).

    Rank r works on the chunks r, r + 1 and so on, and gives the far half of them away in each step.
    """
    width = n
    while width > 1:
        keep = (width + 1) // 2
        yield [(r, (r - keep) % n, (r + k) % n) for r in range(n) for k in range(width - keep)]
        width = keep


def _halve(n: int, total: Callable[[int, int], Slot]) -> list[list[Op]]:
    held = {(r, c): given(r, c) for r in range(n) for c in range(n)}
    steps = []
    for moves in _halvings(n):
        steps.append([pull(total(r, c), held[r, c], held[giver, c]) for r, giver, c in moves])
        held.update({(r, c): total(r, c) for r, _, c in moves})
    return steps


def _double(n: int, own: Callable[[int], Slot]) -> list[list[Op]]:
    return [
        [pull(result(giver, c), own(r) if c == r else result(r, c)) for r, giver, c in moves]
        for moves in reversed(list(_halvings(n)))
    ]
