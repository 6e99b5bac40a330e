"""Draw a sheet's panels on one figure of a given size, with its title, legend and footer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from runner.model.figure.spec import CORNERS, FigureSpec
from runner.report.plotting import crowding, legends, text_metrics
from runner.report.plotting.sheet import Panel
from runner.report.plotting.style import Style, StyledFigure, em

ANY_CORNER = "corner"  # a legend's place that users have no name for
_PAD = 0.3  # ems, at the figure's edges and between its parts
_BESIDE = 5  # ems of a panel's width that the y axis's ticks and label take, roughly


@dataclass(frozen=True)
class Content:
    title: str
    panels: Sequence[Panel]
    footer: Sequence[str]
    legend_order: Sequence[str]


@dataclass(frozen=True)
class Grid:
    """In inches. Unless the height is `exact`, title, legend and footer come on top of it."""

    columns: int
    width: float
    height: float
    exact: bool


def draw(
    content: Content, grid: Grid, style: Style, spec: FigureSpec
) -> tuple[StyledFigure, str | None]:
    """The figure, and what is wrong with it if anything is."""
    figure, count = StyledFigure(style, grid.width, grid.height), len(content.panels)
    cells = figure.add_gridspec(math.ceil(count / grid.columns), grid.columns)
    plots = [figure.add_subplot(cells[number]) for number in range(count)]
    width = grid.width * (0.75 if spec.legend == "right" else 1) / grid.columns
    finishes = [
        panel.paint(plot, width / em()) for panel, plot in zip(content.panels, plots, strict=True)
    ]
    _label(plots, content.panels, grid.columns, (width, grid.height / cells.nrows))
    found = {} if spec.legend == "none" else legends.entries(plots, content.legend_order)
    above, below = _title_and_footer(figure, content, style)
    inside = bool(found) and (
        spec.legend in (*CORNERS, ANY_CORNER)
        or (spec.legend == "auto" and count == 1 and (style.compact or not style.titled))
    )
    fault = None
    if inside:
        _arrange(figure, grid, above, below, None)
        corners = [spec.legend] if spec.legend in CORNERS else CORNERS
        may_stretch = spec.legend != "auto" and spec.ylim is None
        inside = legends.inside(plots[0], found, corners, may_stretch)
        if not inside and spec.legend in CORNERS:
            fault = f"a legend at the {spec.legend} would cover data"
    if not inside:
        beside = None
        if found and spec.legend == "right":
            beside = legends.outside(figure, found, 0.3 * grid.width, 1)
        elif found:
            legend = legends.outside(figure, found, grid.width - 2 * _PAD * em(), 6)
            (below if spec.legend == "bottom" else above).append(legend)
        _arrange(figure, grid, above, below, beside)
    for finish in filter(None, finishes):
        finish()
    figure.set_layout_engine(None)  # what is saved must be what was checked
    return figure, fault or crowding.fault(figure, plots)


def _label(
    plots: list[Axes],
    panels: Sequence[Panel],
    columns: int,
    cell: tuple[float, float],
) -> None:
    """Wrap titles and axis labels. A label that all panels share stands only at the edge."""
    settings = matplotlib.rcParams
    title_face = text_metrics.font(settings["axes.titlesize"], settings["axes.titleweight"])
    face = text_metrics.font(settings["axes.labelsize"], settings["axes.labelweight"])
    width, height = (side - _BESIDE * em() for side in cell)
    same_x, same_y = (
        len({get(plot) for plot in plots}) == 1 for get in (Axes.get_xlabel, Axes.get_ylabel)
    )
    for number, (plot, panel) in enumerate(zip(plots, panels, strict=True)):
        # A fixed y spares matplotlib a search for it in every draw.
        plot.set_title(text_metrics.wrapped(panel.title, width, title_face), y=1, loc="center")
        inner_x, inner_y = number + columns < len(plots), number % columns
        x, y = plot.get_xlabel(), plot.get_ylabel()
        plot.set_xlabel("" if same_x and inner_x else text_metrics.wrapped(x, width, face))
        plot.set_ylabel("" if same_y and inner_y else text_metrics.wrapped(y, height + em(), face))


def _title_and_footer(
    figure: Figure, content: Content, style: Style
) -> tuple[list[Artist], list[Artist]]:
    settings, above, below = matplotlib.rcParams, list[Artist](), list[Artist]()

    def wrapped(lines: Sequence[str], face: FontProperties) -> str:
        room = figure.get_figwidth() - 4 * _PAD * em()
        return "\n".join(text_metrics.wrapped(line, room, face) for line in lines)

    if content.title:
        face = text_metrics.font(settings["figure.titlesize"], settings["figure.titleweight"])
        above.append(figure.suptitle(wrapped([content.title], face), va="top"))
    if content.footer:
        face = text_metrics.font(7) if style.titled or style.compact else text_metrics.small()
        text, left = wrapped(content.footer, face), _PAD * em() / figure.get_figwidth()
        below.append(
            figure.supxlabel(text, x=left, ha="left", va="top", fontproperties=face, alpha=0.8)
        )
    for artist in (*above, *below):
        artist.set_in_layout(False)
    return above, below


def _arrange(
    figure: Figure, grid: Grid, above: list[Artist], below: list[Artist], beside: Any
) -> None:
    """Stack what is `above` and `below` from the edges inwards, and give the panels the rest.

    Matplotlib's own layout would put a title and a legend into the same margin.
    """
    pad = _PAD * em()
    tall = {each: each.get_window_extent().height / figure.dpi + pad for each in (*above, *below)}
    height = grid.height + (0 if grid.exact else sum(tall.values()))
    figure.set_size_inches(grid.width, height)
    top, bottom, right = 1.0, 0.0, 1.0
    for artist in above:
        _hang(artist, top - pad / height)
        top -= tall[artist] / height
    for artist in below:
        bottom += tall[artist] / height
        _hang(artist, bottom)
    if beside:
        beside.set_loc("center right")
        beside.set_bbox_to_anchor((1 - pad / grid.width, (top + bottom) / 2))
        right -= (beside.get_window_extent().width / figure.dpi + pad) / grid.width
    engine: Any = figure.get_layout_engine()
    rectangle = (0, bottom, right, max(top - bottom, 0.01))
    engine.set(rect=rectangle, w_pad=pad, h_pad=pad, wspace=0, hspace=0.3 * em() / height)
    engine.execute(figure)


def _hang(artist: Any, top: float) -> None:
    if hasattr(artist, "set_bbox_to_anchor"):
        artist.set_loc("upper center")
        artist.set_bbox_to_anchor((0.5, top))
    else:
        artist.set_y(top)
