"""Measured times by size, and estimates with their intervals."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Values = npt.NDArray[np.float64]

# This is the one fitted constant: the half-width of an 80% interval after one doubling of the
# nodes, as a logarithm. `make bench SECTIONS=scaling` fits it on each cluster, and tries that value
# on the other clusters.
DRIFT = 0.17
ROUNDING = 1.01  # each count of ranks rounds a size in its own way
_WIDEST_GAP = 16  # two sizes are close if they differ by at most this factor


@dataclass(frozen=True)
class ScaleRun:
    """The times that were measured on one count of nodes, at two or more ascending sizes."""

    hosts: int
    ranks: int
    sizes: Values
    seconds: Values
    requested: Values  # the sizes before they were rounded down to whole elements for each rank

    def seconds_at(self, sizes: Any) -> Values:
        """Return the times at any sizes, measured or not.

        Between two close sizes the time is a power law, which can follow a change of protocol.
        Across a wide gap and below the smallest size it is a straight line: a latency and a
        bandwidth. Beyond the largest size it grows in proportion to the size.
        """
        smallest, largest = self.sizes[[0, -1]]
        on_a_line = np.interp(sizes, [0, *self.sizes], [self._latency(), *self.seconds])
        log_sizes = np.log(np.maximum(sizes, smallest))
        on_a_power_law = np.exp(np.interp(log_sizes, np.log(self.sizes), np.log(self.seconds)))
        gaps = np.array([np.inf, *self.sizes[1:] / self.sizes[:-1], np.inf])
        is_between_close_sizes = gaps[np.searchsorted(self.sizes, sizes)] <= _WIDEST_GAP
        up_to_largest = np.where(is_between_close_sizes, on_a_power_law, on_a_line)
        return np.asarray(up_to_largest * np.maximum(1, np.divide(sizes, largest)))

    def _latency(self) -> float:
        """Return the time of no bytes, on the line through the smallest and the largest size."""
        slope = max(0, (self.seconds[-1] - self.seconds[0]) / (self.sizes[-1] - self.sizes[0]))
        return float(max(self.seconds[0] - slope * self.sizes[0], self.seconds[0] / 100))

    @property
    def size_range(self) -> tuple[float, float]:
        return float(self.sizes[0]), float(self.sizes[-1])

    @property
    def shows_its_latency(self) -> bool:
        """Whether the smallest size takes at least twice as long as it would at the best rate."""
        return bool(self.seconds[0] / self.sizes[0] >= 2 * np.min(self.seconds / self.sizes))


class Estimate(NamedTuple):
    """Predicted times by size, with their intervals.

    A *back-test* tries the same method on a measured run, to see how far it is off.
    """

    seconds: Values
    low: Values
    high: Values
    basis: str  # what the estimate was made from
    covered_sizes: tuple[float, float]  # the least and the most that the measured sizes cover
    tested_hosts: int | None = None  # of the back-test's run
    errors: Values | None = None  # in the back-test, as predicted / measured - 1


def common_range(ranges: Iterable[tuple[float, float]]) -> tuple[float, float]:
    """Return the part that all of these ranges of sizes cover."""
    lows, highs = zip(*ranges, strict=True)
    return max(lows), min(highs)


def interval_factors(errors: Any, doublings: float, drift: float = DRIFT) -> Values:
    """Return the factors by which intervals reach above and below their estimates.

    `errors` are a back-test's errors for one doubling of the nodes, as logarithms. Each doubling
    adds an independent error, as in a random walk, so four doublings have twice the error of one.
    """
    return np.asarray(np.exp(np.maximum(drift, errors) * np.sqrt(max(doublings, 1))))
