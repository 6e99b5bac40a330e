"""Fit a sheet to a size: choose its grid of panels, split what does not fit, or refuse."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from runner.model.errors import UsageError
from runner.model.figure.spec import CORNERS, FigureSpec
from runner.model.units import counted
from runner.report.plotting import canvas, captions, legends, panel_grids, scheme, text_metrics
from runner.report.plotting import style as styles
from runner.report.plotting.canvas import Content
from runner.report.plotting.labels import no_effect
from runner.report.plotting.sheet import Panel, Sheet, halved
from runner.report.plotting.style import Drawing, Style, StyledFigure, em, styled

_MOST_PARTS = 48


class _DoesNotFit(Exception):
    """The message says why."""


class _Part(NamedTuple):
    """A figure that holds all of a sheet's panels, or some of them."""

    figure: StyledFigure
    style: Style  # may be a more compact one than was asked for
    panels: Sequence[Panel]


def drawings(sheet: Sheet, spec: FigureSpec, split: bool = True) -> list[Drawing]:
    """Return one drawing or, with `split`, as many as the panels need.

    The sheet already has the data, so `spec` gives only the look: size, style, title and legend.
    """
    fitter = _Fitter(sheet, spec)
    try:
        parts = fitter.parts(sheet.panels) if split else [fitter.fit(sheet.panels, is_whole=True)]
    except _DoesNotFit as error:
        raise UsageError(fitter.advice(str(error), split)) from None
    _warn_of_missing_letters(sheet, spec, parts[0].style)
    result = []
    for number, (figure, style, panels) in enumerate(parts, 1):
        which_part = f"Part {number} of {len(parts)}" if len(parts) > 1 else None
        panel_title = panels[0].title if len(panels) == 1 else None
        figure.caption = captions.sentences(
            [fitter.title, panel_title, which_part, sheet.left_out, sheet.warning, *fitter.footer]
        )
        result.append(
            Drawing(
                name=sheet.name if number == 1 else f"{sheet.name}_part{number}",
                title=fitter.title,
                figure=figure,
                left_out=captions.sentences([which_part, sheet.left_out]) or None,
                caption=None if style.has_full_footer else figure.caption,
            )
        )
    return result


def drawing(sheet: Sheet, spec: FigureSpec | None = None) -> Drawing:
    """Return the whole sheet as one drawing, or raise `UsageError` if it does not fit."""
    (found,) = drawings(sheet, spec or FigureSpec(), split=False)
    if sheet.left_out and found.caption:  # the figure itself may not say what is left out
        no_effect(sheet.name, sheet.left_out)
    return found


def _warn_of_missing_letters(sheet: Sheet, spec: FigureSpec, style: Style) -> None:
    shown = " ".join([sheet.title, *sheet.legend_order, *(panel.title for panel in sheet.panels)])
    of_the_run = [label for label in scheme.current().names.labels.values() if label in shown]
    labels = [*spec.labels.values(), *of_the_run]
    users_texts = filter(None, [spec.title, spec.xlabel, spec.ylabel, *labels])
    with styled(style):
        if letters := text_metrics.missing_letters("".join(users_texts)):
            no_effect(sheet.name, f"the font lacks '{letters}'. A style's font.family sets another")


def within(sheet: Sheet, spec: FigureSpec, plots: Sequence[Axes]) -> Figure:
    """Draw the sheet into the caller's axes, and return their figure."""
    if len(plots) != len(sheet.panels):
        raise UsageError(
            f"these rows need {counted(len(sheet.panels), 'panel')}, and ax has {len(plots)}. "
            "Pass a list of axes, or a filter"
        )
    if spec.legend not in ("auto", "none", *CORNERS):
        raise UsageError(f"with ax, the legend is none or in a corner: {', '.join(CORNERS)}")
    title = spec.title
    if title is None and len(plots) == 1:
        title = sheet.title
    # The caller's figure has no footer, so these notes go under each panel's title.
    notes = [captions.placement(sheet.rows)] if sheet.rows is not None else []
    notes += filter(None, [sheet.warning, sheet.left_out, *sheet.settings])
    with styled():
        for plot, panel in zip(plots, sheet.panels, strict=True):
            inches = plot.bbox.width / plot.figure.dpi
            if finish := panel.paint(plot, inches / em() + panel_grids.MARGIN_ACROSS):
                finish()
            _set_title_and_notes(plot, ", ".join(filter(None, [title, panel.title])), notes, inches)
        if spec.legend != "none" and (entries := legends.entries(plots, sheet.legend_order)):
            place: Any = "best" if spec.legend == "auto" else spec.legend
            plots[0].legend(list(entries.values()), list(entries), loc=place)
    figure = plots[0].get_figure(root=True)
    assert figure
    return figure


