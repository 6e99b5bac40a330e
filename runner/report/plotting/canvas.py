"""Draw a sheet's panels on one figure of a given size, with its title, legend and footer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.text import Text

from runner.model.figure.spec import CORNERS, FigureSpec
from runner.report.plotting import crowding, legends, text_metrics
from runner.report.plotting.sheet import Panel
from runner.report.plotting.style import Style, StyledFigure, em

ANY_CORNER = "corner"  # a place for the legend that only the layout asks for, never a user
_PAD = 0.3  # ems, at the figure's edges and between its parts
_BESIDE = 5  # ems of a panel's width that the y axis's ticks and label take, roughly

_Stack = list[Text | Legend]  # what stands above or below the panels, from the edge inwards


@dataclass(frozen=True)
class Content:
    title: str
    panels: Sequence[Panel]
    footer: Sequence[str]
    legend_order: Sequence[str]


@dataclass(frozen=True)
class Grid:
    """The columns of panels, and the figure's size in inches."""

    columns: int
    width: float
    height: float
    exact: bool  # if not, the title, the legend and the footer add to the height


def draw(
    content: Content, grid: Grid, style: Style, spec: FigureSpec
) -> tuple[StyledFigure, str | None]:
    """Return the figure, and what is wrong with it if anything is."""
    figure = StyledFigure(style, grid.width, grid.height)
    rows = math.ceil(len(content.panels) / grid.columns)
    cells = figure.add_gridspec(rows, grid.columns)
    plots = [figure.add_subplot(cells[number]) for number in range(len(content.panels))]
    share_for_panels = 0.75 if spec.legend == "right" else 1
    panel_width = grid.width * share_for_panels / grid.columns
    finishes = [
        panel.paint(plot, panel_width / em())
        for panel, plot in zip(content.panels, plots, strict=True)
    ]
    _label(plots, content.panels, grid.columns, panel_width, grid.height / rows)
    fault = _arrange_with_legend(figure, plots, content, grid, style, spec)
    for finish in filter(None, finishes):
        finish()
    figure.set_layout_engine(None)  # what is saved must be what was checked
    return figure, fault or crowding.fault(figure, plots)


def _label(
    plots: list[Axes], panels: Sequence[Panel], columns: int, width: float, height: float
) -> None:
    """Wrap titles and axis labels to a panel's size. A label that all share stands at the edge."""
    settings = matplotlib.rcParams
    title_face = text_metrics.font(settings["axes.titlesize"], settings["axes.titleweight"])
    label_face = text_metrics.font(settings["axes.labelsize"], settings["axes.labelweight"])
    room_across = width - _BESIDE * em()
    room_upwards = height - (_BESIDE - 1) * em()
    share_xlabel = len({plot.get_xlabel() for plot in plots}) == 1
    share_ylabel = len({plot.get_ylabel() for plot in plots}) == 1
    for number, (plot, panel) in enumerate(zip(plots, panels, strict=True)):
        # A fixed y spares matplotlib a search for the title's place in every draw.
        title = text_metrics.wrapped(panel.title, room_across, title_face)
        plot.set_title(title, y=1, loc="center")
        has_panel_below = number + columns < len(plots)
        has_panel_to_the_left = number % columns > 0
        xlabel = "" if share_xlabel and has_panel_below else plot.get_xlabel()
        ylabel = "" if share_ylabel and has_panel_to_the_left else plot.get_ylabel()
        plot.set_xlabel(text_metrics.wrapped(xlabel, room_across, label_face))
        plot.set_ylabel(text_metrics.wrapped(ylabel, room_upwards, label_face))


