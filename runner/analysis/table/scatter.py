"""How far times scatter, and what that makes of a difference between two of them."""

from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

QUARTILE = NormalDist().inv_cdf(0.75)  # in standard deviations
MAD_EFFICIENCY = 0.37  # degrees of freedom for each value, where a standard deviation has 1
TIE = 1.03  # times within this factor are a tie, however tight their samples
NOISE = ("noise_low_s", "noise_high_s")  # the columns that the pooling adds for `noise_range`
_MOST_NOISE = 1.5  # times the median; a run or a sample beyond that was disturbed
SLOW = 0.8  # of the expected rate; healthy clusters differ by a tenth between pairs
SLOW_WITHOUT_LINKS = 0.5  # CPU ranks, and ranks on a shared GPU, scatter with the caches


def noise_range(rows: pd.DataFrame) -> tuple[Any, Any]:
    """Return the least and the greatest time that noise could give each row.

    A row that pools several runs or nodes has the range of their medians. Its samples then do not
    count, since they may scatter widely about a median that hardly moves from run to run. Any other
    row has the quartiles of its samples.
    """
    times = rows["time_s"].to_numpy(float)
    ends = []
    for of_runs, quartile in zip(NOISE, ("time_p25_s", "time_p75_s"), strict=True):
        end = rows[of_runs].fillna(rows[quartile]) if of_runs in rows else rows[quartile]
        known = end.fillna(rows["time_s"]).to_numpy(float)
        ends.append(np.clip(known, times / _MOST_NOISE, times * _MOST_NOISE))
    # A prediction has no noise, but its interval.
    low, high = (rows[end].to_numpy(float) for end in ("time_low_s", "time_high_s"))
    return np.where(np.isnan(low), ends[0], low), np.where(np.isnan(high), ends[1], high)


def of_samples(rows: pd.DataFrame) -> Any:
    """Return the standard deviation of each row's log times, or 0 where it has no quartiles."""
    ratio = (rows["time_p75_s"] / rows["time_p25_s"]).fillna(1).clip(1, 1e4)
    return np.log(ratio) / (2 * QUARTILE)
