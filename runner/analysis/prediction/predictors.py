"""The two ways to a prediction: from runs of the same collective, or from steps and links."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from runner.analysis.prediction.estimate import DRIFT, Curve, Estimate, Values, widths
from runner.analysis.prediction.schedule_cost import Load, Steps
from runner.analysis.prediction.series import Series
from runner.model.errors import Unsupported
from runner.model.wording import joined

Law = Callable[[Sequence[Curve], int, Values], Values]  # from runs, the times on so many nodes
LEAST_RUNS = 2  # on several nodes: one to predict from, and one to try that on
_INEXACT = "; the schedule's steps follow no simple formula, so they are approximated"


@dataclass(frozen=True)
class FromRuns:
    series: Series
    law: Law
    drift: float = DRIFT

    def sizes(self, hosts: int) -> Values:
        return self._basis(hosts)[-1].sizes

    def __call__(self, hosts: int, sizes: Values) -> Estimate:
        *smaller, last = curves = self._basis(hosts)
        seconds, growth = self.law(curves, hosts, sizes), hosts / last.hosts
        errors = np.log(self.law(smaller, last.hosts, last.sizes) / last.seconds)
        each = np.abs(errors) / math.sqrt(max(1, math.log2(last.hosts / smaller[-1].hosts)))
        # A size's time rests on the measured ones from its own down to its steps' size.
        near = [_near(last.sizes, size / growth / 2, size * 2) for size in sizes]
        spread = widths([np.median(each[at]) for at in near], math.log2(growth), self.drift)
        basis = f"from runs on {joined([f'{curve.hosts:,}' for curve in curves], 8)} nodes"
        if not last.shows_its_latency:
            basis += ", whose sizes are too large to show their latency"
        tested = np.expm1(np.interp(np.log(sizes), np.log(last.sizes), errors))
        return Estimate(seconds, seconds / spread, seconds * spread, basis, last.hosts, tested)

    def _basis(self, hosts: int) -> list[Curve]:
        if len(curves := self.series.below(hosts)) < LEAST_RUNS:
            raise Unsupported(f"it has fewer than {LEAST_RUNS} runs on 2 to {hosts - 1:,} nodes")
        return curves


def _near(sizes: Values, low: float, high: float) -> slice:
    """Those in the range, or else the next one."""
    first = min(int(np.searchsorted(sizes, low)), len(sizes) - 1)
    return slice(first, max(first + 1, int(np.searchsorted(sizes, high, "right"))))


@dataclass(frozen=True)
class OfASchedule:
    """A `Law`: a step takes as long as a measured one did with the same bytes between nodes."""

    steps: Steps

    def __call__(self, curves: Sequence[Curve], hosts: int, sizes: Values) -> Values:
        before, after = (self.steps.demand(count) for count in (curves[-1].hosts, hosts))
        more_bytes = after.between.nbytes / before.between.nbytes
        ends = []
        for unit in ("steps", "messages"):
            old, new = (
                getattr(each.between, unit) + getattr(each.within, unit) for each in (before, after)
            )
            ends.append(curves[-1](sizes * more_bytes * old / new) * new / old)
        return np.asarray(np.sqrt(ends[0] * ends[1]))


@dataclass(frozen=True)
class Links:
    """A message's time by its size, while its rank also receives one."""

    within: Curve | None  # a node
    between: Curve  # nodes
    all_at_once: Curve | None  # between nodes, when each of a node's ranks sends


@dataclass(frozen=True)
class FromSteps:
    series: Series  # its curves, if there are any, only test the prediction
    steps: Steps
    links: Links

    def sizes(self, hosts: int) -> Values:
        return (self.series.curves or [self.links.between])[-1].sizes

    def __call__(self, hosts: int, sizes: Values) -> Estimate:
        least, most = self._bounds(hosts, sizes)
        basis = "from its steps and the links' times" + _INEXACT * (not self.steps.is_exact(hosts))
        if self.steps.per_node > 1 and not self.links.all_at_once:
            basis += "; each rank is taken to have a network link of its own"
        spread = widths(0, math.log2(hosts / self.links.between.hosts))
        tested = errors = None
        for last in self.series.below()[-1:]:
            logs = np.log(np.sqrt(np.prod(self._bounds(last.hosts, last.sizes), 0)) / last.seconds)
            logs = np.interp(np.log(sizes), np.log(last.sizes), logs)
            tested, errors, spread = last.hosts, np.expm1(logs), spread * np.exp(np.abs(logs))
        return Estimate(np.sqrt(least * most), least / spread, most * spread, basis, tested, errors)

    def _bounds(self, hosts: int, sizes: Values) -> list[Values]:
        """If a step's messages all travel at once, and if each waits for the one before."""
        demand, links, bounds = self.steps.demand(hosts), self.links, []

        def time(link: Curve | None, load: Load, unit: str) -> Values:
            count = getattr(load, unit)
            if not link or count < 0.5:
                return np.zeros(len(sizes))
            return np.asarray(count * link(sizes * load.nbytes / count))

        for unit in ("steps", "messages"):
            at_once = [
                time(links.between, demand.between, unit),
                time(links.all_at_once, demand.of_a_node, unit),
                time(links.within, demand.beside, unit),
            ]
            bounds.append(np.max(at_once, axis=0) + time(links.within, demand.within, unit))
        return list(np.sort(bounds, axis=0))


Predictor = FromRuns | FromSteps
