"""Standard deviations of log times, from quartiles."""

from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

QUARTILE = NormalDist().inv_cdf(0.75)  # in standard deviations


def of_samples(rows: pd.DataFrame) -> Any:
    """For each row; 0 where it has no quartiles."""
    ratio = (rows["time_p75_s"] / rows["time_p25_s"]).fillna(1).clip(1, 1e4)
    return np.log(ratio) / (2 * QUARTILE)
