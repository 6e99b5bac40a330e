"""One step: read a chunk everywhere, write it everywhere."""

from runner.schedules.language import Op, Schedule, Slot, given, push, result


def all_reduce(n: int) -> Schedule:
    return Schedule([[Op(i, _inputs(n, i), _outputs(n, i)) for i in range(n)]], chunks=n)


def all_gather(n: int) -> Schedule:
    return Schedule([[push(given(i), *_outputs(n, i)) for i in range(n)]])


def reduce_scatter(n: int) -> Schedule:
    return Schedule([[Op(i, _inputs(n, i), [result(i)]) for i in range(n)]])


def broadcast(n: int, root: int) -> Schedule:
    return Schedule([[Op(i, [given(root, i)], _outputs(n, i)) for i in range(n)]], chunks=n)


def reduce(n: int, root: int) -> Schedule:
    return Schedule([[Op(i, _inputs(n, i), [result(root, i)]) for i in range(n)]], chunks=n)


def gather(n: int, root: int) -> Schedule:
    return Schedule([[push(given(i), result(root, i)) for i in range(n)]])


def scatter(n: int, root: int) -> Schedule:
    return Schedule([[push(given(root, r), result(r)) for r in _from(root, n)]])


def all_to_all(n: int) -> Schedule:
    return Schedule([[push(given(i, r), result(r, i)) for i in range(n) for r in _from(i, n)]])


def _from(i: int, n: int) -> list[int]:
    """Return all ranks, starting at i, so that the ranks do not all turn to the same peer first."""
    return [(i + k) % n for k in range(n)]


def _inputs(n: int, i: int) -> list[Slot]:
    return [given(r, i) for r in _from(i, n)]


def _outputs(n: int, i: int) -> list[Slot]:
    return [result(r, i) for r in _from(i, n)]
