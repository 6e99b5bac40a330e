"""Who exchanges with whom in Swing."""


def partner(rank, step, n):
    """Even ranks go 1, -1, 3, -5, 11, ... ranks on, and odd ranks go the opposite way."""
    distance = (1 - (-2) ** (step + 1)) // 3
    return (rank - distance if rank % 2 else rank + distance) % n


def reached(rank, step, n):
    """Return the ranks that this rank's data gets to from this step on."""
    if 1 << step >= n:
        return [rank]
    return reached(rank, step + 1, n) + reached(partner(rank, step, n), step + 1, n)
