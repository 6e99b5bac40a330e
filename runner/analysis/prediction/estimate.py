"""Measured times by size, and estimates with their intervals."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Values = npt.NDArray[np.float64]

# The one fitted constant: an 80% interval's half-width after one doubling of the nodes, as a
# logarithm. `make bench SECTIONS=scaling` fits it on each cluster, and tries that on the others.
DRIFT = 0.17
_WIDEST_GAP = 16  # between two sizes, as a factor


@dataclass(frozen=True)
class Curve:
    """One run's times at two or more sizes, which ascend."""

    hosts: int
    ranks: int
    sizes: Values
    seconds: Values

    def __call__(self, sizes: Any) -> Values:
        """Between close sizes a power law, which follows a change of protocol.

        Across a wide gap and beyond the ends, a latency and a bandwidth.
        """
        first, last = self.sizes[[0, -1]]
        slope = max(0, (self.seconds[-1] - self.seconds[0]) / (last - first))
        latency = max(self.seconds[0] - slope * first, self.seconds[0] / 100)
        straight = np.interp(sizes, [0, *self.sizes], [latency, *self.seconds])
        logs = np.log(np.maximum(sizes, first)), np.log(self.sizes), np.log(self.seconds)
        gaps = np.array([np.inf, *self.sizes[1:] / self.sizes[:-1], np.inf])
        close = gaps[np.searchsorted(self.sizes, sizes)] <= _WIDEST_GAP
        within = np.where(close, np.exp(np.interp(*logs)), straight)
        return np.asarray(within * np.maximum(1, np.divide(sizes, last)))

    @property
    def shows_its_latency(self) -> bool:
        """Whether its smallest size takes at least twice as long as its bytes would."""
        return bool(self.seconds[0] / self.sizes[0] >= 2 * np.min(self.seconds / self.sizes))

    def envelope(self) -> "Curve":
        """Without humps: no size takes longer than a larger one, or than its parts in turn.

        A library that chooses badly at some size does so at other sizes on more nodes.
        """
        seconds = np.minimum.accumulate(self.seconds[::-1])[::-1]
        return replace(self, seconds=np.minimum.accumulate(seconds / self.sizes) * self.sizes)


class Estimate(NamedTuple):
    seconds: Values
    low: Values
    high: Values
    basis: str  # what it was made from
    tested_hosts: int | None = None  # of the measured run that the method was tried on
    errors: Values | None = None  # there, as predicted / measured - 1


def widths(errors: Any, doublings: float, drift: float = DRIFT) -> Values:
    """Factors either side. Each doubling adds an error of its own, as in a random walk.

    `errors` are those that a test showed for one doubling, as logarithms.
    """
    return np.asarray(np.exp(np.maximum(drift, errors) * np.sqrt(max(doublings, 1))))