def _arrange_with_legend(
    figure: Figure, plots: list[Axes], content: Content, grid: Grid, style: Style, spec: FigureSpec
) -> str | None:
    """Add the title, the footer and the legend, and place everything.

    A legend that finds no free corner goes above the panels. If the user asked for that corner,
    the fault is returned.
    """
    entries = {} if spec.legend == "none" else legends.entries(plots, content.legend_order)
    above, below = _title_and_footer(figure, content, style)
    fault = None
    if entries and _prefers_a_corner(spec, style, len(plots)):
        _arrange(figure, grid, above, below)
        corners = [spec.legend] if spec.legend in CORNERS else CORNERS
        may_stretch = spec.legend != "auto" and spec.ylim is None
        if legends.place_inside(plots[0], entries, corners, may_stretch):
            return None
        if spec.legend in CORNERS:
            fault = f"a legend at the {spec.legend} would cover data"

    beside = None
    if entries and spec.legend == "right":
        beside = legends.outside(figure, entries, 0.3 * grid.width, most_columns=1)
    elif entries:
        stack = below if spec.legend == "bottom" else above
        stack.append(legends.outside(figure, entries, grid.width - 2 * _PAD * em(), most_columns=6))
    _arrange(figure, grid, above, below, beside)
    return fault


def _prefers_a_corner(spec: FigureSpec, style: Style, panels: int) -> bool:
    if spec.legend == "auto":
        return panels == 1 and not style.has_full_footer
    return spec.legend in (*CORNERS, ANY_CORNER)


def _title_and_footer(figure: Figure, content: Content, style: Style) -> tuple[_Stack, _Stack]:
    settings = matplotlib.rcParams
    above: _Stack = []
    below: _Stack = []

    def wrapped(lines: Sequence[str], face: FontProperties) -> str:
        room = figure.get_figwidth() - 4 * _PAD * em()
        return "\n".join(text_metrics.wrapped(line, room, face) for line in lines)

    if content.title:
        face = text_metrics.font(settings["figure.titlesize"], settings["figure.titleweight"])
        above.append(figure.suptitle(wrapped([content.title], face), va="top"))
    if content.footer:
        face = text_metrics.font(7) if style.titled or style.compact else text_metrics.small()
        text = wrapped(content.footer, face)
        left = _PAD * em() / figure.get_figwidth()
        footer = figure.supxlabel(text, x=left, ha="left", va="top", fontproperties=face, alpha=0.8)
        below.append(footer)
    for artist in (*above, *below):
        artist.set_in_layout(False)
    return above, below


def _arrange(
    figure: Figure, grid: Grid, above: _Stack, below: _Stack, beside: Legend | None = None
) -> None:
    """Stack what is `above` and `below` from the edges inwards, and give the panels the rest.

    Matplotlib's own layout would put a title and a legend into the same margin.
    """
    pad = _PAD * em()
    inches_of = {
        artist: artist.get_window_extent().height / figure.dpi + pad for artist in (*above, *below)
    }
    height = grid.height if grid.exact else grid.height + sum(inches_of.values())
    figure.set_size_inches(grid.width, height)

    top, bottom, right = 1.0, 0.0, 1.0  # the edges of the panels' room, as shares of the figure
    for artist in above:
        _hang(artist, top - pad / height)
        top -= inches_of[artist] / height
    for artist in below:
        bottom += inches_of[artist] / height
        _hang(artist, bottom)
    if beside:
        beside.set_loc("center right")
        beside.set_bbox_to_anchor((1 - pad / grid.width, (top + bottom) / 2))
        right -= (beside.get_window_extent().width / figure.dpi + pad) / grid.width
    engine: Any = figure.get_layout_engine()
    rectangle = (0, bottom, right, max(top - bottom, 0.01))
    engine.set(rect=rectangle, w_pad=pad, h_pad=pad, wspace=0, hspace=0.3 * em() / height)
    engine.execute(figure)


def _hang(artist: Text | Legend, top: float) -> None:
    """Move the artist's upper edge to `top`, which is a share of the figure's height."""
    if isinstance(artist, Legend):
        artist.set_loc("upper center")
        artist.set_bbox_to_anchor((0.5, top))
    else:
        artist.set_y(top)
