"""One legend for a figure's panels, where it covers nothing."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox

from runner.report import lettering
from runner.report.figure_spec import CORNERS

Entries = dict[str, Any]  # each handle by its text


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
    face = lettering.font(settings["legend.fontsize"])
    em = face.get_size_in_points() / 72
    gap = settings["legend.columnspacing"] * em
    handle = (settings["legend.handlelength"] + settings["legend.handletextpad"]) * em
    inches -= 2 * settings["legend.borderpad"] * em
    texts = [lettering.wrapped(text, inches - handle, face) for text in found]
    widths = [handle + lettering.width(text, face) for text in texts]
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


def in_a_free_corner(plot: Axes, found: Entries) -> bool:
    legend = _inside(plot, found, CORNERS[0])
    corner: Any
    for corner in CORNERS:
        legend.set_loc(corner)
        if _is_clear(plot, legend):
            return True
    legend.remove()
    return False


def in_corner(plot: Axes, found: Entries, corner: str, may_stretch: bool) -> bool:
    """With `may_stretch`, the y axis grows until the data are out of the legend's way."""
    legend = _inside(plot, found, corner)
    upper, scale = corner.startswith("upper"), plot.yaxis.get_transform()
    may_stretch &= upper or plot.get_yscale() == "log"
    for _ in range(8 if may_stretch else 0):
        if _is_clear(plot, legend):
            break
        low, high = scale.transform(np.array(plot.get_ylim()))
        more = 0.1 * (high - low)
        ends = [low, high + more] if upper else [low - more, high]
        plot.set_ylim(*scale.inverted().transform(np.array(ends)))
    return _is_clear(plot, legend)


def _inside(plot: Axes, found: Entries, corner: Any) -> Legend:
    legend = plot.legend(list(found.values()), list(found), loc=corner)
    legend.set_in_layout(False)
    return legend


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
