"""What a figure is to show, apart from its size and style."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd
from matplotlib.axes import Axes

MOST_PANELS = 12
T = TypeVar("T")
Finish = Callable[[], None]  # adds what depends on the size that the axes have been given


def curve_heights(width: float) -> tuple[float, float]:
    return 11, min(max(16, width * 2.4 / 3.3), 29)


@dataclass(frozen=True)
class Panel:
    """Lengths are in ems of the style's type, and include the panel's ticks and labels."""

    title: str
    paint: Callable[[Axes, float], Finish | None]  # also gets the panel's width
    heights: Callable[[float], tuple[float, float]] = curve_heights  # the least, and the best
    halves: Callable[[], list["Panel"]] = list  # none, if it cannot be split


@dataclass(frozen=True)
class Sheet:
    name: str
    title: str
    panels: list[Panel]
    rows: pd.DataFrame | None  # the footer's source; None where nothing was measured
    spread: Sequence[str] = ()  # what bands, or other marks, mean
    warning: str | None = None  # is on the figure in every style
    left_out: str | None = None
    legend_order: Sequence[str] = ()
    width: float = 32  # of a panel, in ems, where the figure may be as wide as it likes
    least_width: float = 16
    across: int = 3  # the most panels side by side
    less: str = "a filter that leaves less, shorter labels"  # advice, if it does not fit


def halved(items: Sequence[T]) -> list[Sequence[T]]:
    middle = (len(items) + 1) // 2
    return [items[:middle], items[middle:]] if len(items) > 1 else []
