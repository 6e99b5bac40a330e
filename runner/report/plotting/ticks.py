"""Ticks at round values, as many as the axis has room for."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axis import Axis, XAxis
from matplotlib.font_manager import FontProperties

from runner.model.units import format_size, time_unit
from runner.report.plotting import text_metrics

Text = Callable[[float], str]
# Takes an axis's limits, and returns the sets of ticks to choose from, the densest first.
Choices = Callable[[float, float], Iterable[Sequence[float]]]

_RATIOS = (0.1, 0.2, 0.33, 0.5, 0.8, 1, 1.25, 1.5, 2, 3, 5, 10)


class _Spaced(ticker.Locator):
    """Takes the first set of ticks whose labels stay apart, at the axis's current length."""

    def __init__(
        self, choices: Choices, text: Text, face: FontProperties, end_to_end: bool, gap: float
    ) -> None:
        self._choices = choices
        self._text = text
        self._face = face
        self._end_to_end = end_to_end  # a label takes its width along the axis, not its height
        self._gap = gap
        self._chosen: dict[tuple[float, float, float], list[float]] = {}

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        pixels = axis.axes.bbox.width if isinstance(axis, XAxis) else axis.axes.bbox.height
        inches = round(pixels / axis.axes.figure.dpi, 2)
        if (low, high, inches) not in self._chosen:
            self._chosen[low, high, inches] = self._choose(axis, low, high, inches)
        return self._chosen[low, high, inches]

    def _choose(self, axis: Axis, low: float, high: float, inches: float) -> list[float]:
        """Return the first choice that fits, or else as much of the sparsest as fits."""
        scale = axis.get_transform()
        start, end = scale.transform(np.array([low, high]))
        ticks: list[float] = []
        fitting: list[float] = []
        for choice in self._choices(low, high):
            visible = [float(tick) for tick in choice if low <= tick <= high]
            if len(visible) < min(2, len(ticks)):  # thinning out the last choice is better
                continue
            ticks = visible
            places = (scale.transform(np.array(ticks)) - start) * inches / (end - start)
            fitting = self._without_overlaps(ticks, places)
            if len(ticks) > 1 and fitting == ticks:
                break
        return fitting

    def _without_overlaps(self, ticks: list[float], places: Any) -> list[float]:
        """Return the ticks whose labels stay clear of the label before. `places` are in inches."""
        line_height = text_metrics.height(self._face)
        kept = []
        free_from = -math.inf
        for tick, place in zip(ticks, places, strict=True):
            if self._end_to_end:
                length = text_metrics.width(self._text(tick), self._face)
            else:
                length = 0.9 * line_height
            if place - length / 2 >= free_from:
                kept.append(tick)
                free_from = place + length / 2 + self._gap * line_height
        return kept


def place(axis: Axis, choices: Choices, text: Text, turned: bool = False, gap: float = 0.5) -> None:
    """Give the axis ticks from `choices`, labelled by `text`. Set the axis's scale first.

    `turned` says that the labels are rotated. `gap` is the least room between labels, in lines.
    """
    is_x = isinstance(axis, XAxis)
    face = text_metrics.font(matplotlib.rcParams["xtick.labelsize" if is_x else "ytick.labelsize"])
    axis.set_major_locator(_Spaced(choices, text, face, end_to_end=is_x and not turned, gap=gap))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: text(value)))
    axis.set_minor_locator(ticker.NullLocator())


def linear(low: float, high: float) -> Iterator[Sequence[float]]:
    for bins in (7, 5, 4, 3, 2):
        yield ticker.MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)


def whole(low: float, high: float) -> Iterator[Sequence[float]]:
    for bins in (16, 8, 4, 2):
        yield ticker.MaxNLocator(bins, steps=[1, 2, 5, 10], integer=True).tick_values(low, high)


def logarithmic(low: float, high: float) -> Iterator[Sequence[float]]:
    if high / low < 6:
        yield from linear(low, high)
        return
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    if high / low < 100:
        yield [factor * 10.0**power for power in powers for factor in (1, 2, 5)]
    for step in (1, 2, 3):
        yield [10.0**power for power in powers if power % step == 0]


def ratios(low: float, high: float) -> Iterator[Sequence[float]]:
    if high / low <= 20:
        yield _RATIOS
        yield (0.1, 0.2, 0.5, 1, 1.5, 2, 3, 5, 10)
        yield (0.1, 0.25, 0.5, 1, 2, 4, 10)
    yield from logarithmic(low, high)


def sizes(measured: Sequence[float]) -> Choices:
    """Offer the measured sizes if they are few, and otherwise up to seven powers of two."""
    distinct = sorted(set(map(_power_of_two_if_close, measured)))

    def choices(low: float, high: float) -> Iterator[Sequence[float]]:
        if len(distinct) <= 5 and distinct[-1] / distinct[0] > (high / low) ** 0.5:
            yield distinct  # they are few, and span more than half of the axis
        powers = range(math.ceil(math.log2(low)), math.floor(math.log2(high)) + 1)
        for step in (1, 2, 4, 5, 10, 20):
            ticks = [2.0**power for power in powers if power % step == 0]
            if len(ticks) <= 7:
                yield ticks
        if len(powers) < 2:
            yield distinct

    return choices


def _power_of_two_if_close(size: float) -> float:
    """Return 1 KiB for 1,020 bytes, since a size may have been rounded down to whole elements."""
    nearest = 2.0 ** round(math.log2(size))
    return nearest if abs(size / nearest - 1) < 0.02 else size


def linear_sizes(low: float, high: float) -> Iterator[Sequence[float]]:
    power = math.floor(math.log2(high - low))
    for step in (2.0 ** (power - finer) for finer in (2, 1, 0)):
        yield [step * count for count in range(max(0, int(low // step)), int(high // step) + 1)]


def counts(measured: Sequence[float]) -> Choices:
    """Offer ticks for ranks, threads and the like on a log scale: the measured counts if few."""

    def choices(low: float, high: float) -> Iterator[Sequence[float]]:
        if len(measured) > 12 or measured[-1] > 1e5:
            yield from logarithmic(low, high)
        else:
            yield measured

    return choices


def cells(axis: Axis, names: Sequence[str], turned: bool = False) -> None:
    """Label a map's rows or columns: each of them if there is room, or every second or third."""

    def choices(*_: float) -> Iterator[Sequence[float]]:
        least_step = max(1, len(names) // 128)
        for step in range(least_step, len(names) + 1):
            yield range(0, len(names), step)

    def name(at: float) -> str:
        return names[int(at)] if 0 <= at < len(names) else ""

    end_to_end = isinstance(axis, XAxis) and not turned
    place(axis, choices, name, turned, gap=0.4 if end_to_end else 0.05)
    axis.set_tick_params(labelrotation=90 if turned else 0, length=0)


def size_text(nbytes: float) -> str:
    return format_size(nbytes) if nbytes else "0"


def time_text(seconds: float) -> str:
    if not seconds:
        return "0"
    unit, length = time_unit(seconds)
    return f"{seconds / length:.4g} {unit}"


def count_text(count: float) -> str:
    if count >= 1e6:
        return f"{count / 1e6:g}M"
    if count >= 1e4:
        return f"{count / 1e3:g}k"
    return f"{count:g}"


def ratio_text(ratio: float) -> str:
    return f"{ratio:g}×"


def percent_text(share: float) -> str:
    return f"{100 * share:g}%"


def number_text(number: float) -> str:
    return f"{number + 0:g}"  # adding 0 turns -0.0 into 0.0
