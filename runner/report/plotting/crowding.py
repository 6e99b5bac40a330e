"""Whether a figure that has been laid out is fit to print."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from runner.model.errors import brief

LEAST_SHARE = 0.5  # of the canvas, for the panels' axes


def fault(figure: Figure, plots: Sequence[Axes]) -> str | None:
    """Return the first fault, if any: axes that are too small, or text cut off or overlapping."""
    share = sum(plot.get_position().width * plot.get_position().height for plot in plots)
    if share < LEAST_SHARE:
        return f"the axes would get only {int(100 * share)}% of the canvas"

    named = list(_named_artists(figure))
    names = [name for name, _ in named]
    boxes = np.array([artist.get_window_extent().extents for _, artist in named]).reshape(-1, 4)
    lower_left, upper_right = boxes[:, :2], boxes[:, 2:]
    is_cut_off = ((lower_left < 0) | (upper_right > figure.bbox.max)).any(axis=1)
    if is_cut_off.any():
        return f"{names[is_cut_off.argmax()]} would be cut off"

    # Two boxes overlap if each starts before the other ends, both across and upwards.
    starts_before_end = (lower_left[:, None] < upper_right).all(axis=2)  # [box, other box]
    overlapping = np.argwhere(np.triu(starts_before_end & starts_before_end.T, 1))
    if len(overlapping):
        first, second = overlapping[0]
        return f"{names[first]} would overlap {names[second]}"
    return None


def _named_artists(figure: Figure) -> Iterator[tuple[str, Artist]]:
    """Yield each legend and visible text, with the name that a message gives it."""
    # A legend counts as a whole, since its texts get their places only when it is drawn.
    for legend in (*figure.legends, *(plot.get_legend() for plot in figure.axes)):
        if legend:
            yield "the legend", legend
    for text in _texts(figure):
        if text.get_text() and text.get_visible():
            yield f"'{brief(text.get_text(), 40)}'", text


def _texts(figure: Figure) -> Iterator[Text]:
    yield from figure.texts
    for plot in figure.axes:
        plot.get_tightbbox(bbox_extra_artists=[])  # moves labels to where a draw would put them
        yield from (plot.title, *plot.texts)
        for axis in (plot.xaxis, plot.yaxis):
            yield from (axis.label, *axis.get_majorticklabels())
