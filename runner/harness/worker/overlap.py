"""Time a case beside computation, and each of the two alone."""

import statistics
from collections.abc import Callable
from dataclasses import replace

from runner.harness.worker.clocks import HostClock, Sample
from runner.harness.worker.context import Context
from runner.harness.worker.matmul import Products
from runner.model.case import Case
from runner.model.columns import Row
from runner.model.point import Point

_LEAST_PRODUCTS = 8  # in a sample; whole ones then match the calls' time within a few percent


class OverlapClock(HostClock):
    """A sample runs the calls alone, the computation alone, and both from a common start.

    The three take turns, so a clock or a temperature that drifts moves them alike.
    """

    def __init__(self, case: Case, point: Point, context: Context) -> None:
        super().__init__(case, point, context)
        self.products = Products(point, context)
        # Timed in a row: a lone product's time includes waking the thread and the last wait.
        self.least_seconds = self._typical(lambda: self._compute(_LEAST_PRODUCTS))
        self.product_s = self.least_seconds / _LEAST_PRODUCTS
        self.count = 0  # products beside one sample
        self.others: list[tuple[float, float, float]] = []

    def checked(self, case: Case) -> Case:
        """With the computation beside its call, and both results poisoned and checked."""

        def call() -> None:
            self.products.start(1)
            case.call()
            self.wait()
            self.products.finish()

        def poison() -> None:
            self.products.poison()
            if case.poison:
                case.poison()

        own = case.check
        check = own and (lambda: own() + self.products.check())
        return replace(case, call=call, poison=poison, check=check)

    def sample(self, calls: int) -> Sample:
        if not self.count:  # as much computation as lasts as long as the calls
            call_s = self._typical(lambda: HostClock.sample(self, calls)[0])
            self.count = max(1, round(call_s * calls / self.product_s))
        alone = super().sample(calls)[0]
        compute_alone = self._compute(self.count)
        runs = self.runs(calls)
        self.group.barrier()
        self.products.start(self.count)
        together = self.timed(runs)
        self.others.append((alone, compute_alone / calls, self.products.finish() / calls))
        return together / calls, 0.0

    def columns(self) -> Row:
        """Medians over the samples, of the slowest rank in each."""
        names = "time_alone_s", "compute_alone_s", "compute_s"
        return {
            name: statistics.median(self.group.maximum(list(times)))
            for name, times in zip(names, zip(*self.others, strict=True), strict=False)
        }

    def _compute(self, count: int) -> float:
        self.heartbeat.beat()
        self.group.barrier()
        self.products.start(count)
        return self.products.finish()

    def _typical(self, seconds: Callable[[], float]) -> float:
        """The same on every rank."""
        return statistics.median(self.group.maximum([seconds() for _ in range(3)]))
