"""The shipped schedules, which a searched one must beat."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from runner.model.errors import Unsupported
from runner.model.topology import Topology
from runner.schedules.cost import Traffic
from runner.schedules.language import Schedule
from runner.schedules.strategy import Strategy, shipped


def fastest(name: str, topology: Topology, size_bytes: int, root: int) -> tuple[float, Schedule]:
    """Return the predicted seconds of the best shipped schedule, and that schedule."""
    timed = [
        (traffic.cost(size_bytes).seconds, schedule)
        for traffic, schedule in _shipped_schedules(name, topology, root)
    ]
    return min(timed, key=lambda each: each[0])


@lru_cache(maxsize=1)
def _shipped_schedules(name: str, topology: Topology, root: int) -> list[tuple[Traffic, Schedule]]:
    found = []
    for strategy in map(Strategy, shipped().values()):
        if name not in strategy.functions() or strategy.takes_size(name, {}):
            continue  # only the search itself takes the size
        for arguments in _arguments(strategy, name, topology.gpus):
            try:
                schedule = strategy.verified(name, topology.nodes, root, arguments)
            except Unsupported:
                continue
            plain = Schedule(schedule.operations, schedule.chunks)
            found.append((Traffic.of(schedule, topology), plain))
    return found


def _arguments(strategy: Strategy, name: str, ranks: int) -> Iterator[dict[str, Any]]:
    """Yield the defaults, and each size of group for a strategy that works in groups."""
    yield {}
    if "group" in strategy.keywords(name):
        yield from ({"group": size} for size in range(2, ranks) if ranks % size == 0)
