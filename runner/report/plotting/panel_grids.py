"""The grids in which a sheet's panels are worth drawing. Drawing is slow, so this estimates."""

import math
from collections.abc import Iterator, Sequence

from runner.model.figure.values import Size
from runner.report.plotting import crowding
from runner.report.plotting.canvas import Grid
from runner.report.plotting.sheet import Panel, Sheet
from runner.report.plotting.style import em

MARGIN_ACROSS = 4.0  # ems of a panel's width that its ticks and labels take, roughly
_MARGIN_UPWARDS = 3.5  # the same for its height
_TALLEST = 9.0  # inches: a page's text, for a figure whose height is left open
_FREE_WIDTH = 53  # ems: the least of a figure without a size, so that title and footer have room
_GROWTH = (1, 1.2, 1.5, 2)  # a crowded figure is tried again, larger by these factors
_MOST_ATTEMPTS = 5  # at each size


def candidates(sheet: Sheet, panels: Sequence[Panel], sizes: Sequence[Size]) -> list[Grid]:
    """Return grids for some of the sheet's `panels`, best first. Without `sizes`, any will do."""
    if not sizes:
        return _growing_grids(sheet, panels)
    if len(panels) > 1:
        sizes = [sizes[-1]]  # several panels take both of a paper's columns
    grids = []
    for size in sizes:
        at_this_size: list[Grid] = []
        for columns in range(min(len(panels), sheet.across), 0, -1):
            at_this_size += _grids_of_size(sheet, panels, size, columns)
        grids += at_this_size[:_MOST_ATTEMPTS]
    return grids


def _growing_grids(sheet: Sheet, panels: Sequence[Panel]) -> list[Grid]:
    columns = _column_count(len(panels), sheet.across)
    width = max(_FREE_WIDTH, columns * sheet.width)
    _, height = _heights(panels, columns, width / columns)
    return [
        Grid(columns, growth * width * em(), growth * height * em(), exact=False)
        for growth in _GROWTH
    ]


def _column_count(panels: int, most_across: int) -> int:
    """Return the most columns, or one fewer if that avoids several empty cells in the last row."""
    if panels == 4:
        return 2
    columns = min(panels, most_across)

    def has_several_empty_cells(columns: int) -> bool:
        return math.ceil(panels / columns) * columns - panels > 1

    if has_several_empty_cells(columns) and not has_several_empty_cells(columns - 1):
        return columns - 1
    return columns


def _grids_of_size(
    sheet: Sheet, panels: Sequence[Panel], size: Size, columns: int
) -> Iterator[Grid]:
    """Yield a grid for each height at which the panels may fit."""
    panel_width = size.width / em() / columns
    is_single = len(panels) == 1
    if panel_width < sheet.least_width and not is_single:
        return
    least, best = (ems * em() for ems in _heights(panels, columns, panel_width))
    if size.height:
        heights = [size.height]
    else:
        heights = sorted({min(round(growth * best, 1), _TALLEST) for growth in _GROWTH})
    rows = math.ceil(len(panels) / columns)
    for height in heights:
        share_for_axes = len(panels) / rows / columns * (1 - MARGIN_ACROSS / panel_width)
        share_for_axes *= 1 - _MARGIN_UPWARDS * rows * em() / height
        if height >= least and (is_single or share_for_axes >= crowding.LEAST_SHARE):
            yield Grid(columns, size.width, height, exact=True)


def _heights(panels: Sequence[Panel], columns: int, panel_width: float) -> tuple[float, float]:
    """Return the least and the best height of all rows together, in ems."""
    least, best = zip(*(panel.heights(panel_width) for panel in panels), strict=True)
    rows = math.ceil(len(panels) / columns)
    return rows * max(least), rows * max(best)
