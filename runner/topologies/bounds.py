"""The least time that any algorithm needs for a collective on a topology."""

from runner.model.topology import Topology


def bound_s(topology: Topology, collective: str, size_bytes: int, root: int = 0) -> float | None:
    """Return the bound at a size as rows have it, or None for a collective that has none."""
    return None
