"""The quartiles of samples. A worker stops sampling by them, and the supervisor reports them."""

import statistics
from collections.abc import Sequence


def quartiles(values: Sequence[float]) -> Sequence[float]:
    if len(values) == 1:
        return [values[0]] * 3
    return statistics.quantiles(values, n=4, method="inclusive")
