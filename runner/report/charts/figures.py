"""The figures that a user declares or asks for, and any figure's files."""

import glob
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import Any, Self

import pandas as pd

from runner.analysis.table import selection
from runner.model.errors import UsageError
from runner.model.figure.names import Names
from runner.model.figure.spec import TABLE, FigureSpec, is_a_table
from runner.model.figure.values import Size
from runner.report.charts import chart, left_out, winner_map
from runner.report.charts.user_columns import with_own_columns
from runner.report.plotting import layout, scheme
from runner.report.plotting.sheet import Sheet
from runner.report.plotting.style import Drawing
from runner.results import folder as files
from runner.results.saved import Saved

_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


@dataclass(frozen=True, kw_only=True)
class FigureOptions:
    """What the `report` command was asked for. `style` and `size` are for every figure."""

    extra: FigureSpec | None = None
    style: tuple[str, ...] = ()
    size: Size | None = None

    @property
    def names(self) -> Names:
        """The labels and the order of the command's own figure hold for the whole report."""
        return self.extra.names if self.extra else Names()

    @classmethod
    def of_spec(cls, spec: FigureSpec, says_what_to_show: bool) -> Self:
        """A style and a size alone are for every figure. Any other key asks for one more.

        A size in bytes, such as `1MiB`, has become a filter, and so asks for one more too.
        """
        if says_what_to_show or spec.filter:
            return cls(extra=spec, style=spec.style)
        return cls(style=spec.style, size=spec.size)


class Drawer:
    """Draws a report's figures. `problems` gets why one was not drawn, or was split."""

    def __init__(self, options: FigureOptions) -> None:
        self._options = options
        self.problems: list[str] = []
        self.asked_names: list[str] = []  # of the command line's figure, or of its parts
        is_a_figure = options.extra and options.extra.kind != TABLE
        self._asked_figure = options.extra if is_a_figure else None

    def has_own_figures(self, saved: Saved) -> bool:
        """Whether the user asked for a figure, now or in a saved config."""
        return self._asked_figure is not None or not all(map(is_a_table, saved.figures))

    def asked_for(self, rows: pd.DataFrame) -> list[Drawing]:
        """Draw the command line's own figure. If that cannot be done, the command fails."""
        extra = self._asked_figure
        if extra is None:
            return []
        parts = layout.drawings(self._own_sheet(rows, extra, "custom"), extra)
        self.asked_names = [part.name for part in parts]
        return self._noting_a_split(parts)

    def declared(self, rows: pd.DataFrame, figures: list[Any]) -> Iterator[Drawing]:
        """Draw the figures of the saved configs."""
        for number, keys in enumerate(filterfalse(is_a_table, figures), 1):
            try:
                spec = FigureSpec.parse(keys)
                found = self._own_sheet(rows, spec, f"figure_{number}")
            except UsageError as error:
                self.problems.append(str(error))
            else:
                yield from self.drawings(found, spec)

    def _own_sheet(self, rows: pd.DataFrame, spec: FigureSpec, name: str) -> Sheet:
        """A figure for a paper has no footer, so the user is told what it leaves out."""
        found = sheet(rows, spec, name)
        if found.left_out:
            self.problems.append(f"figure {found.name}: {found.left_out}")
        return found

    def drawings(self, sheet: Sheet, spec: FigureSpec | None = None) -> list[Drawing]:
        spec = spec or FigureSpec()
        options = self._options
        spec = replace(spec, style=options.style or spec.style, size=options.size or spec.size)
        try:
            return self._noting_a_split(layout.drawings(sheet, spec))
        except UsageError as error:
            self.problems.append(str(error))
            return []

    def _noting_a_split(self, parts: list[Drawing]) -> list[Drawing]:
        if len(parts) > 1:
            self.problems.append(
                f"figure {parts[0].name} is split into {len(parts)}, up to {parts[-1].name}. "
                "A larger size or a filter keeps it whole"
            )
        return parts


def sheet(rows: pd.DataFrame, spec: FigureSpec, name: str) -> Sheet:
    """Return the figure that `spec` declares, of these measured or predicted rows."""
    if rows.empty:
        raise UsageError(
            f"figure {spec.name or name}: nothing was measured, so there is nothing to draw"
        )
    if spec.kind == TABLE:
        raise UsageError("a table is no figure. `report` writes one, under tables/")
    sheet_of = winner_map.sheet if spec.kind == "winners" else chart.sheet
    return sheet_of(rows, spec, name).noting(notes_of_unmeasured(spec, name))


def notes_of_unmeasured(spec: FigureSpec, name: str) -> list[str]:
    """Name the series that pass the figure's filter, but of which no point was measured."""
    every = scheme.current().rows
    if every is None or (every["status"] == "ok").all():
        return []
    every = with_own_columns(every, spec, name)
    every = every[selection.matching(every, spec.filter)]
    is_ok = every["status"] == "ok"
    return left_out.of_unmeasured(every[is_ok], every[~is_ok])


def rendered(drawing: Drawing) -> dict[str, bytes]:
    """Return the figure in every format, by the suffix of its file."""
    contents = {}
    for suffix, metadata in _METADATA.items():
        buffer = io.BytesIO()
        drawing.figure.savefig(buffer, format=suffix, metadata=metadata)
        contents[suffix] = buffer.getvalue()
    return contents


def save(drawing: Drawing, contents: dict[str, bytes], folder: Path, name: str) -> None:
    """Write the drawing's `rendered` contents, and its caption."""
    # What an earlier report wrote beside this figure would be taken for this one's.
    for ending in (".caption.*", "_part[0-9]*.*"):
        for stale in folder.glob(glob.escape(name) + ending):
            stale.unlink()
    for suffix, content in contents.items():
        files.replace(folder / f"{name}.{suffix}", content)
    if drawing.caption:
        files.replace(folder / f"{name}.caption.txt", f"{drawing.caption}\n".encode())
