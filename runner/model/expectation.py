"""One of a user's `expect:` rules: limits for the rows that it selects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Expectation:
    name: str  # for messages
    where: Mapping[str, list[Any]]  # a row has one of the values in each column
    limits: tuple[tuple[str, str, float], ...]  # column, `min` or `max`, and the limit
