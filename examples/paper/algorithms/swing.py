"""Swing all-reduce (De Sensi et al., NSDI 2024), with a ring within each node."""

from partners import partner, reached

from runner.schedule import Phase, Schedule, Unsupported, given, pull, result, scratch


def all_reduce(n, nodes, form="bw"):
    swing = {"lat": for_latency, "bw": for_bandwidth}[form]
    if len(nodes) == 1:
        return [Phase("all_reduce", nodes, swing)]
    rails = zip(*nodes, strict=True)
    return [
        Phase("reduce_scatter", nodes),
        Phase("all_reduce", rails, swing),
        Phase("all_gather", nodes),
    ]


def for_latency(n):
    """In each step, every rank adds its partner's whole buffer to its own."""
    last = step_count(n) - 1

    def total(rank, step):
        if step < 0:
            return given(rank)
        return result(rank) if step == last else scratch(rank, step % 2)

    def add(rank, step):
        return pull(
            total(rank, step), total(rank, step - 1), total(partner(rank, step, n), step - 1)
        )

    return Schedule([[add(rank, step) for rank in range(n)] for step in range(last + 1)])


def for_bandwidth(n):
    """Each step halves the chunks that a rank sums. The same steps in reverse spread the sums."""
    summing, spreading = [], []
    for step in range(step_count(n)):
        total = result if step else given
        sums, copies = [], []
        for rank in range(n):
            other = partner(rank, step, n)
            for chunk in reached(rank, step + 1, n):
                sums.append(pull(result(rank, chunk), total(rank, chunk), total(other, chunk)))
                copies.append(pull(result(other, chunk), result(rank, chunk)))
        summing.append(sums)
        spreading.insert(0, copies)
    return Schedule(summing + spreading, chunks=n)


def step_count(n):
    if n & (n - 1):
        raise Unsupported("this Swing needs a power of two")
    return n.bit_length() - 1
