"""What the user counts as a regression."""

from dataclasses import dataclass

import numpy as np

from runner.model.errors import UsageError, brief


@dataclass(frozen=True)
class Criteria:
    threshold: float = 0.1
    noise: float | None = None  # the user says that one run's standard deviation is at least this
    strict: bool = False  # a point that NEW lacks is a regression

    @classmethod
    def parse(cls, threshold: object, noise: object, strict: bool) -> "Criteria":
        stated = None if noise is None else _parse_share(str(noise), "--noise")
        return cls(_parse_share(str(threshold), "--threshold"), stated, strict)

    @property
    def limit(self) -> float:
        """The threshold, as a change in the logarithm of the time."""
        return float(np.log1p(self.threshold))


def _parse_share(text: str, option: str) -> float:
    """Return 0.05 for any of `5%`, `5` and `0.05`.

    Without `%`, a number up to 0.5 is a share, and a number from 2 on is a percentage. Any
    other number has two likely meanings: `0.8` and `1.5` could be 80% and 150%, or 0.8% and 1.5%.
    """
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = -1
    if not 0 < value < 1000:
        raise UsageError(f"{option} {brief(text)}: write a share above 0, such as 5% or 0.05")
    if text.endswith("%") or value >= 2:
        return value / 100
    if value <= 0.5:
        return value
    raise UsageError(
        f"{option} {brief(text)} is ambiguous: write {value:g}% or {100 * value:g}%, "
        "with the percent sign"
    )
