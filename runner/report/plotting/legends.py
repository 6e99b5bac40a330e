"""One legend for a figure's panels, where it covers nothing."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from runner.report.plotting import text_metrics

Entries = dict[str, Any]  # each handle by its text
_MOST_IN_A_COLUMN = 4
# The y axis may grow by these shares of its length, so the data keep at least half of it.
_STRETCHES = (0.1, 0.25, 0.5, 0.75, 1)


def labelled(text: str) -> str:
    """Return a label that a legend will show.

    Matplotlib hides a label that starts with an underscore, so a hair space goes before it.
    """
    return f"\u200a{text}" if text.startswith("_") else text


def entries(plots: Sequence[Axes], order: Sequence[str] = ()) -> Entries:
    """Return the entries of all `plots`, each text once. The texts in `order` come first."""
    found: Entries = {}
    for plot in plots:
        for handle, text in zip(*plot.get_legend_handles_labels(), strict=True):
            found.setdefault(text, handle)
    first = [text for text in map(labelled, order) if text in found]
    return {text: found[text] for text in (*first, *found)}


def outside(figure: Figure, entries: Entries, inches: float, most_columns: int) -> Legend:
    """Add a legend with as few rows as fit into a width of `inches`. The caller moves it."""
    settings = matplotlib.rcParams
    face = text_metrics.font(settings["legend.fontsize"])
    em = face.get_size_in_points() / 72
    gap = settings["legend.columnspacing"] * em
    handle = (settings["legend.handlelength"] + settings["legend.handletextpad"]) * em
    room = inches - 2 * settings["legend.borderpad"] * em
    texts = [text_metrics.wrapped(text, room - handle, face) for text in entries]
    widths = [handle + text_metrics.width(text, face) for text in texts]

    def fits(columns: int) -> bool:
        total = sum(column.max() + gap for column in np.array_split(widths, columns)) - gap
        return columns <= most_columns and bool(total <= room)

    column_counts = {math.ceil(len(texts) / rows) for rows in range(1, len(texts) + 1)}
    columns = max(filter(fits, column_counts), default=1)
    legend = figure.legend(list(entries.values()), texts, ncols=columns, borderaxespad=0)
    legend.set_in_layout(False)
    return legend


def place_inside(plot: Axes, entries: Entries, corners: Sequence[Any], may_stretch: bool) -> bool:
    """Put the legend into the first of `corners` that is free, and return whether one was.

    With `may_stretch`, the y axis grows until the data are out of the way, and a long legend may
    take two columns.
    """
    column_counts = (1, 2) if may_stretch and len(entries) > _MOST_IN_A_COLUMN else (1,)
    frame = True if _has_lone_markers(plot, entries) else None  # None leaves it to the style
    limits = plot.get_ylim()
    for columns in column_counts:
        legend = plot.legend(list(entries.values()), list(entries), ncols=columns, frameon=frame)
        legend.set_in_layout(False)
        for corner, ylim in _corners_and_limits(plot, corners, may_stretch):
            plot.set_ylim(*ylim)
            legend.set_loc(corner)
            if _is_clear(plot, legend):
                return True
        plot.set_ylim(*limits)
        legend.remove()
    return False


def _has_lone_markers(plot: Axes, entries: Entries) -> bool:
    """Return whether any marker has no line. A legend without a frame would then pass for data."""
    in_legend = any(
        isinstance(handle, Line2D) and handle.get_linestyle() == "None"
        for handle in entries.values()
    )
    return in_legend or any(len(line.get_path()) == 1 for line in plot.lines)


def _corners_and_limits(
    plot: Axes, corners: Sequence[Any], may_stretch: bool
) -> list[tuple[Any, tuple[float, float]]]:
    """Return each corner with the y limits to try it at, the least stretched first."""
    limits = plot.get_ylim()
    attempts = [(corner, limits) for corner in corners]
    if not may_stretch or plot.images:
        return attempts
    scale = plot.yaxis.get_transform()
    low, high = scale.transform(np.array(limits))
    for stretch in _STRETCHES:
        extra = stretch * (high - low)
        for corner in corners:
            if corner.startswith("upper"):
                ends = [low, high + extra]
            elif plot.get_yscale() == "log":
                ends = [low - extra, high]
            else:
                continue  # a linear axis starts at 0, and so cannot grow downwards
            bottom, top = scale.inverted().transform(np.array(ends))
            attempts.append((corner, (bottom, top)))
    return attempts


def _is_clear(plot: Axes, legend: Legend) -> bool:
    """Return whether the legend lies within the axes and covers nothing."""
    box = legend.get_window_extent()
    if plot.images or not all(plot.bbox.contains(*corner) for corner in box.corners()):
        return False
    marker_radius = matplotlib.rcParams["lines.markersize"] * plot.figure.dpi / 72 / 2
    box = box.padded(marker_radius)
    lines = [line.get_transform().transform_path(line.get_path()) for line in plot.lines]
    shapes = [
        collection.get_transform().transform_path(path)
        for collection in plot.collections
        for path in collection.get_paths()
    ]
    solids: list[Bbox] = [each.get_window_extent() for each in (*plot.patches, *plot.texts)]
    return not (
        any(line.intersects_bbox(box, filled=False) for line in lines if len(line))
        or any(shape.intersects_bbox(box) for shape in shapes)
        or box.count_overlaps(solids)
    )
