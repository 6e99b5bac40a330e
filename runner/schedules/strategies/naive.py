"""Every rank takes whole buffers straight from the others."""

from runner.schedules.language import Schedule, given, pull, result


def all_reduce(n: int) -> Schedule:
    return Schedule([[pull(result(r), *map(given, range(n))) for r in range(n)]])


def all_gather(n: int) -> Schedule:
    return Schedule([[pull(result(r, c), given(c)) for r in range(n) for c in range(n)]])


def reduce_scatter(n: int) -> Schedule:
    return Schedule([[pull(result(r), *(given(q, r) for q in range(n))) for r in range(n)]])


def broadcast(n: int, root: int) -> Schedule:
    return Schedule([[pull(result(r), given(root)) for r in range(n)]])


def reduce(n: int, root: int) -> Schedule:
    return Schedule([[pull(result(root), *map(given, range(n)))]])


def gather(n: int, root: int) -> Schedule:
    return Schedule([[pull(result(root, q), given(q)) for q in range(n)]])


def scatter(n: int, root: int) -> Schedule:
    return Schedule([[pull(result(r), given(root, r)) for r in range(n)]])


def all_to_all(n: int) -> Schedule:
    return Schedule([[pull(result(r, q), given(q, r)) for r in range(n) for q in range(n)]])


def sendrecv(n: int) -> Schedule:
    return Schedule([[pull(result(r), given((r - 1) % n)) for r in range(n)]])
