"""Chunks travel from neighbour to neighbour."""

from runner.schedules.language import Op, Schedule, Slot, given, pull, push, result, scratch


def all_reduce(n: int) -> Schedule:
    def hop(step: int, r: int) -> Op:
        before = (r - 1) % n
        c = (r - 1 - step) % n
        arriving = result(before, c) if step else given(before, c)
        if step < n - 1:
            return pull(result(r, c), arriving, given(r, c))
        return pull(result(r, c), arriving)

    return Schedule([[hop(step, r) for r in range(n)] for step in range(2 * (n - 1))], chunks=n)


def all_gather(n: int) -> Schedule:
    def hop(step: int, r: int) -> Op:
        before = (r - 1) % n
        c = (r - 1 - step) % n
        return pull(result(r, c), result(before, c) if step else given(before))

    steps = [[hop(step, r) for r in range(n)] for step in range(n - 1)]
    steps[0] += [pull(result(r, r), given(r)) for r in range(n)]
    return Schedule(steps)


def reduce_scatter(n: int) -> Schedule:
    def hop(step: int, r: int) -> Op:
        # Two scratch slots in turn: the next rank still reads one while the other is written.
        before = (r - 1) % n
        c = (r - 2 - step) % n
        arriving = scratch(before, (step - 1) % 2) if step else given(before, c)
        return pull(result(r) if c == r else scratch(r, step % 2), arriving, given(r, c))

    return Schedule([[hop(step, r) for r in range(n)] for step in range(n - 1)])


def broadcast(n: int, root: int) -> Schedule:
    def hop(link: int, c: int) -> Op:
        before = (root + link) % n
        r = (root + link + 1) % n
        return pull(result(r, c), result(before, c) if link else given(root, c))

    chunks, timetable = _pipeline(n)
    steps = [[hop(link, c) for link, c in step] for step in timetable]
    steps[0] += [pull(result(root, c), given(root, c)) for c in range(chunks)]
    return Schedule(steps, chunks)


def reduce(n: int, root: int) -> Schedule:
    def total(r: int, c: int) -> Slot:
        return result(r, c) if r == root else scratch(r, c % 2)

    def hop(link: int, c: int) -> Op:
        before = (root + link + 1) % n
        r = (root + link + 2) % n
        return pull(total(r, c), total(before, c) if link else given(before, c), given(r, c))

    chunks, timetable = _pipeline(n)
    return Schedule([[hop(link, c) for link, c in step] for step in timetable], chunks)


def gather(n: int, root: int) -> Schedule:
    """In each step every slice moves one place towards the root."""

    def hop(step: int, distance: int) -> Op:
        r = (root + distance) % n
        owner = (root + distance + step + 1) % n
        arriving = scratch((r + 1) % n, (step - 1) % 2) if step else given(owner)
        return pull(scratch(r, step % 2) if distance else result(root, owner), arriving)

    steps = [[hop(step, distance) for distance in range(n - 1 - step)] for step in range(n - 1)]
    steps[0].append(pull(result(root, root), given(root)))
    return Schedule(steps)


def scatter(n: int, root: int) -> Schedule:
    """The slice with the longest way leaves first, so all arrive in the last step."""

    def hop(step: int, link: int) -> Op:
        r = (root + link + 1) % n
        owner = (root + link - step - 1) % n
        arriving = scratch((r - 1) % n, (step - 1) % 2) if link else given(root, owner)
        return pull(result(r) if r == owner else scratch(r, step % 2), arriving)

    steps = [[hop(step, link) for link in range(step + 1)] for step in range(n - 1)]
    steps[0].append(pull(result(root), given(root, root)))
    return Schedule(steps)


def all_to_all(n: int) -> Schedule:
    """In step s each rank sends to the rank s places on, so no slice is forwarded."""

    def send(distance: int, r: int) -> Op:
        to = (r + distance) % n
        return push(given(r, to), result(to, r))

    steps = [[send(distance, r) for r in range(n)] for distance in range(1, n)]
    steps[0] += [send(0, r) for r in range(n)]
    return Schedule(steps)


def sendrecv(n: int) -> Schedule:
    return Schedule([[push(given(r), result((r + 1) % n)) for r in range(n)]])


def _pipeline(n: int) -> tuple[int, list[list[tuple[int, int]]]]:
    """Return the number of chunks, and each step's (link, chunk) pairs.

    The chunks follow each other down a chain of n - 1 links.
    """
    # With this many chunks, filling the chain takes about a fifth of the time.
    chunks = max(1, min(4 * (n - 2), 64))
    timetable = [
        [(link, step - link) for link in range(n - 1) if 0 <= step - link < chunks]
        for step in range(chunks + n - 2)
    ]
    return chunks, timetable
