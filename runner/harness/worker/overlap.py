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

# With this many products in a sample, a whole number of them matches the calls' time within a few
# percent.
_LEAST_PRODUCTS = 8


class OverlapClock(HostClock):
    """A sample runs the calls alone, the computation alone, and both from a common start.

    The three take turns, so a clock or a temperature that drifts moves them alike.
    """

    def __init__(self, case: Case, point: Point, context: Context) -> None:
        super().__init__(case, point, context)
        self.products = Products(point, context)
        # Time several products in a row. A lone product's time would include waking the thread
        # and the last wait.
        self.least_seconds = self._typical(lambda: self._compute(_LEAST_PRODUCTS))
        self.product_s = self.least_seconds / _LEAST_PRODUCTS
        self.count = 0  # the number of products that run beside one sample
        # Each sample adds its time_alone_s, compute_alone_s and compute_s.
        self.others: list[tuple[float, float, float]] = []

    def checked(self, case: Case) -> Case:
        """Return the case with the computation beside its call. Both results are checked."""

        def call() -> None:
            self.products.start(1)
            case.call()
            self.wait()
            self.products.finish()

        def poison() -> None:
            self.products.poison()
            if case.poison:
                case.poison()

        def check() -> int:
            assert case.check
            return case.check() + self.products.check()

        return replace(case, call=call, poison=poison, check=check if case.check else None)

    def sample(self, calls: int) -> Sample:
        if not self.count:  # the first sample makes the computation last as long as the calls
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
        """Return the medians over the samples. Each sample counts with its slowest rank."""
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
        """Return the median of three timings, which is the same on every rank."""
        return statistics.median(self.group.maximum([seconds() for _ in range(3)]))
