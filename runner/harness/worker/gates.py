"""Time groups that run at once under each other's load."""

import time
from collections.abc import Callable

from runner.harness.protocol.messages import GATES, OPEN_GATE
from runner.harness.worker.group import Group


class Gates:
    """The gates of a group that runs on its own, and so waits for nobody."""

    def next_point(self) -> None:
        pass

    def pass_under_load(self, load: Callable[[], object]) -> None:
        pass


class SharedGates(Gates):
    """The supervisor opens a gate once every group that still runs has arrived at it."""

    def __init__(self, counters: memoryview, group: Group, arrive: Callable[[int], None]) -> None:
        self._counters = counters
        self._group = group
        self._arrive = arrive
        self._gate = -1

    def next_point(self) -> None:
        """Wait, idle, until all groups are done with the previous point."""
        self._gate = (self._gate // GATES + 1) * GATES
        while self._counters[OPEN_GATE] < self._gate:
            time.sleep(0.002)

    def pass_under_load(self, load: Callable[[], object]) -> None:
        """Repeat `load` until the next gate opens, so that no other group finds the links idle."""
        self._gate += 1
        if self._group.rank == 0:
            self._arrive(self._gate)
        while not self._group.is_true_anywhere(self._counters[OPEN_GATE] >= self._gate):
            load()
