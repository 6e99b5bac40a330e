"""How far times scatter, and what that makes of a difference between two of them."""

from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

QUARTILE = NormalDist().inv_cdf(0.75)  # in standard deviations
MAD_EFFICIENCY = 0.37  # degrees of freedom for each value, where a standard deviation has 1
TIE = 1.03  # times within this factor are a tie, however tight their samples
SLOW = 0.8  # of the expected rate; healthy clusters differ by a tenth between pairs
SLOW_WITHOUT_LINKS = 0.5  # CPU ranks, and ranks on a shared GPU, scatter with the caches


def of_samples(rows: pd.DataFrame) -> Any:
    """Return the standard deviation of each row's log times, or 0 where it has no quartiles."""
    ratio = (rows["time_p75_s"] / rows["time_p25_s"]).fillna(1).clip(1, 1e4)
    return np.log(ratio) / (2 * QUARTILE)
