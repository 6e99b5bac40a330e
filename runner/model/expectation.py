"""One of a user's `expect:` rules: limits for the rows that it selects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from runner.model.columns import METRICS

LIMITED = (*METRICS, "time_p25_s", "time_p75_s", "temperature_c", "link_errors")


@dataclass(frozen=True)
class Expectation:
    name: str  # for messages
    where: Mapping[str, list[Any]]  # a row has one of the values in each column
    limits: tuple[tuple[str, str, float], ...]  # column, `min` or `max`, and the limit
