"""Fit a sheet to a size: choose its grid of panels, split what does not fit, or refuse."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from runner.model.errors import UsageError
from runner.model.figure.spec import CORNERS, FigureSpec
from runner.model.figure.values import Size
from runner.model.units import counted
from runner.report.plotting import canvas, captions, crowding, legends, text_metrics
from runner.report.plotting import style as styles
from runner.report.plotting.canvas import Content, Grid
from runner.report.plotting.labels import no_effect
from runner.report.plotting.sheet import Panel, Sheet, halved
from runner.report.plotting.style import Drawing, Style, StyledFigure, em, styled

_TALLEST = 9.0  # inches: a page's text, for a figure whose height is left open
_FREE_WIDTH = 53  # ems: the least of a figure without a size, so that title and footer have room
_MARGINS = 4.0, 3.5  # ems of a panel's width and height that its ticks and labels take, roughly
_GROWTH = (1, 1.2, 1.5, 2)
_MOST_PARTS = 48


class _DoesNotFit(Exception):
    """The message says why."""


def drawings(sheet: Sheet, spec: FigureSpec, split: bool = True) -> list[Drawing]:
    """One drawing or, with `split`, as many as the panels need. Of `spec`, only the look counts."""
    fitter = _Fitter(sheet, spec)
    try:
        parts = fitter.parts(sheet.panels) if split else [fitter.fitted(sheet.panels, True)]
    except _DoesNotFit as error:
        raise UsageError(fitter.advice(str(error), split)) from None
    typed = filter(None, [spec.title, spec.xlabel, spec.ylabel, *spec.labels.values()])
    with styled(parts[0][1]):
        if letters := text_metrics.lacking("".join(typed)):
            no_effect(sheet.name, f"the font lacks '{letters}'. A style's font.family sets another")
    result = []
    for number, (figure, style, panels) in enumerate(parts, 1):
        part = f"Part {number} of {len(parts)}" if len(parts) > 1 else None
        alone = panels[0].title if len(panels) == 1 else None
        figure.caption = captions.sentences(
            [fitter.title, alone, part, sheet.left_out, sheet.warning, *fitter.footer]
        )
        result.append(
            Drawing(
                sheet.name + (f"_part{number}" if number > 1 else ""),
                fitter.title,
                figure,
                captions.sentences([part, sheet.left_out]) or None,
                figure.caption if style.compact or not style.titled else None,
            )
        )
    return result


def drawing(sheet: Sheet, spec: FigureSpec | None = None) -> Drawing:
    (found,) = drawings(sheet, spec or FigureSpec(), split=False)
    if sheet.left_out and found.caption:  # the figure itself may not say it
        no_effect(sheet.name, sheet.left_out)
    return found


def within(sheet: Sheet, spec: FigureSpec, plots: Sequence[Axes]) -> Figure:
    """Draw into a caller's own axes. They have no footer, so the placement goes under the title."""
    if len(plots) != len(sheet.panels):
        raise UsageError(
            f"these rows need {counted(len(sheet.panels), 'panel')}, and ax has {len(plots)}. "
            "Pass a list of axes, or a filter"
        )
    if spec.legend not in ("auto", "none", *CORNERS):
        raise UsageError(f"with ax, the legend is none or in a corner: {', '.join(CORNERS)}")
    with styled():
        for plot, panel in zip(plots, sheet.panels, strict=True):
            inches = plot.bbox.width / plot.figure.dpi
            if finish := panel.paint(plot, inches / em() + _MARGINS[0]):
                finish()
            title = (sheet.title if len(plots) == 1 else "") if spec.title is None else spec.title
            notes = [captions.placement(sheet.rows)] if sheet.rows is not None else []
            notes += filter(None, [sheet.warning, sheet.left_out])
            note = "\n".join(
                text_metrics.wrapped(each, inches, text_metrics.font(7)) for each in notes
            )
            text = ", ".join(filter(None, [title, panel.title]))
            pad = 13 + 8.5 * note.count("\n")
            plot.set_title(text_metrics.wrapped(text, inches, text_metrics.font()), pad=pad)
            plot.annotate(
                note, (0.5, 1), (0, 3), "axes fraction", "offset points", ha="center", fontsize=7
            )
        if spec.legend != "none" and (found := legends.entries(plots, sheet.legend_order)):
            place: Any = "best" if spec.legend == "auto" else spec.legend
            plots[0].legend(list(found.values()), list(found), loc=place)
    figure = plots[0].get_figure(root=True)
    assert figure
    return figure


_Part = tuple[StyledFigure, Style, Sequence[Panel]]


