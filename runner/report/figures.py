"""All the figures of a report, and their files."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.analysis import axes
from runner.analysis.ranks import RankTimes
from runner.model.errors import UsageError
from runner.report import automatic, charts
from runner.report.figure_spec import FigureSpec
from runner.report.style import Drawing
from runner.results.folder import replace
from runner.results.saved import Saved

_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


@dataclass(frozen=True)
class Options:
    """What the `report` command was asked for."""

    extra: FigureSpec | None = None


def of_report(
    saved: Saved, per_rank: list[RankTimes], options: Options | None, problems: list[str]
) -> Iterator[Drawing]:
    """The declared figures, then the automatic ones. `problems` gets why any was not drawn."""
    rows = axes.measured(saved.table)
    for number, declared in enumerate(saved.figures, 1):
        try:
            yield charts.draw(rows, FigureSpec.parse(declared), f"figure_{number}")
        except UsageError as error:
            problems.append(str(error))
    if options and options.extra:
        yield charts.draw(rows, options.extra, "custom")
    yield from automatic.drawings(saved.table, per_rank)


def save(drawing: Drawing, folder: Path, name: str) -> bytes:
    """Returns the SVG."""
    contents = {}
    for suffix, metadata in _METADATA.items():
        buffer = io.BytesIO()
        drawing.figure.savefig(buffer, format=suffix, dpi=150, metadata=metadata)
        drawing.figure.set_layout_engine(None)  # laid out once is enough
        contents[suffix] = buffer.getvalue()
        replace(folder / f"{name}.{suffix}", contents[suffix])
    return contents["svg"]
