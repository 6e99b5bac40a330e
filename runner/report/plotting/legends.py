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
_STRETCHES = (0, 0.1, 0.25, 0.5, 0.75, 1)  # of the y axis, which the data keep half of at least


def labelled(text: str) -> str:
    """Matplotlib leaves out of a legend what starts with an underscore."""
    return f"\u200a{text}" if text.startswith("_") else text


def entries(plots: Sequence[Axes], order: Sequence[str] = ()) -> Entries:
    found: Entries = {}
    for plot in plots:
        for handle, text in zip(*plot.get_legend_handles_labels(), strict=True):
            found.setdefault(text, handle)
    first = [text for text in map(labelled, order) if text in found]
    return {text: found[text] for text in (*first, *found)}


def outside(figure: Figure, found: Entries, inches: float, most_columns: int) -> Legend:
    """In as few rows as fit into `inches`. The caller moves it into place."""
    settings = matplotlib.rcParams
    face = text_metrics.font(settings["legend.fontsize"])
    em = face.get_size_in_points() / 72
    gap = settings["legend.columnspacing"] * em
    handle = (settings["legend.handlelength"] + settings["legend.handletextpad"]) * em
    inches -= 2 * settings["legend.borderpad"] * em
    texts = [text_metrics.wrapped(text, inches - handle, face) for text in found]
    widths = [handle + text_metrics.width(text, face) for text in texts]
    counts = {math.ceil(len(texts) / rows) for rows in range(1, len(texts) + 1)}
    columns = max(
        count
        for count in counts
        if count == 1
        or (
            count <= most_columns
            and sum(part.max() + gap for part in np.array_split(widths, count)) - gap <= inches
        )
    )
    legend = figure.legend(list(found.values()), texts, ncols=columns, borderaxespad=0)
    legend.set_in_layout(False)
    return legend


def inside(plot: Axes, found: Entries, corners: Sequence[Any], may_stretch: bool) -> bool:
    """In the first free one of `corners`, or not at all. With `may_stretch`, the y axis grows until
    the data are out of the way, and a long legend may take two columns."""
    widths = (1, 2) if may_stretch and len(found) > _MOST_IN_A_COLUMN else (1,)
    return any(_inside(plot, found, corners, may_stretch, columns) for columns in widths)


def _inside(
    plot: Axes, found: Entries, corners: Sequence[Any], may_stretch: bool, columns: int
) -> bool:
    # Without a frame, a legend's lone markers would pass for data.
    dots = any(
        isinstance(each, Line2D) and each.get_linestyle() == "None" for each in found.values()
    )
    lone = any(len(line.get_path()) == 1 for line in plot.lines)
    legend = plot.legend(
        list(found.values()), list(found), ncols=columns, frameon=dots or lone or None
    )
    legend.set_in_layout(False)
    limits, scale = plot.get_ylim(), plot.yaxis.get_transform()
    low, high = scale.transform(np.array(limits))
    for growth in _STRETCHES if may_stretch and not plot.images else _STRETCHES[:1]:
        for corner in corners:
            upper, more = corner.startswith("upper"), growth * (high - low)
            if upper or not growth or plot.get_yscale() == "log":  # a linear axis starts at 0
                ends = [low, high + more] if upper else [low - more, high]
                plot.set_ylim(*(scale.inverted().transform(np.array(ends)) if growth else limits))
                legend.set_loc(corner)
                if _is_clear(plot, legend):
                    return True
    plot.set_ylim(*limits)
    legend.remove()
    return False


def _is_clear(plot: Axes, legend: Legend) -> bool:
    box = legend.get_window_extent()
    if plot.images or not all(plot.bbox.contains(*corner) for corner in box.corners()):
        return False
    box = box.padded(matplotlib.rcParams["lines.markersize"] * plot.figure.dpi / 72 / 2)
    lines = [line.get_transform().transform_path(line.get_path()) for line in plot.lines]
    shapes = [
        each.get_transform().transform_path(path)
        for each in plot.collections
        for path in each.get_paths()
    ]
    solids: list[Bbox] = [each.get_window_extent() for each in (*plot.patches, *plot.texts)]
    return not (
        any(line.intersects_bbox(box, filled=False) for line in lines if len(line))
        or any(shape.intersects_bbox(box) for shape in shapes)
        or box.count_overlaps(solids)
    )
