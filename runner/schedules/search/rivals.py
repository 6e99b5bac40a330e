"""The shipped schedules, which a searched one must beat."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from runner.model.errors import Unsupported
from runner.model.topology import Topology
from runner.schedules import in_place
from runner.schedules.cost import Traffic
from runner.schedules.language import Schedule
from runner.schedules.strategy import SEARCH, Strategy, shipped
from runner.schedules.verifier import ScheduleError


def fastest(
    name: str, topology: Topology, size_bytes: int, root: int = 0, is_in_place: bool = False
) -> tuple[float, Schedule]:
    """Return the predicted seconds of the best shipped schedule, and that schedule."""
    timed = [
        (traffic.cost(size_bytes).seconds, schedule)
        for traffic, schedule in _shipped_schedules(name, topology, root, is_in_place)
    ]
    return min(timed, key=lambda each: each[0])


@lru_cache(maxsize=1)
def _shipped_schedules(
    name: str, topology: Topology, root: int, is_in_place: bool
) -> list[tuple[Traffic, Schedule]]:
    found = []
    for strategy in map(Strategy, shipped().values()):
        if strategy.source.name == SEARCH or name not in strategy.functions():
            continue
        for arguments in _arguments(strategy, name, topology.gpus):
            try:
                schedule = strategy.verified(name, topology.nodes, root, arguments)
                if is_in_place:
                    in_place.rewritten(schedule)
            except (Unsupported, ScheduleError):
                continue
            plain = Schedule(schedule.operations, schedule.chunks)
            found.append((Traffic.of(schedule, topology), plain))
    return found


def _arguments(strategy: Strategy, name: str, ranks: int) -> Iterator[dict[str, Any]]:
    """Yield the defaults, and each size of group for a strategy that works in groups."""
    yield {}
    if "group" in strategy.keywords(name):
        yield from ({"group": size} for size in range(2, ranks) if ranks % size == 0)
