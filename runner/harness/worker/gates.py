"""Time groups that run at once under each other's load."""

import time
from collections.abc import Callable

from runner.harness.protocol.messages import GATES, OPEN_GATE
from runner.harness.worker.group import Group


class Gates:
    """For a group on its own, which waits for nobody."""

    def next_point(self) -> None:
        pass

    def pass_under_load(self, load: Callable[[], object]) -> None:
        pass


class SharedGates(Gates):
    """The supervisor opens a gate once every group that still runs has arrived at it."""

    def __init__(self, counters: memoryview, group: Group, arrive: Callable[[int], None]) -> None:
        self._counters, self._group, self._arrive = counters, group, arrive
        self._gate = -1

    def next_point(self) -> None:
        """Wait, idle, until all groups are done with the last one."""
        self._gate = (self._gate // GATES + 1) * GATES
        while self._counters[OPEN_GATE] < self._gate:
            time.sleep(0.002)

    def pass_under_load(self, load: Callable[[], object]) -> None:
        """Repeat `load`, so that the other groups do not find the links idle."""
        self._gate += 1
        if self._group.rank == 0:
            self._arrive(self._gate)
        while not self._group.maximum([float(self._counters[OPEN_GATE] >= self._gate)])[0]:
            load()
