"""Ticks at round values, as many as the axis has room for."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axis import Axis, XAxis

from runner.model.units import format_size
from runner.report.plotting import text_metrics

Text = Callable[[float], str]
Choices = Callable[[float, float], Iterable[Sequence[float]]]  # from the limits; densest first

_RATIOS = (0.1, 0.2, 0.33, 0.5, 0.8, 1, 1.25, 1.5, 2, 3, 5, 10)


class _Spaced(ticker.Locator):
    """The first of several choices whose labels stay apart, at the length the axis has now."""

    def __init__(self, choices: Choices, text: Text, name: str, across: bool, gap: float) -> None:
        self._choices, self._text, self._across, self._gap = choices, text, across, gap
        settings = matplotlib.rcParams
        self._face = text_metrics.font(
            settings["xtick.labelsize" if name == "x" else "ytick.labelsize"]
        )
        self._found: dict[tuple[float, ...], list[float]] = {}

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        box = axis.axes.bbox
        inches = (box.width if isinstance(axis, XAxis) else box.height) / axis.axes.figure.dpi
        if (key := (low, high, round(inches, 2))) not in self._found:
            self._found[key] = self._chosen(axis, low, high, key[2])
        return self._found[key]

    def _chosen(self, axis: Axis, low: float, high: float, inches: float) -> list[float]:
        scale, ticks = axis.get_transform(), list[float]()
        start, end = scale.transform(np.array([low, high]))
        for choice in self._choices(low, high):
            within = [float(tick) for tick in choice if low <= tick <= high]
            if len(within) < min(2, len(ticks)):
                continue
            ticks = within
            places = (scale.transform(np.array(ticks)) - start) * inches / (end - start)
            if len(ticks) > 1 and len(self._clear(ticks, places)) == len(ticks):
                return ticks
        return self._clear(ticks, places) if ticks else []

    def _clear(self, ticks: list[float], places: Any) -> list[float]:
        """Those ticks whose labels do not run into the one before."""
        line, kept, free = text_metrics.height(self._face), [], -math.inf
        for tick, place in zip(ticks, places, strict=True):
            room = text_metrics.width(self._text(tick), self._face) if self._across else 0.9 * line
            if place - room / 2 >= free:
                kept.append(tick)
                free = place + room / 2 + self._gap * line
        return kept


def place(axis: Axis, choices: Choices, text: Text, turned: bool = False, gap: float = 0.5) -> None:
    """Call it after setting the scale. `gap` is the least between labels, in lines."""
    horizontal = isinstance(axis, XAxis)
    name = "x" if horizontal else "y"
    axis.set_major_locator(_Spaced(choices, text, name, horizontal and not turned, gap))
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
    """The measured sizes where they are few, and else at most seven round binary ones."""
    # A size that was rounded down to whole elements is still ticked at its power of two.
    nearest = {size: 2.0 ** round(math.log2(size)) for size in measured}
    distinct = sorted({n if abs(size / n - 1) < 0.02 else size for size, n in nearest.items()})

    def choices(low: float, high: float) -> Iterator[Sequence[float]]:
        powers = range(math.ceil(math.log2(low)), math.floor(math.log2(high)) + 1)
        if len(distinct) <= 5 and distinct[-1] / distinct[0] > (high / low) ** 0.5:
            yield distinct
        for step in (1, 2, 4, 5, 10, 20):
            if len(ticks := [2.0**power for power in powers if power % step == 0]) <= 7:
                yield ticks
        if len(powers) < 2:
            yield distinct

    return choices


def linear_sizes(low: float, high: float) -> Iterator[Sequence[float]]:
    power = math.floor(math.log2(high - low))
    for step in (2.0 ** (power - finer) for finer in (2, 1, 0)):
        yield [step * count for count in range(max(0, int(low // step)), int(high // step) + 1)]


def counts(measured: Sequence[float]) -> Choices:
    """For ranks, threads and the like on a log scale."""

    def choices(low: float, high: float) -> Iterator[Sequence[float]]:
        if len(measured) > 12 or measured[-1] > 1e5:
            yield from logarithmic(low, high)
        else:
            yield measured

    return choices


def cells(axis: Axis, names: Sequence[str], turned: bool = False) -> None:
    """For a map's rows or columns: every name, or every second, third and so on."""

    def choices(*_: float) -> Iterator[Sequence[float]]:
        first = max(1, len(names) // 128)
        return (range(0, len(names), step) for step in range(first, len(names) + 1))

    def name(at: float) -> str:
        return names[int(at)] if 0 <= at < len(names) else ""

    place(axis, choices, name, turned, gap=0.4 if isinstance(axis, XAxis) and not turned else 0.05)
    axis.set_tick_params(labelrotation=90 * turned, length=0)


def size_text(nbytes: float) -> str:
    return format_size(nbytes) if nbytes else "0"


def time_text(seconds: float) -> str:
    unit, scale = next(
        (pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= 0.999 * pair[1]),
        ("ns", 1e-9),
    )
    return f"{seconds / scale:.4g} {unit}" if seconds else "0"


def count_text(count: float) -> str:
    return (
        f"{count / 1e6:g}M"
        if count >= 1e6
        else f"{count / 1e3:g}k"
        if count >= 1e4
        else f"{count:g}"
    )


def ratio_text(ratio: float) -> str:
    return f"{ratio:g}×"


def number_text(number: float) -> str:
    return f"{number + 0:g}"
