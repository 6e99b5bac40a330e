"""Offload: from which size on the GPU keeps beating the faster CPU variant."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from runner.analysis.table import grouping
from runner.results.saved import to_rows

CPU_VARIANTS = ("numpy", "cpu")
RESIDENT = "gpu_kernel"
_CONTENDER_AXES = ("variant", "transfer", "placement", "backend", "hardware", "numa_node")
_MARGIN = 1.05
_NARROW = 1.25  # a bracket this narrow is within the drift between runs


class Time(NamedTuple):
    median: float
    best: float
    low: float
    high: float


class Crossover(NamedTuple):
    """The GPU does not win at `below` and wins from `above` on. None is out of range."""

    below: int | None
    above: int | None

    def middle(self) -> int | None:
        """The size to measure next, to two digits, if the bracket is still wide."""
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

    @property
    def sizes(self) -> list[int]:
        return sorted({n for times in self.times.values() for n in times})

    @property
    def gpus(self) -> list[str]:
        """The round trips, then the kernel alone."""
        names = [name for name in self.times if name not in CPU_VARIANTS]
        return sorted(names, key=lambda name: name == RESIDENT)

    def cpu(self, n: int) -> tuple[str, Time] | None:
        """The faster CPU variant at `n`."""
        timed = [
            (name, self.times[name][n]) for name in CPU_VARIANTS if n in self.times.get(name, {})
        ]
        return min(timed, key=lambda pair: pair[1].median, default=None)

    def crossover(self, gpu: str) -> Crossover | None:
        """None if there is nothing to compare."""
        above = None
        for n, time in sorted(self.times[gpu].items(), reverse=True):
            if cpu := self.cpu(n):
                if not (time.high < cpu[1].low and time.median * _MARGIN < cpu[1].median):
                    return Crossover(n, above)
                above = n
        return Crossover(None, above) if above else None


def studies(table: pd.DataFrame) -> list[Study]:
    """From measured offload rows."""
    conditions = grouping.comparable(table, but=_CONTENDER_AXES)
    names = grouping.names(table, conditions)
    result = []
    for positions in grouping.groups(table, conditions):
        rows = table.iloc[positions]
        extra = grouping.distinguishing(rows, _CONTENDER_AXES, given=["variant", "transfer"])
        times: dict[str, dict[int, Time]] = {}
        for row in to_rows(rows):
            contender = str(row["variant"])
            if contender == "gpu":
                contender = grouping.label(
                    {axis: row[axis] for axis in ("variant", "transfer", *extra)}
                )
            figures = (
                row[f"time_{name}s"] or row["time_s"] for name in ("", "min_", "p25_", "p75_")
            )
            times.setdefault(contender, {})[row["n"]] = Time(*figures)
        result.append(Study(names[positions[0]], rows, times))
    return result


def next_sizes(table: pd.DataFrame) -> list[int]:
    """The sizes that would halve each bracket."""
    brackets = [
        study.crossover(gpu) for study in studies(grouping.measured(table)) for gpu in study.gpus
    ]
    return sorted({middle for bracket in brackets if bracket and (middle := bracket.middle())})
