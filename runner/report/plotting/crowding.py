"""Whether a figure that has been laid out is fit to print."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from runner.model.errors import brief

LEAST_SHARE = 0.5  # of the canvas, for the panels' axes


def share(figure: Figure, plots: Sequence[Axes]) -> float:
    return sum(plot.get_position().width * plot.get_position().height for plot in plots)


def fault(figure: Figure, plots: Sequence[Axes]) -> str | None:
    if (got := share(figure, plots)) < LEAST_SHARE:
        return f"the axes would get only {int(100 * got)}% of the canvas"
    # A legend counts as a whole, since its texts get their places only when it is drawn.
    legends = filter(None, (*figure.legends, *(plot.get_legend() for plot in figure.axes)))
    named: list[tuple[str, Artist]] = [("the legend", legend) for legend in legends]
    named += [
        (f"'{brief(text.get_text(), 40)}'", text)
        for text in _texts(figure)
        if text.get_text() and text.get_visible()
    ]
    boxes = np.array([artist.get_window_extent().extents for _, artist in named]).reshape(-1, 4)
    low, high = boxes[:, :2], boxes[:, 2:]
    for cut in np.flatnonzero(((low < 0) | (high > figure.bbox.max)).any(axis=1)):
        return f"{named[cut][0]} would be cut off"
    meet = ((low[:, None] < high) & (low < high[:, None])).all(axis=2)
    for first, second in np.argwhere(np.triu(meet, 1)):
        return f"{named[first][0]} would overlap {named[second][0]}"
    return None


def _texts(figure: Figure) -> Iterator[Text]:
    yield from figure.texts
    for plot in figure.axes:
        plot.get_tightbbox(bbox_extra_artists=[])  # moves labels to where a draw would put them
        yield from (plot.title, *plot.texts)
        for axis in (plot.xaxis, plot.yaxis):
            yield from (axis.label, *axis.get_majorticklabels())
