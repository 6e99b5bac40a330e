"""Find the runs that take much longer than their point can, and count them.

A mean says little of runs that take 1, 1, 1, 5 and 5 ms. Two of these five are *slow runs*, and the
side is *erratic*. In runs of 1, 1 and 5 ms the last is also a *blip*: it stands above all other
runs of its side, and the mean leaves it out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.runs import Flags, Floats, Groups, Integers, Points, Runs


class _Factor(NamedTuple):
    on_gpu: float
    on_cpu: float  # CPU ranks share their cores with other work, so their times scatter more


_SLOW = _Factor(1.5, 3)  # over the point's fast level
_FAR = _Factor(3, 10)  # over all runs of the other side
_APART = 6  # standard deviations; normal noise rarely leaves such a gap
_NEARLY_ALL = 0.75  # of a curve's sizes


@dataclass(frozen=True)
class Side:
    """The runs of BASE or of NEW, held against the other side's."""

    runs: Runs
    other_runs: Runs
    points: Points
    criteria: Criteria

    @cached_property
    def excess(self) -> Floats:
        """For each run: how far it lies above its point's fast level."""
        return _excess(self.runs, self.other_runs)

    @cached_property
    def is_slow(self) -> Flags:
        """For each run."""
        return self.excess > self._least(_SLOW)[self.runs.point]

    @cached_property
    def slow_count(self) -> Integers:
        return self.runs.by_point.count(self.is_slow)

    @property
    def count(self) -> Integers:
        return self.runs.by_point.sizes

    @cached_property
    def slow_excess(self) -> Floats:
        """For each point: the mean excess of its slow runs, or NaN if it has none."""
        return self.runs.by_point.mean(self.excess, self.is_slow)

    @cached_property
    def is_erratic(self) -> Flags:
        """For each point: whether its slow runs stand apart from its others, and not just once.

        A single slow run counts if it shows at a neighbouring size too, or the curve has one size.
        """
        gap = self.slow_excess - self.runs.by_point.mean(self.excess, ~self.is_slow)
        has_two_groups = gap > self._least(_SLOW)
        shows_elsewhere = self.points.is_like_a_neighbour(has_two_groups)
        is_only_size: Flags = self.points.sizes_on_curve == 1
        return has_two_groups & ((self.slow_count > 1) | shows_elsewhere | is_only_size)

    @cached_property
    def is_far(self) -> Flags:
        """For each point: whether all its runs are far slower than all of the other side's."""
        others = self.other_runs.by_point
        slowest_other = others.at_rank(_excess(self.other_runs, self.runs), others.sizes - 1)
        fastest = self.runs.by_point.at_rank(self.excess, 0)
        return fastest - np.maximum(slowest_other, 0) > self._least(_FAR)

    @cached_property
    def chance_of_slow_runs(self) -> Floats:
        """For each point: the binomial chance of so many slow runs, had nothing changed.

        The rate of such runs is the highest of three: the other side's at this point, the other
        side's at all points, and that of this side's blips. One slow run proves nothing.
        """
        alike = self.slow_excess / 2
        others, other_excess = self.other_runs, _excess(self.other_runs, self.runs)
        at_this_point = others.by_point.count(other_excess > alike[others.point])
        rates = (
            at_this_point / others.by_point.sizes,
            _count_above(other_excess, alike) / len(other_excess),
            self.blip_rate(self.slow_excess),
        )
        chance = special.bdtrc(self.slow_count - 1, self.count, np.max(rates, axis=0))
        return np.where(self.slow_count > 1, chance, 1)

    @cached_property
    def is_blip(self) -> Flags:
        """For each run. Of only two runs neither is a blip, since one run shows no scatter."""
        by_point, point = self.runs.by_point, self.runs.point
        rest = np.where(self._above_the_others > 0, np.nan, self.runs.time)
        squares = by_point.sum((rest - by_point.mean(rest)[point]) ** 2)
        deviation = np.sqrt(squares / np.where(self.count > 2, self.count - 2, np.nan))
        # A few runs may agree by luck, so no point counts as steadier than its curve's median one.
        curves = self.points.curves
        deviation = np.maximum(deviation, curves.median(deviation)[curves.numbers])
        least_gap = np.maximum(_APART * deviation, self.criteria.limit)
        return np.asarray(self._above_the_others > least_gap[point])

    def blip_rate(self, changes: Floats) -> Floats:
        """Return for each point the share of all runs that are blips of half its change or more."""
        # A run that is slow at nearly all sizes says nothing of how often single points are hit.
        whole_runs = Groups.by(self.points.curves.numbers[self.runs.point], self.runs.number)
        blips = whole_runs.count(self.is_blip)
        is_slow_throughout = (blips > 1) & (blips >= _NEARLY_ALL * whole_runs.sizes)
        is_stray = self.is_blip & ~is_slow_throughout[whole_runs.numbers]
        return _count_above(self._above_the_others[is_stray], changes / 2) / len(is_stray)

    @cached_property
    def _above_the_others(self) -> Floats:
        """For each run: how far it lies above its point's second slowest."""
        runs = self.runs
        return runs.time - runs.by_point.at_rank(runs.time, (self.count - 2).clip(0))[runs.point]

    def _least(self, factor: _Factor) -> Floats:
        """Return `factor` as a change at each point, or more if the user allows for more."""
        allowed = max(self.criteria.limit, _APART * (self.criteria.noise or 0))
        factors = np.where(self.points.is_on_cpu, factor.on_cpu, factor.on_gpu)
        return np.maximum(np.log(factors), allowed)


def _excess(runs: Runs, others: Runs) -> Floats:
    """Return how far each run lies above its point's fast level, beyond what the host explains.

    The fast level is the lower of the two sides' lower quartiles.
    """
    sides = (runs, others)
    level = np.min([s.by_point.at_rank(s.time, (s.by_point.sizes - 1) // 4) for s in sides], axis=0)
    control = np.min([side.by_point.median(side.control) for side in sides], axis=0)
    by_host = np.fmax(runs.control - control[runs.point], 0)
    return np.asarray(runs.time - level[runs.point] - by_host)


def _count_above(values: Floats, limits: Floats) -> Integers:
    """Count the values above each limit. None is above NaN."""
    return len(values) - np.searchsorted(np.sort(values), limits)
