"""Describe each curve, and each measurement that has only one size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from runner.analysis.findings.finding import Finding, Level, texts
from runner.analysis.performance import blocks
from runner.analysis.performance.curve_shapes import Curve, Fall, curves_of
from runner.analysis.table import grouping, naming, nodes, row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.model import families
from runner.model.figure.names import Names
from runner.model.measures import GB_S, SECONDS
from runner.model.units import counted, format_number, format_share, format_size, format_time
from runner.model.wording import joined
from runner.results.saved import NODES, to_rows

FIGURE = "fall"
_WITH_CURVES = (families.COLLECTIVES, families.COPIES, families.MEMCPY, families.OPERATIONS)
_MOST_FALLS = 3  # among the leading findings
_FEW_CURVES = 4  # of more than these, only each operation's best leads


def detect(results: PooledResults) -> Iterator[Finding]:
    curves: list[Curve] = []
    single_sizes: list[SingleSize] = []
    for family, rows in row_kinds.by_family(results.typical).items():
        if family not in (*_WITH_CURVES, families.LATENCY):
            continue
        rows = rows[~row_kinds.is_over_sockets(rows) & ~blocks.is_covered(rows)]
        found = curves_of(rows, results.saved.names) if family in _WITH_CURVES else []
        curves += found
        single_sizes += _single_sizes(rows, found, results.saved.names)
    yield from _falls(curves)
    for curve in curves:
        yield Peak(curve=curve, nodes=curve.nodes, measured=curve.peak, unit=GB_S)
    yield from _dips(curves)
    yield from single_sizes


@dataclass(frozen=True, kw_only=True, eq=False)
class Peak(Finding):
    curve: Curve

    code = "curve"
    level = Level.RESULT
    heading = "Curves"

    @property
    def text(self) -> str:
        curve = self.curve
        rate = "bus bandwidth" if curve.is_bus_bandwidth else "bandwidth"
        peak = f"{format_number(curve.peak)} GB/s at {format_size(curve.peak_size)}"
        if curve.still_rising:
            sentences = [f"{curve.name}: the {rate} is {peak}, and still rising."]
        else:
            sentences = [f"{curve.name}: the {rate} peaks at {peak}."]
        if curve.half_size:
            sentences.append(f"It reaches half of that at about {_rough_size(curve.half_size)}.")
        if fall := curve.fall:
            sentences.append(f"It falls to {_end_and_start(fall)}.")
        time, size = format_time(curve.first_time), format_size(curve.smallest)
        if curve.latency:
            sentences.append(f"The latency is {time} at {size}.")
        else:
            sentences.append(f"The smallest size, {size}, takes {time}.")
        return " ".join(sentences)

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        best = _highest_of_each(findings, lambda curve: curve.twin)
        if len(best) > _FEW_CURVES:
            best = _highest_of_each(best, lambda curve: curve.workload)
        return texts(best)


def _highest_of_each(peaks: Sequence[Peak], group_of: Callable[[Curve], int]) -> list[Peak]:
    highest: dict[int, Peak] = {}
    for peak in peaks:
        group = group_of(peak.curve)
        if group not in highest or peak.curve.peak > highest[group].curve.peak:
            highest[group] = peak
    return list(highest.values())


def _end_and_start(fall: Fall) -> str:
    text = f"{format_number(fall.rate)} GB/s at {format_size(fall.last_size)}, the largest size"
    if fall.first_size < fall.last_size:
        text += f", and is under two thirds of the peak from {format_size(fall.first_size)} on"
    return text


def _rough_size(size: int) -> str:
    """Return the size to two digits of its unit."""
    unit = 1024 ** ((size.bit_length() - 1) // 10)
    return format_size(float(f"{size / unit:.2g}") * unit)


@dataclass(frozen=True, kw_only=True, eq=False)
class FallingRate(Finding):
    curves: list[Curve]  # the curve, and its twin if that falls too
    fall: Fall

    code = "falling_rate"
    level = Level.WARNING
    heading = "Falls"
    figure = FIGURE

    @property
    def text(self) -> str:
        curve = self.curves[0]
        return (
            f"{curve.name}: the rate falls from {format_number(curve.peak)} GB/s at "
            f"{format_size(curve.peak_size)} to {_end_and_start(self.fall)}."
            f"{_so_do_its_twins(self.curves)}"
        )

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        if len(findings) == 1:
            return "The rate falls at large sizes."
        return f"The rate falls at large sizes on {len(findings):,} curves."

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return texts(findings[:_MOST_FALLS])


def _falls(curves: list[Curve]) -> Iterator[FallingRate]:
    """Yield the curves over a link whose rate falls for good, deepest first."""

    def share_left(curve: Curve) -> float:
        return curve.fall.rate / curve.peak if curve.fall else 1

    falling = [curve for curve in curves if curve.fall and not curve.through_caches]
    for twins in _with_their_twins(sorted(falling, key=share_left)):
        first = twins[0]
        assert first.fall
        yield FallingRate(
            curves=twins,
            fall=first.fall,
            nodes=first.nodes,
            measured=first.fall.rate,
            expected=first.peak,
            unit=GB_S,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class DippingRate(Finding):
    curves: list[Curve]  # the curve, and its twin if that dips too

    code = "dipping_rate"
    level = Level.NOTE
    heading = "Dips"

    @property
    def text(self) -> str:
        curve = self.curves[0]
        deepest = min(curve.dips, key=lambda dip: dip.share)
        others = [format_size(dip.size) for dip in curve.dips if dip is not deepest]
        also = f" It also dips at {joined(others)}." if others else ""
        return (
            f"{curve.name}: at {format_size(deepest.size)} the rate drops to "
            f"{format_share(deepest.share)} of the neighbouring sizes' rate.{also}"
            f"{_so_do_its_twins(self.curves)}"
        )

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        if len(findings) == 1:
            return [findings[0].text]
        return [f"{findings[0].text} There are dips on {counted(len(findings) - 1, 'more curve')}."]


def _dips(curves: list[Curve]) -> Iterator[DippingRate]:
    dipping = [curve for curve in curves if curve.dips]
    dipping.sort(key=lambda curve: min(dip.share for dip in curve.dips))
    for twins in _with_their_twins(dipping):
        yield DippingRate(curves=twins, nodes=twins[0].nodes)


def _with_their_twins(curves: list[Curve]) -> list[list[Curve]]:
    """Put together the curves that differ only in `in_place`, so that they make one finding."""
    twins: dict[int, list[Curve]] = {}
    for curve in curves:
        twins.setdefault(curve.twin, []).append(curve)
    return list(twins.values())


def _so_do_its_twins(curves: list[Curve]) -> str:
    return "".join(f" The same happens {twin.place}." for twin in curves[1:])


@dataclass(frozen=True, kw_only=True, eq=False)
class SingleSize(Finding):
    """A point that is on no curve. `measured` is its rate, or its time if it has no rate."""

    name: str
    best: float  # of its members, in the same unit
    worst: float
    members: int
    member: str

    code = "single_size"
    level = Level.RESULT
    heading = "Single sizes"

    @property
    def text(self) -> str:
        assert self.measured is not None
        text = f"{self.name}: {self._with_unit(self.measured)}"
        if self.members > 1:
            spread = f"worst {self._with_unit(self.worst)}, best {self._with_unit(self.best)}"
            text += f", the median of {counted(self.members, self.member)} ({spread})"
        return f"{text}."

    def _with_unit(self, value: float) -> str:
        return format_time(value) if self.unit == SECONDS else f"{format_number(value)} GB/s"


def _single_sizes(family: pd.DataFrame, curves: list[Curve], users: Names) -> Iterator[SingleSize]:
    """Yield a family's rows that are on none of its curves. The operations take turns."""
    family = family[(family["size_bytes"].fillna(0) > 0) | row_kinds.is_latency(family)]
    on_a_curve = family.index.isin([label for curve in curves for label in curve.rows])
    if on_a_curve.all():
        return
    names = naming.names(family, grouping.axes_of(family), "requested_bytes", users=users)
    rows = family.assign(name=names)[~on_a_curve]
    rows = rows.iloc[rows.groupby("operation").cumcount().argsort(kind="stable")]
    rows = rows.assign(rate=rows[row_kinds.rate_column(rows)].where(~row_kinds.is_latency(rows)))
    columns = ["name", "rate", "time_s", "fastest_s", "slowest_s", "members", "member", NODES]
    for row in to_rows(rows[columns]):
        values = [row["time_s"], row["fastest_s"], row["slowest_s"]]
        if row["rate"]:
            values = [row["rate"] * row["time_s"] / time for time in values]
        yield SingleSize(
            name=row["name"],
            nodes=nodes.split(row[NODES]),
            measured=values[0],
            best=values[1],
            worst=values[2],
            unit=GB_S if row["rate"] else SECONDS,
            members=row["members"],
            member=row["member"],
        )
