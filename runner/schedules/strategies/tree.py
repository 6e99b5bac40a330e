"""Whole buffers, or a subtree's slices, up and down a binomial tree."""

from collections.abc import Callable

from runner.schedules.language import Op, Schedule, Slot, given, pull, result, scratch


def all_reduce(n: int) -> Schedule:
    return Schedule(_up(n, 0, result) + _down(n, 0, result(0)))


def reduce(n: int, root: int) -> Schedule:
    return Schedule(_up(n, root, lambda r: result(r) if r == root else scratch(r)))


def broadcast(n: int, root: int) -> Schedule:
    steps = _down(n, root, given(root))
    steps[0].append(pull(result(root), given(root)))
    return Schedule(steps)


def gather(n: int, root: int) -> Schedule:
    def held(r: int, c: int) -> Slot:
        if r == c:
            return given(r)
        return result(r, c) if r == root else scratch(r, c)

    steps = [
        [pull(held(parent, c), held(child, c)) for parent, child, c in level]
        for level in _slices(n, root)
    ]
    steps[0].append(pull(result(root, root), given(root)))
    return Schedule(steps)


def scatter(n: int, root: int) -> Schedule:
    def held(r: int, c: int) -> Slot:
        if r == c:
            return result(r)
        return given(r, c) if r == root else scratch(r, c)

    steps = [
        [pull(held(child, c), held(parent, c)) for parent, child, c in level]
        for level in reversed(_slices(n, root))
    ]
    steps[0].append(pull(result(root), given(root, root)))
    return Schedule(steps)


def _slices(n: int, root: int) -> list[list[tuple[int, int, int]]]:
    """Return each level's (parent, child, c), for every rank c in the child's subtree."""
    return [
        [
            (parent, child, (child + k) % n)
            for parent, child in level
            for k in range(min(1 << height, (root - child) % n))
        ]
        for height, level in enumerate(_levels(n, root))
    ]


def _levels(n: int, root: int) -> list[list[tuple[int, int]]]:
    """Return each level's (parent, child) pairs, starting with the leaves."""
    return [
        [((root + i) % n, (root + i + gap) % n) for i in range(0, n - gap, 2 * gap)]
        for gap in (1 << level for level in range((n - 1).bit_length()))
    ]


def _up(n: int, root: int, total: Callable[[int], Slot]) -> list[list[Op]]:
    held = {r: given(r) for r in range(n)}
    steps = []
    for level in _levels(n, root):
        steps.append([pull(total(parent), held[parent], held[child]) for parent, child in level])
        held.update({parent: total(parent) for parent, _ in level})
    return steps


def _down(n: int, root: int, top: Slot) -> list[list[Op]]:
    return [
        [pull(result(child), top if parent == root else result(parent)) for parent, child in level]
        for level in reversed(_levels(n, root))
    ]
