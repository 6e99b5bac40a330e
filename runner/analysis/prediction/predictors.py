"""The two ways to a prediction: from runs of the same collective, or from steps and links."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.analysis.prediction.estimate import (
    DRIFT,
    Estimate,
    ScaleRun,
    Values,
    common_range,
    interval_factors,
)
from runner.analysis.prediction.links import Links
from runner.analysis.prediction.schedule_cost import Demand, Load, Steps
from runner.analysis.prediction.series import Series
from runner.model import groups
from runner.model.errors import Unsupported
from runner.model.wording import joined

# A law takes measured runs, a larger count of nodes and sizes, and returns the times there.
Law = Callable[[Sequence[ScaleRun], int, Values], Values]
LEAST_RUNS = 2  # on several nodes: a back-test predicts the larger run from the smaller
_NO_WAITS = 0.5  # a formula may give nearly 0 for no messages
_APPROXIMATED = "; the steps follow no simple formula, so they are approximated"


@dataclass(frozen=True)
class FromRuns:
    """Predicts a collective by scaling its largest run with a `Law`."""

    series: Series
    law: Law
    drift: float = DRIFT

    def sizes(self, hosts: int) -> Values:
        """Return the sizes to predict if the user names none."""
        return self._runs_below(hosts)[-1].requested

    def __call__(self, hosts: int, sizes: Values) -> Estimate:
        runs = self._runs_below(hosts)
        *smaller, last = runs
        seconds = self.law(runs, hosts, sizes)

        # The back-test predicts the largest run from the smaller ones.
        log_errors = np.log(self.law(smaller, last.hosts, last.sizes) / last.seconds)
        tested_doublings = max(1, math.log2(last.hosts / smaller[-1].hosts))
        errors_per_doubling = np.abs(log_errors) / math.sqrt(tested_doublings)

        # On 8 times the nodes, the time of 8 MiB rests on the measured times from 1 MiB, which has
        # steps of the same size, to 8 MiB. The errors there count, and a factor of 2 around them.
        growth = hosts / last.hosts
        typical_errors = [
            np.median(errors_per_doubling[_slice_between(last.sizes, size / growth / 2, size * 2)])
            for size in sizes
        ]
        factors = interval_factors(typical_errors, math.log2(growth), self.drift)

        basis = f"from runs on {joined([f'{run.hosts:,}' for run in runs], 8)} nodes"
        if not last.shows_its_latency:
            basis += ", whose sizes are too large to show their latency"
        least = most = seconds
        if isinstance(self.law, ScheduleLaw):
            least, most = self.law.bounds(last, hosts, sizes)
            if not (self.law.steps.is_exact(hosts) and self.law.steps.is_exact(last.hosts)):
                basis += _APPROXIMATED
        return Estimate(
            seconds=seconds,
            low=least / factors,
            high=most * factors,
            basis=basis,
            covered_sizes=common_range(run.size_range for run in runs[-2:]),
            tested_hosts=last.hosts,
            errors=np.expm1(np.interp(np.log(sizes), np.log(last.sizes), log_errors)),
        )

    def _runs_below(self, hosts: int) -> list[ScaleRun]:
        runs = self.series.below(hosts)
        if len(runs) < LEAST_RUNS:
            raise Unsupported(f"it has fewer than {LEAST_RUNS} runs on 2 to {hosts - 1:,} nodes")
        return runs


def _slice_between(sizes: Values, low: float, high: float) -> slice:
    """Return the slice of `sizes` from `low` to `high`.

    If no size lies there, the slice holds the next larger size, or else the largest.
    """
    start = min(int(np.searchsorted(sizes, low)), len(sizes) - 1)
    stop = int(np.searchsorted(sizes, high, "right"))
    return slice(start, max(start + 1, stop))


@dataclass(frozen=True)
class ScheduleLaw:
    """The `Law` by which a schedule grows.

    A step takes as long as a measured step did that sent the same bytes between nodes.
    """

    steps: Steps

    def __call__(self, runs: Sequence[ScaleRun], hosts: int, sizes: Values) -> Values:
        if self.steps.lacks_a_size:  # the runs' other sizes may be those of another algorithm
            raise Unsupported(
                "it chooses by size, so it is predicted only from its steps. Measure the links "
                "with operation=sendrecv group=all,node,rail, and name it with --strategy"
            )
        last = runs[-1]
        return self._scaled(last, self.steps.demand(last.hosts), self.steps.demand(hosts), sizes)

    def bounds(self, last: ScaleRun, hosts: int, sizes: Values) -> tuple[Values, Values]:
        """Return the least and the most time. They differ if the steps are approximated."""
        times = [
            self._scaled(last, measured, wanted, sizes)
            for measured in (self.steps.demand(last.hosts), *self.steps.other_demands(last.hosts))
            for wanted in (self.steps.demand(hosts), *self.steps.other_demands(hosts))
        ]
        return np.min(times, axis=0), np.max(times, axis=0)

    @staticmethod
    def _scaled(last: ScaleRun, measured: Demand, wanted: Demand, sizes: Values) -> Values:
        growth_of_bytes = wanted.between.nbytes / measured.between.nbytes

        def times(in_turn: bool) -> Values:
            measured_waits = measured.between.waits(in_turn) + measured.within.waits(in_turn)
            waits = wanted.between.waits(in_turn) + wanted.within.waits(in_turn)
            sizes_with_equal_steps = sizes * growth_of_bytes * measured_waits / waits
            return last.seconds_at(sizes_with_equal_steps) * waits / measured_waits

        return np.asarray(np.sqrt(times(in_turn=False) * times(in_turn=True)))


@dataclass(frozen=True)
class FromSteps:
    """Predicts a schedule from its steps and the links' times. It need never have run."""

    series: Series  # its runs, if there are any, serve only for the back-test
    steps: Steps
    links: Links
    rivals: Sequence[Series] = ()  # the runs of its collective, by any strategy

    def sizes(self, hosts: int) -> Values:
        """Return the sizes to predict if the user names none. Rivals all get the same."""
        measured = [series.curves[-1].requested for series in self.rivals if series.curves]
        return np.unique(np.concatenate(measured or [self.links.between.requested]))

    def __call__(self, hosts: int, sizes: Values) -> Estimate:
        if self.steps.lacks_a_size:
            return _joined([each(hosts, size) for each, size in self._by_size(sizes)], sizes)
        demand = self.steps.demand(hosts)
        least, most = self._bounds([demand, *self.steps.other_demands(hosts)], sizes)
        factors = interval_factors(0, math.log2(hosts / self.links.between.hosts))
        tested_hosts, errors = None, None
        if runs := self.series.below():
            log_errors = self._backtest(runs[-1], sizes)
            factors = factors * np.exp(np.abs(log_errors))
            tested_hosts = runs[-1].hosts
            errors = np.expm1(log_errors)
        return Estimate(
            seconds=self._seconds(demand, sizes),
            low=least / factors,
            high=most * factors,
            basis=self._basis(hosts),
            covered_sizes=self._covered_sizes(hosts),
            tested_hosts=tested_hosts,
            errors=errors,
        )

    def _by_size(self, sizes: Values) -> Iterator[tuple["FromSteps", Values]]:
        """Yield a predictor with the schedule of each size, and an array of that one size."""
        for size in sizes:
            yield replace(self, steps=self.steps.at(size)), np.array([size])

    def _basis(self, hosts: int) -> str:
        basis = "from the schedule's steps and the links' times"
        if self.steps.size_bytes and not self.steps.is_built(hosts):
            basis += "; at each size the strategy is taken to choose as it does on fewer ranks"
        if not self.steps.is_exact(hosts):
            basis += _APPROXIMATED
        if self.steps.per_node > 1 and not self.links.all_at_once:
            basis += "; each rank is taken to have a network link of its own"
        return basis

    def messages(self, hosts: int, sizes: Values) -> Iterator[tuple[str, ScaleRun, Values]]:
        """Yield each link in use: its `group=`, its run, and its mean message at each size."""
        if self.steps.lacks_a_size:
            for each, size in self._by_size(sizes):
                yield from each.messages(hosts, size)
            return
        demand = self.steps.demand(hosts)
        for kind, link, load in (
            (groups.ALL, self.links.between, demand.between),
            (groups.RAIL, self.links.all_at_once, demand.of_a_node),
            (groups.NODE, self.links.within, demand.beside),
            (groups.NODE, self.links.within, demand.within),
        ):
            waits = load.waits(in_turn=True)
            if link is not None and waits >= _NO_WAITS:
                yield kind, link, sizes * load.nbytes / waits

    def _covered_sizes(self, hosts: int) -> tuple[float, float]:
        """Return the range of sizes whose messages are of sizes that their links were measured at.

        A link that shows its latency also covers all smaller messages.
        """
        ranges = [(0.0, math.inf)]
        for _, link, (share_of_a_message,) in self.messages(hosts, np.ones(1)):
            smallest, largest = link.size_range
            if link.shows_its_latency:
                smallest = 0
            ranges.append((smallest / share_of_a_message, largest / share_of_a_message))
        return common_range(ranges)

    def _backtest(self, run: ScaleRun, sizes: Values) -> Values:
        """Return the logarithm of predicted / measured for `run`, interpolated to `sizes`."""
        log_errors = np.log(self._seconds(self.steps.demand(run.hosts), run.sizes) / run.seconds)
        return np.asarray(np.interp(np.log(sizes), np.log(run.sizes), log_errors))

    def _seconds(self, demand: Demand, sizes: Values) -> Values:
        least, most = self._bounds([demand], sizes)
        return np.asarray(np.sqrt(least * most))

    def _bounds(self, demands: Sequence[Demand], sizes: Values) -> tuple[Values, Values]:
        """Return the least and the most time: a step's messages may travel at once or in turn."""
        times = [self._times(each, sizes, in_turn) for each in demands for in_turn in (False, True)]
        return np.min(times, axis=0), np.max(times, axis=0)

    def _times(self, demand: Demand, sizes: Values, in_turn: bool) -> Values:
        def on_link(link: ScaleRun | None, load: Load) -> Values:
            waits = load.waits(in_turn)
            if link is None or waits < _NO_WAITS:
                return np.zeros(len(sizes))
            return np.asarray(waits * link.seconds_at(sizes * load.nbytes / waits))

        # Steps that cross the network last as long as their busiest link.
        side_by_side = [
            on_link(self.links.between, demand.between),
            on_link(self.links.all_at_once, demand.of_a_node),
            on_link(self.links.within, demand.beside),
        ]
        return np.asarray(np.max(side_by_side, axis=0) + on_link(self.links.within, demand.within))


def _joined(estimates: Sequence[Estimate], sizes: Values) -> Estimate:
    """Return one estimate for those of single sizes. It covers the sizes that those cover."""
    least, most = np.array([each.covered_sizes for each in estimates]).T
    errors = [each.errors for each in estimates if each.errors is not None]
    return Estimate(
        seconds=np.concatenate([each.seconds for each in estimates]),
        low=np.concatenate([each.low for each in estimates]),
        high=np.concatenate([each.high for each in estimates]),
        basis=max((each.basis for each in estimates), key=len),  # the one with the most caveats
        covered_sizes=(
            max(least[sizes < least], default=0),
            min(most[sizes > most], default=math.inf),
        ),
        tested_hosts=estimates[0].tested_hosts,
        errors=np.concatenate(errors) if errors else None,
    )


Predictor = FromRuns | FromSteps
