"""A printed number stands for every value that rounds to it: 1.2 is anything from 1.15 to 1.25."""

from decimal import Decimal
from typing import NamedTuple

# A misread column or unit is off by far more than this, and averaging over ranks by less.
_TOLERANCE = 0.02
_SMALLEST, _LARGEST = 1e-9, 1e18


class Printed(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def parse(cls, figure: object) -> "Printed":
        text = str(figure)
        value = float(text)
        if value != 0 and not _SMALLEST <= value < _LARGEST:
            raise ValueError("a figure is out of range")
        last_digit = int(Decimal(text).as_tuple().exponent)  # -2 for 1.25
        rounding = 0.5 * 10.0 ** min(last_digit, 18)
        return cls(value, low=max(value - rounding, 0.0), high=value + rounding)

    def times(self, factor: float) -> "Printed":
        return Printed(self.value * factor, self.low * factor, self.high * factor)

    def into(self, amount: float) -> "Printed":
        """Return `amount` divided by this number, which must not be 0."""
        return Printed(amount / self.value, amount / self.high, amount / self.low)

    def agrees(self, other: "Printed") -> bool:
        """Return whether the two ranges overlap, within the tolerance."""
        return max(self.low, other.low) * (1 - _TOLERANCE) <= min(self.high, other.high)
