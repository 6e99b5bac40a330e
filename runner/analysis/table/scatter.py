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
    times = rows["time_s"]
    ends = []
    for of_runs, quartile in zip(NOISE, ("time_p25_s", "time_p75_s"), strict=True):
        end = rows[quartile].fillna(times).clip(times / _MOST_NOISE, times * _MOST_NOISE)
        if of_runs in rows:
            end = rows[of_runs].fillna(end)
        ends.append(end.to_numpy(float))
    # A prediction has no noise, but its interval.
    low, high = (rows[end].to_numpy(float) for end in ("time_low_s", "time_high_s"))
    return np.where(np.isnan(low), ends[0], low), np.where(np.isnan(high), ends[1], high)


def range_of_runs(times: "pd.Series[float]", points: Any) -> tuple[Any, Any]:
    """Return the two ends of each point's runs. `points` numbers the points from 0.

    The range leaves out the outer fifths, so five runs count whole, and six lose one at each end.
    A lone run that was disturbed stretches it only to `_MOST_NOISE` times the median.
    """
    in_order = times.to_numpy(float)[np.lexsort((times, points))]
    counts = np.bincount(points)
    last = np.cumsum(counts) - 1
    first = last - counts + 1
    medians = times.groupby(points).median().to_numpy()
    outer = (counts - 1) // 5
    second = np.minimum(counts - 1, 1)
    least = np.minimum(medians / _MOST_NOISE, in_order[first + second])
    most = np.maximum(medians * _MOST_NOISE, in_order[last - second])
    return np.maximum(in_order[first + outer], least), np.minimum(in_order[last - outer], most)


def of_samples(rows: pd.DataFrame) -> Any:
    """Return the standard deviation of each row's log times, or 0 where it has no quartiles."""
    ratio = (rows["time_p75_s"] / rows["time_p25_s"]).fillna(1).clip(1, 1e4)
    return np.log(ratio) / (2 * QUARTILE)