class _Fitter:
    def __init__(self, sheet: Sheet, spec: FigureSpec) -> None:
        self._sheet, self._spec, self._style = sheet, spec, styles.named(spec.style)
        self._sizes = (spec.size,) if spec.size else self._style.sizes
        self._drawn = 0
        self.title = spec.title or sheet.title
        self.footer = list(sheet.spread)
        if sheet.rows is not None:
            self.footer = captions.footer(sheet.rows, sheet.spread)

    def parts(self, panels: Sequence[Panel], whole: bool = True) -> list[_Part]:
        try:
            fitted = self.fitted(panels, whole)
        except _DoesNotFit:
            halves = halved(panels) or [[half] for half in panels[0].halves()]
            if not halves:
                raise
            return [part for half in halves for part in self.parts(half, whole=False)]
        self._drawn += 1
        if self._drawn > _MOST_PARTS:
            raise _DoesNotFit(f"it would be split into more than {_MOST_PARTS} figures")
        return [fitted]

    def fitted(self, panels: Sequence[Panel], whole: bool) -> _Part:
        fault: str | None = f"there is no room for {counted(len(panels), 'panel')}"
        for style in (self._style, *(self._style.compacted() if self._sizes else ())):
            content = self._content(panels, style, whole)
            with styled(style):
                for grid, spec in product(self._grids(panels), self._legend_places(panels, style)):
                    figure, fault = canvas.draw(content, grid, style, spec)
                    if not fault:
                        return figure, style, panels
        if not self._sizes and self._spec.legend not in CORNERS:
            return figure, style, panels  # with no size to keep to, the largest is the best
        raise _DoesNotFit(fault)

    def _legend_places(self, panels: Sequence[Panel], style: Style) -> list[FigureSpec]:
        """Where a legend above one panel takes too much, the y axis makes room for it inside."""
        if self._spec.legend == "auto" and len(panels) == 1 and not style.titled:
            return [self._spec, replace(self._spec, legend=canvas.ANY_CORNER)]
        return [self._spec]

    def advice(self, fault: str, split: bool) -> str:
        size = self._sizes[-1] if self._sizes else ()
        sides = " x ".join(f"{side:g}" for side in size if side)
        ways = ["a larger size", *self._sheet.less.split(", ")]
        ways += ["the style paper"] * (self._style.titled and bool(size))
        ways += ["the legend at the top"] * (self._spec.legend not in ("auto", "top", "none"))
        return (
            f"figure {self._sheet.name} does not fit{f' into {sides} inches' * bool(size)}: "
            f"{fault}. Try {', '.join(ways[:-1])} or {ways[-1]}"
            + ("" if split else "; the report command splits a figure into several")
        )

    def _content(self, panels: Sequence[Panel], style: Style, whole: bool) -> Content:
        sheet, footer = self._sheet, list[str]()
        if style.compact and sheet.rows is not None:
            footer = [captions.placement(sheet.rows)]
        elif style.titled and not style.compact:
            footer = self.footer
        left_out = [sheet.left_out] if style.titled and sheet.left_out else []
        if whole and len(panels) == 1 and not style.titled:
            panels = [replace(panels[0], title="")]  # it is in the caption
        title = self.title * style.titled if self._spec.title is None else self._spec.title
        warning = [sheet.warning] if sheet.warning else []
        return Content(title, panels, [*warning, *left_out, *footer], sheet.legend_order)

    def _grids(self, panels: Sequence[Panel]) -> Iterator[Grid]:
        """Those worth drawing, best first."""
        if not self._sizes:
            yield from self._free_grids(panels)
        for size in self._sizes:
            found = [
                grid
                for columns in range(min(len(panels), self._sheet.across), 0, -1)
                for grid in self._sized_grids(panels, size, columns)
            ]
            # Several panels take both of a paper's columns, unless a size says otherwise.
            if size is self._sizes[-1] or len(panels) == 1:
                yield from found[:5]

    def _free_grids(self, panels: Sequence[Panel]) -> Iterator[Grid]:
        count, widest = len(panels), min(len(panels), self._sheet.across)
        columns = 2 if count == 4 else widest
        columns = min(columns, columns - (columns > 2), key=lambda across: -count % across > 1)
        width = max(_FREE_WIDTH, columns * self._sheet.width)
        height = _heights(panels, columns, width / columns)[1]
        for growth in _GROWTH:
            yield Grid(columns, growth * width * em(), growth * height * em(), exact=False)

    def _sized_grids(self, panels: Sequence[Panel], size: Size, columns: int) -> Iterator[Grid]:
        width = size.width / em() / columns
        least, best = (ems * em() for ems in _heights(panels, columns, width))
        if width < self._sheet.least_width and len(panels) > 1:
            return
        grown = {min(round(growth * best, 1), _TALLEST) for growth in _GROWTH}
        for height in [size.height] if size.height else sorted(grown):
            rows = math.ceil(len(panels) / columns)
            share = len(panels) / rows / columns * (1 - _MARGINS[0] / width)
            share *= 1 - _MARGINS[1] * rows * em() / height
            if height >= least and (share >= crowding.LEAST_SHARE or len(panels) == 1):
                yield Grid(columns, size.width, height, exact=True)


def _heights(panels: Sequence[Panel], columns: int, width: float) -> tuple[float, float]:
    """The least and the best height of all rows together, in ems."""
    least, best = zip(*(panel.heights(width) for panel in panels), strict=True)
    rows = math.ceil(len(panels) / columns)
    return rows * max(least), rows * max(best)
