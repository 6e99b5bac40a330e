"""NCCL's double binary tree: each half of the buffer goes up and down a tree of its own.

The leaves of one tree are the inner ranks of the other, so all ranks send about the same.
"""

from runner.model.errors import UsageError
from runner.schedules.language import Op, Schedule, given, pull, result

Tree = dict[int, list[int]]  # each rank's children. The root comes first


def all_reduce(n: int, chunks: int = 4) -> Schedule:
    """Each half is cut into `chunks`, which follow each other one step apart."""
    if type(chunks) is not int or not 1 <= chunks <= 256:
        raise UsageError(f"strategy.chunks={chunks} is not a number from 1 to 256")
    height = (n - 1).bit_length()
    steps: list[list[Op]] = [[] for _ in range(2 * height + chunks - 1)]

    def visit(tree: Tree, rank: int, depth: int, c: int) -> None:
        at_the_root = height - 1 + c % chunks  # the step in which the chunk's sum is complete
        if tree[rank]:
            sums = [result(child, c) if tree[child] else given(child, c) for child in tree[rank]]
            steps[at_the_root - depth].append(pull(result(rank, c), given(rank, c), *sums))
        for child in tree[rank]:
            steps[at_the_root + depth + 1].append(pull(result(child, c), result(rank, c)))
            visit(tree, child, depth + 1, c)

    for half, tree in enumerate(trees(n)):
        for c in range(half * chunks, (half + 1) * chunks):
            visit(tree, next(iter(tree)), 0, c)
    return Schedule(steps, 2 * chunks)


def trees(n: int) -> tuple[Tree, Tree]:
    """The second tree is the first one mirrored, or shifted by one rank if n is odd."""
    first: Tree = {rank: [] for rank in range(n)}
    for rank in range(1, n):
        bit = rank & -rank  # the lowest that is set. Odd ranks are leaves
        parent = (rank - bit) | 2 * bit
        first[parent if parent < n else rank - bit].append(rank)
    moved = [(rank + 1) % n if n % 2 else n - 1 - rank for rank in range(n)]
    return first, {moved[rank]: [moved[child] for child in first[rank]] for rank in first}
