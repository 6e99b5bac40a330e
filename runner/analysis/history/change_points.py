"""Cut a series of rates into stretches at one level. Rates are logarithms, oldest first."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

LASTING = 3  # readings; a level that held for so many was no luck
_OFTEN = 0.2  # of all readings
_PENALTY = 3  # times the variance and the logarithm of the length, for each change
_UNCHANGED = -0.03  # a stretch this close to the best level is no part of a fall
_PLATEAU = 7  # readings; a longer stretch is a level of its own, and no step of a decline

Rates = npt.NDArray[np.float64]


class Stretch(NamedTuple):
    start: int
    end: int  # one beyond its last reading
    level: float

    @property
    def length(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class Levels:
    stretches: list[Stretch]

    @classmethod
    def of(cls, rates: Rates, noise: float) -> "Levels":
        """Find the changes in the mean by PELT (Killick, Fearnhead and Eckley 2012)."""
        from ruptures import KernelCPD  # it takes a second to load, which few reports need

        ends = [len(rates)]
        if len(rates) > 1:
            search = KernelCPD("linear", min_size=1).fit((rates - rates.mean()) / noise)
            ends = search.predict(pen=_PENALTY * np.log(len(rates)))
        bounds = pairwise([0, *map(int, ends)])
        return cls(
            [Stretch(start, end, float(np.median(rates[start:end]))) for start, end in bounds]
        )

    @property
    def best_lasting(self) -> float | None:
        """The highest level that held three readings in a row, or a fifth of them in all."""
        enough = max(LASTING, _OFTEN * self.stretches[-1].end)
        count = 0
        for stretch in sorted(self.stretches, key=lambda each: each.level, reverse=True):
            count += stretch.length
            if stretch.length >= LASTING or count >= enough:
                return stretch.level
        return None

    def fall_from(self, level: float, slow: float) -> list[Stretch]:
        """Return the last stretches, over which the rate has fallen from `level`.

        The fall begins after the last stretch at that level, or after one that is not yet `slow`
        and is a plateau, or ends in a step down. So a small step in spring is not taken for the
        start of a fault in autumn.
        """
        fall: list[Stretch] = []
        for stretch in reversed(self.stretches):
            if stretch.level > level + _UNCHANGED:
                break
            if fall and stretch.level > level + slow:
                is_a_step_down = fall[0].level < stretch.level + slow
                if is_a_step_down or stretch.length >= _PLATEAU:
                    break
            fall.insert(0, stretch)
        return fall

    def spells_below(self, limit: float) -> list[Stretch]:
        """Return the spells below `limit` that have ended, each at its lowest level."""
        spells: list[Stretch] = []
        for stretch in self.stretches:
            if stretch.level >= limit:
                continue
            if spells and spells[-1].end == stretch.start:
                earlier = spells.pop()
                stretch = Stretch(earlier.start, stretch.end, min(earlier.level, stretch.level))
            spells.append(stretch)
        return [spell for spell in spells if spell.end < self.stretches[-1].end]


def start_of_a_decline(rates: Rates, fall: list[Stretch], level: float) -> int:
    """Return the first reading of a gradual fall from `level`.

    The noise hides a decline's first readings, so a line through its first stretches is followed
    back to `level`, but no further than those stretches are long.
    """
    start, end = fall[0].start, fall[:LASTING][-1].end
    slope, intercept = np.polyfit(np.arange(start, end), rates[start:end], 1)
    if slope >= 0:
        return start
    crossing = round((level - intercept) / slope) + 1
    return int(np.clip(crossing, max(1, 2 * start - end), start))
