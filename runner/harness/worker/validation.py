"""Check a case's results before, between and after its samples."""

import time

from runner.harness.worker.clocks import HostClock
from runner.harness.worker.context import Context
from runner.model.case import Case


class Wrong(Exception):
    """Some rank saw wrong elements. All ranks raise it at the same place."""


class Checker:
    def __init__(self, case: Case, clock: HostClock, context: Context) -> None:
        self.case = case
        self.clock = clock
        self.context = context
        self.wrong: int | None = None  # the wrong elements in this process's first failed check
        self.checks = 0  # the poisoned calls that were checked
        self.seconds = 0.0  # the time spent checking between samples
        self._unchecked = 0  # the timed calls that no poisoned call has made up for yet

    def before(self) -> None:
        self._poisoned_call()
        self._agree()
        self._poison()

    def between(self, calls: int) -> None:
        """After a sample, check one poisoned call for every `check_every` timed calls."""
        if not (self.context.check_every and self.case.check):
            return
        due, self._unchecked = divmod(self._unchecked + calls, self.context.check_every)
        if not due:
            return
        start = time.perf_counter()
        self._check_what_is_left()
        for _ in range(due):
            self._poisoned_call()
        self._agree()
        HostClock.sample(self.clock, 1)  # checking has evicted the buffers from the caches
        self.context.heartbeat.enter("timing")
        self.seconds += time.perf_counter() - start

    def after(self) -> None:
        self._check_what_is_left()
        self._poisoned_call()

    def _check_what_is_left(self) -> None:
        self.context.heartbeat.enter("checking")
        if self.case.repeatable:
            self._check()

    def _poisoned_call(self) -> None:
        self.context.heartbeat.enter("checking")
        self._poison()  # a missing wait would otherwise read the previous call's correct values
        if self.case.reset:
            self.case.reset()
        self.context.group.barrier()
        self.case.call()
        self.clock.wait()
        self.context.heartbeat.beat()
        self._check()
        if self.case.check:
            self.checks += 1

    def _poison(self) -> None:
        if self.case.poison:
            self.case.poison()
        self.context.streams.synchronize()

    def _check(self) -> None:
        if self.case.check:
            found = self.case.check()
            if not self.wrong:
                self.wrong = found

    def _agree(self) -> None:
        if self.context.group.is_true_anywhere(bool(self.wrong)):
            raise Wrong
