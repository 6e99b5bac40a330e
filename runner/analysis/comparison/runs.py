"""What the statistics work on: the matched points, and each side's runs of them, as arrays.

Times are logarithms, so a change of 0.1 is about 10%.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float64]
Integers = npt.NDArray[np.intp]
Flags = npt.NDArray[np.bool_]


class Groups:
    """Sums, means and quantiles by group, as pandas' `groupby` gives them in far more time.

    `numbers` has each value's group. The groups count from 0, and none of them is empty.
    """

    def __init__(self, numbers: Integers) -> None:
        self.numbers = numbers
        self.sizes = np.bincount(numbers)
        self._starts = np.cumsum(self.sizes) - self.sizes

    @classmethod
    def by(cls, *columns: npt.NDArray[Any]) -> Self:
        """Group the values that agree in all `columns`. The groups are in sorted order."""
        numbers = np.zeros(len(columns[0]), np.intp)
        for column in columns:
            distinct, within = np.unique(column, return_inverse=True)
            numbers = np.unique(numbers * len(distinct) + within, return_inverse=True)[1]
        return cls(numbers)

    def first(self, values: npt.NDArray[Any]) -> npt.NDArray[Any]:
        positions: Integers = np.argsort(self.numbers, kind="stable")[self._starts]
        return values[positions]

    def count(self, flags: Flags) -> Integers:
        return np.bincount(self.numbers[flags], minlength=len(self.sizes))

    def sum(self, values: Floats) -> Floats:
        """Return each group's sum, to which NaN adds nothing."""
        known = np.where(np.isnan(values), 0, values)
        return np.bincount(self.numbers, known).astype(float)

    def mean(self, values: Floats, among: Flags | bool = True) -> Floats:
        """Return the mean of each group's known values, or NaN if it has none."""
        counts = self.count(among & ~np.isnan(values))
        return self.sum(np.where(among, values, 0)) / np.where(counts, counts, np.nan)

    def at_rank(self, values: Floats, ranks: Integers | int) -> Floats:
        """Return one value of each group. Rank 0 is its least value, and NaN comes last."""
        return values[np.lexsort((values, self.numbers))[self._starts + ranks]]

    def ranks(self, values: Floats) -> Integers:
        """Return each value's rank within its group."""
        return np.argsort(np.lexsort((values, self.numbers))) - self._starts[self.numbers]

    def median(self, values: Floats) -> Floats:
        """Return the median of each group's known values, or NaN if it has none."""
        counts = np.maximum(self.count(~np.isnan(values)), 1)
        return (self.at_rank(values, (counts - 1) // 2) + self.at_rank(values, counts // 2)) / 2


class Points(NamedTuple):
    """The matched points. Those of one curve follow each other, from the smallest size up."""

    curves: Groups
    size: Floats
    is_on_cpu: Flags

    @property
    def sizes_on_curve(self) -> Integers:
        return self.curves.sizes[self.curves.numbers]

    def is_like_a_neighbour(self, values: npt.NDArray[Any]) -> Flags:
        """Return True where the next smaller or larger size of the curve has the same value."""
        curve = self.curves.numbers
        is_like_next = (values[:-1] == values[1:]) & (curve[:-1] == curve[1:])
        return np.asarray(np.append(False, is_like_next) | np.append(is_like_next, False))


@dataclass(frozen=True)
class Runs:
    """One side's runs. Each field has a value for each run of each point."""

    point: Integers  # the point's position in `Points`
    number: Integers  # the same for all sizes of one run of a curve
    time: Floats
    deviation: Floats  # the standard deviation of the run's samples
    control: Floats  # the control loop's time, or NaN if the host's speed does not matter

    @cached_property
    def by_point(self) -> Groups:
        return Groups(self.point)

    def only(self, kept: Flags) -> "Runs":
        return Runs(*(getattr(self, field.name)[kept] for field in fields(self)))