def _set_title_and_notes(plot: Axes, title: str, notes: Sequence[str], inches: float) -> None:
    small = text_metrics.font(7)
    text = "\n".join(text_metrics.wrapped(note, inches, small) for note in notes)
    points_for_notes = 13 + 8.5 * text.count("\n")
    plot.set_title(text_metrics.wrapped(title, inches, text_metrics.font()), pad=points_for_notes)
    plot.annotate(
        text,
        xy=(0.5, 1),
        xycoords="axes fraction",
        xytext=(0, 3),
        textcoords="offset points",
        ha="center",
        fontsize=7,
    )


class _Fitter:
    """Draws a sheet in one style and grid after another, until nothing is crowded."""

    def __init__(self, sheet: Sheet, spec: FigureSpec) -> None:
        self._sheet = sheet
        self._spec = spec
        self._style = styles.named(spec.style)
        self._sizes = (spec.size,) if spec.size else self._style.sizes
        self._parts_drawn = 0
        self.title = spec.title or sheet.title
        self.footer = list(sheet.spread)
        if sheet.rows is not None:
            self.footer = [*captions.footer(sheet.rows, sheet.spread), *sheet.settings]

    def parts(self, panels: Sequence[Panel], is_whole: bool = True) -> list[_Part]:
        """Return one figure if the panels fit into it, and otherwise the figures of each half."""
        try:
            part = self.fit(panels, is_whole)
        except _DoesNotFit:
            halves = halved(panels) if len(panels) > 1 else [[half] for half in panels[0].halves()]
            if not halves:
                raise
            return [part for half in halves for part in self.parts(half, is_whole=False)]
        self._parts_drawn += 1
        if self._parts_drawn > _MOST_PARTS:
            raise _DoesNotFit(f"it would be split into more than {_MOST_PARTS} figures")
        return [part]

    def fit(self, panels: Sequence[Panel], is_whole: bool) -> _Part:
        """Return the first attempt that has no fault. `is_whole` means that nothing was split."""
        fault: str | None = f"there is no room for {counted(len(panels), 'panel')}"
        styles_to_try = [self._style]
        if self._sizes:
            styles_to_try += self._style.compacted()
        for style in styles_to_try:
            content = self._content(panels, style, is_whole)
            with styled(style):
                grids = panel_grids.candidates(self._sheet, panels, self._sizes)
                for grid, spec in product(grids, self._legend_places(panels, style)):
                    figure, fault = canvas.draw(content, grid, style, spec)
                    if not fault:
                        return _Part(figure, style, panels)
        if not self._sizes and self._spec.legend not in CORNERS:
            # With no size to keep to, the last and largest attempt is the best there is.
            return _Part(figure, style, panels)
        raise _DoesNotFit(fault)

    def _legend_places(self, panels: Sequence[Panel], style: Style) -> list[FigureSpec]:
        """Return the spec with each place to try for the legend.

        A legend above a single panel may leave the axes too little room. The second attempt then
        stretches the y axis, to make room in a corner.
        """
        if self._spec.legend == "auto" and len(panels) == 1 and not style.titled:
            return [self._spec, replace(self._spec, legend=canvas.ANY_CORNER)]
        return [self._spec]

    def advice(self, fault: str, split: bool) -> str:
        """Return the message for a sheet that does not fit, with what the user can try."""
        message = f"figure {self._sheet.name} does not fit"
        remedies = ["a larger size", *self._sheet.less.split(", ")]
        if self._sizes:
            sides = " x ".join(f"{side:g}" for side in self._sizes[-1] if side)
            message += f" into {sides} inches"
            if self._style.titled:
                remedies.append("the style paper")
        if self._spec.legend not in ("auto", "top", "none"):
            remedies.append("the legend at the top")
        message += f": {fault}. Try {', '.join(remedies[:-1])} or {remedies[-1]}"
        if not split:
            message += "; the report command splits a figure into several"
        return message

    def _content(self, panels: Sequence[Panel], style: Style, is_whole: bool) -> Content:
        """Return what stands on the figure in this style. The rest goes into the caption."""
        sheet = self._sheet
        title = self._spec.title
        if title is None:
            title = self.title if style.titled else ""
        if is_whole and len(panels) == 1 and not style.titled:
            panels = [replace(panels[0], title="")]

        footer = []
        if sheet.warning:
            footer.append(sheet.warning)
        if style.titled and sheet.left_out:
            footer.append(sheet.left_out)
        if style.has_full_footer:
            footer += self.footer
        elif style.compact and sheet.rows is not None:
            footer.append(captions.placement(sheet.rows))
        return Content(title=title, panels=panels, footer=footer, legend_order=sheet.legend_order)
