"""Find the problem size from which the GPU keeps beating the faster CPU variant."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from runner.analysis.table import grouping, row_kinds
from runner.analysis.table.scatter import noise_range
from runner.model.columns import Row
from runner.results.saved import to_rows

CPU_VARIANTS = ("numpy", "cpu")
RESIDENT = "gpu_kernel"
_CONTENDER_AXES = ("variant", "transfer", "placement", "backend", "hardware", "numa_node")
_MARGIN = 1.05  # by which the GPU's median must be better
_NARROW = 1.25  # a bracket this narrow is within the drift between runs


class Time(NamedTuple):
    median: float
    best: float
    low: float  # with `high`, the range that noise could give
    high: float

    def clearly_beats(self, other: "Time") -> bool:
        return self.high < other.low and self.median * _MARGIN < other.median


class Crossover(NamedTuple):
    """The GPU does not win at `below`, and wins from `above` on. None lies outside the sweep."""

    below: int | None
    above: int | None

    def middle(self) -> int | None:
        """Return the size to measure next, to two digits, if the bracket is still wide."""
        if not self.below or not self.above or self.above < _NARROW * self.below:
            return None
        middle = round(float(f"{math.sqrt(self.below * self.above):.2g}"))
        return middle if self.below < middle < self.above else None


@dataclass(frozen=True)
class Study:
    """One workload under one set of conditions."""

    name: str
    rows: pd.DataFrame
    times: dict[str, dict[int, Time]]  # by contender, then n
    firsts: dict[str, Row]  # a row of each contender

    @property
    def sizes(self) -> list[int]:
        return sorted({n for times in self.times.values() for n in times})

    @property
    def gpus(self) -> list[str]:
        """The contenders on the GPU: the round trips, and then the kernel alone."""
        names = [name for name in self.times if name not in CPU_VARIANTS]
        return sorted(names, key=lambda name: name == RESIDENT)

    def cpu(self, n: int) -> tuple[str, Time] | None:
        """Return the faster CPU variant at `n`, and its time."""
        timed = [
            (name, self.times[name][n]) for name in CPU_VARIANTS if n in self.times.get(name, {})
        ]
        return min(timed, key=lambda pair: pair[1].median, default=None)

    def crossover(self, gpu: str) -> Crossover | None:
        """Walk down from the largest size until the GPU loses. None means that no CPU ran."""
        above = None
        for n, time in sorted(self.times[gpu].items(), reverse=True):
            if cpu := self.cpu(n):
                if not time.clearly_beats(cpu[1]):
                    return Crossover(n, above)
                above = n
        return Crossover(None, above) if above else None


def studies(table: pd.DataFrame) -> list[Study]:
    """Return a study for each workload among measured offload rows."""
    conditions = grouping.comparable(table, but=_CONTENDER_AXES)
    names = grouping.names(table, conditions)
    result = []
    for positions in grouping.groups(table, conditions):
        rows = table.iloc[positions]
        extra = grouping.distinguishing(rows, _CONTENDER_AXES, given=["variant", "transfer"])
        times: dict[str, dict[int, Time]] = {}
        firsts: dict[str, Row] = {}
        for row, low, high in zip(to_rows(rows), *noise_range(rows), strict=True):
            contender = str(row["variant"])
            if contender == "gpu":
                named = ("variant", "transfer", *extra)
                contender = grouping.label({axis: row[axis] for axis in named})
            firsts.setdefault(contender, row)
            times.setdefault(contender, {})[row["n"]] = Time(
                median=row["time_s"],
                best=row["time_min_s"] or row["time_s"],
                low=low,
                high=high,
            )
        result.append(Study(names[positions[0]], rows, times, firsts))
    return result


def next_sizes(table: pd.DataFrame) -> list[int]:
    """Return the sizes that would halve each bracket around a crossover."""
    brackets = [
        study.crossover(gpu) for study in studies(row_kinds.measured(table)) for gpu in study.gpus
    ]
    return sorted({middle for bracket in brackets if bracket and (middle := bracket.middle())})
