"""Styles: a report's, a paper's, slides', and users' matplotlib styles laid over them."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
from cycler import cycler
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from runner.model.errors import InputWarning, UsageError, brief
from runner.model.text import open_text
from runner.report.figure_values import COLUMN, DOUBLE, Size
from runner.report.palette import GREY

Settings = dict[Any, Any]

_MOST_STYLE_BYTES = 1 << 20
_GUARANTEED: Settings = {  # no style overrides these
    "text.parse_math": False,  # a $ in a user's text is a dollar sign
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "ps.fonttype": 42,
    "pdf.use14corefonts": False,  # those are not embedded
    "savefig.bbox": None,  # "tight" would change the size
    "figure.autolayout": False,  # either would move the axes under the legend on saving
    "figure.constrained_layout.use": False,
}
_COMMON: Settings = _GUARANTEED | {
    "axes.prop_cycle": cycler(color=[GREY]),  # any other cycle is a user's
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "figure.titleweight": "bold",
    "grid.color": "#88888838",
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "legend.borderpad": 0.2,
    "legend.borderaxespad": 0.3,
    "text.hinting": "no_hinting",  # text is then as wide in the PNG as in the PDF
    "svg.hashsalt": "busbench",
}
_SMALL: Settings = {
    "font.size": 8,
    "figure.titlesize": "medium",
    "axes.labelpad": 3,
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "grid.linewidth": 0.5,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.7,
    "lines.linewidth": 1,
    **{f"{axis}tick.major.{key}": 2.5 for axis in "xy" for key in ("size", "pad")},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}


@dataclass(frozen=True)
class Style:
    settings: Settings = field(repr=False)
    titled: bool = False  # has a title and a footer; otherwise they go into the caption
    sizes: tuple[Size, ...] = ()  # for a figure without one, in order; none lets it grow
    compact: bool = False  # the footer has only the placement, and the caption the rest

    def compacted(self) -> list["Style"]:
        """For a titled figure that is too small: smaller type, and then no title either."""
        smaller = replace(self, settings=self.settings | _SMALL | {"font.size": 7}, compact=True)
        return [smaller, replace(smaller, titled=False)] if self.titled else []


_REPORT = {"font.size": 9, "lines.markersize": 4.5, "lines.linewidth": 1.4, "savefig.dpi": 150}
_PAPER = {"font.family": ["STIXGeneral", "DejaVu Sans"], "savefig.dpi": 300}
_SLIDES = {
    "font.size": 15,
    "lines.markersize": 8,
    "lines.linewidth": 2.5,
    "xtick.major.pad": 6,
    "savefig.dpi": 192,
}
_STYLES = {
    "report": Style(_COMMON | _REPORT, titled=True),
    "paper": Style(_COMMON | _SMALL | _PAPER, sizes=(Size(COLUMN), Size(DOUBLE))),
    "slides": Style(_COMMON | _SLIDES, sizes=(Size(10, 5.625),)),
}
REPORT = _STYLES["report"]


def named(names: Sequence[str]) -> Style:
    """One of ours, with any of matplotlib's over it. Those alone lie over `paper`."""
    own = next((name for name in names if name in _STYLES), "paper" if names else "report")
    style = _STYLES[own]
    for name in (name for name in names if name not in _STYLES):
        settings = _settings(name)
        sizes = (Size(*settings["figure.figsize"]),) if "figure.figsize" in settings else None
        settings = style.settings | settings | _GUARANTEED
        style = replace(style, settings=settings, sizes=sizes or style.sizes)
    return style


def check(names: Sequence[str]) -> None:
    """Refuse a bad file, and say which of a style's settings are not used."""
    for name in (name for name in names if name not in _STYLES):
        settings = _settings(name)
        if fixed := [
            key for key in _GUARANTEED if settings.get(key) not in (None, _GUARANTEED[key])
        ]:
            message = (
                f"style {brief(name)}: {', '.join(fixed)} is not used, so that size and layout "
                "stay exact, fonts embedded and text as it was typed"
            )
            warnings.warn(message, InputWarning, stacklevel=1)


def _settings(name: str) -> Settings:
    library = matplotlib.style.library
    return dict(library[name]) if name in library else _read(Path(name).expanduser())


def _read(path: Path) -> Settings:
    """Unlike matplotlib's own reader, this fetches no URL and passes over no bad line."""
    settings: Settings = matplotlib.RcParams()
    with open_text(path) as file:
        content = file.read(_MOST_STYLE_BYTES + 1)
    if len(content) > _MOST_STYLE_BYTES:
        raise UsageError(f"{path} is larger than the limit of 1 MiB for a style")
    for number, line in enumerate(content.splitlines(), 1):
        if line := re.sub(r'("[^"]*")|#.*', r"\1", line).strip():
            key, _, value = (part.strip() for part in line.partition(":"))
            if key not in matplotlib.rcParams:
                raise UsageError(f"{path}, line {number}: matplotlib has no setting '{brief(key)}'")
            try:
                settings[key] = value.removeprefix('"').removesuffix('"')
            except ValueError as error:
                raise UsageError(f"{path}, line {number}: {brief(error, 200)}") from None
    return dict(settings)


@contextmanager
def styled(style: Style = REPORT) -> Iterator[None]:
    with matplotlib.style.context(style.settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.*constrained_layout not applied")
        yield


def em() -> float:
    """The size of the current style's type, in inches."""
    return float(matplotlib.rcParams["font.size"]) / 72


class StyledFigure(Figure):
    """Keeps its style until it is saved, since matplotlib reads some settings only then."""

    caption = ""

    def __init__(self, style: Style, width: float, height: float) -> None:
        super().__init__((width, height), layout="constrained")
        FigureCanvasAgg(self)
        self._style = style

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled(self._style):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=120)
        return buffer.getvalue()


@dataclass(frozen=True)
class Drawing:
    name: str
    title: str
    figure: Figure
    left_out: str | None = None
    caption: str | None = None  # where the figure itself does not have all of its footer
