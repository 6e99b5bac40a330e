"""What a figure is to show, apart from its size and style. Lengths are in ems of the type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import pandas as pd
from matplotlib.axes import Axes

MOST_PANELS = 12
T = TypeVar("T")
Finish = Callable[[], None]  # runs after the layout, and adds what depends on the axes' final size


def curve_heights(width: float) -> tuple[float, float]:
    """Return the least and the best height of a panel of curves."""
    in_proportion = width * 2.4 / 3.3  # the usual shape of a figure in a paper's column
    return 11, min(max(16, in_proportion), 29)


@dataclass(frozen=True)
class Panel:
    """One pair of axes. Its width and its height include its ticks and labels."""

    title: str
    # Draws into the axes, given the panel's width.
    paint: Callable[[Axes, float], Finish | None]
    # Returns the least and the best height, given the panel's width.
    heights: Callable[[float], tuple[float, float]] = curve_heights
    # Returns the panel split in two, or an empty list if it cannot be split.
    halves: Callable[[], list["Panel"]] = list


@dataclass(frozen=True)
class Sheet:
    name: str
    title: str
    panels: list[Panel]
    rows: pd.DataFrame | None  # the footer describes these; None where nothing was measured
    spread: Sequence[str] = ()  # what the bands, or other marks, mean
    warning: str | None = None  # stands on the figure in every style
    left_out: str | None = None  # says which data the figure does not show
    settings: Sequence[str] = ()  # sentences of the footer, on what the legend does not say
    legend_order: Sequence[str] = ()
    width: float = 32  # of a panel, where the figure may be as wide as it likes
    least_width: float = 16  # of a panel
    across: int = 3  # the most panels side by side
    less: str = "a filter that leaves less, shorter labels"  # what to try if it does not fit

    def noting(self, notes: Sequence[str]) -> "Sheet":
        """Return the sheet with further notes of what it leaves out."""
        return replace(self, left_out=". ".join(filter(None, [self.left_out, *notes])) or None)


def halved(items: Sequence[T]) -> list[Sequence[T]]:
    """Return the two halves of `items`, or an empty list if there are fewer than two items."""
    if len(items) < 2:
        return []
    middle = (len(items) + 1) // 2
    return [items[:middle], items[middle:]]
