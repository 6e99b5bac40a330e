"""How far below its expected rate a subject must be to count as slow.

A subject is a pair, a GPU, a node or a group. All rates here are logarithms.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # its submodules load on first use, which spares most reports a second

from runner.analysis.diagnosis.tiers import Rates

_FEWEST_DEGREES = 6  # of freedom; with fewer, four GPUs could hardly ever show a slow one
_MOST_SUBJECTS = 10**100  # with more, the chance of each would round to 0
_USUAL_MOST_SCATTER = 0.45  # of `slow`, which makes 10% where "slow" is below 80%


@dataclass(frozen=True)
class Limits:
    slow: float  # the logarithm of the share of the expected rate below which a rate is slow
    least_scatter: float  # the scatter of the samples within a run
    chance: float  # of a false alarm, for all subjects together

    def scatter(self, healthy: Rates) -> float:
        """Return a robust standard deviation of the `healthy` rates."""
        deviation = float(scipy.stats.median_abs_deviation(healthy, scale="normal"))
        return max(deviation, self.least_scatter)

    def margin(self, scatter: float | Rates, degrees: float, subjects: int) -> Rates:
        """Return how far chance may move the farthest of so many healthy subjects.

        Student's t widens the margin where the scatter has few `degrees` of freedom, since the
        true scatter may then be larger. It is not widened beyond the margin of a scatter of 10%.
        """
        chance = self.chance / min(subjects, _MOST_SUBJECTS)
        by_student = -scipy.special.stdtrit(max(degrees, _FEWEST_DEGREES), chance) * scatter
        most_scatter = np.maximum(scatter, -self.slow * _USUAL_MOST_SCATTER)
        return np.asarray(np.minimum(by_student, -scipy.special.ndtri(chance) * most_scatter))
