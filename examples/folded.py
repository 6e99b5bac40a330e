"""Small messages take one step. For large ones, the ranks beyond a power of two are folded in."""

from runner.schedule import Phase, Schedule, given, pull, push, result


def all_reduce(n, size_bytes, small=65536):
    if size_bytes <= small:
        return [Phase("all_reduce", [range(n)], "naive")]
    p = 2 ** (n.bit_length() - 1)
    fold = [pull(result(r), given(r), given(r + p)) for r in range(n - p)]
    unfold = [push(given(r), result(r + p)) for r in range(n - p)]
    return [
        Schedule([fold]),
        Phase("all_reduce", [range(p)], "halving_doubling"),
        Schedule([unfold]),
    ]
