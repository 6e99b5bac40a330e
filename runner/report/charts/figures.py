"""All the figures of a report, and their files."""

import glob
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from runner.analysis.health.stragglers import RankTimes
from runner.model.columns import PREDICTED
from runner.model.errors import UsageError
from runner.model.figure.spec import FigureSpec
from runner.model.figure.values import Size
from runner.report.charts import automatic, bands, chart, winner_map
from runner.report.plotting import layout
from runner.report.plotting.sheet import Sheet
from runner.report.plotting.style import Drawing
from runner.results import folder as files
from runner.results.saved import Saved

WITHOUT_PREDICTIONS = "predicted rows are left out of this figure; a report draws them apart"
_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


@dataclass(frozen=True)
class Options:
    """What the `report` command was asked for. `style` and `size` are for every figure."""

    extra: FigureSpec | None = None
    style: tuple[str, ...] = ()
    size: Size | None = None

    def drawings(
        self, sheet: Sheet, problems: list[str], spec: FigureSpec | None = None
    ) -> list[Drawing]:
        """`problems` gets why there are none, or several."""
        spec = spec or FigureSpec()
        spec = replace(spec, style=self.style or spec.style, size=self.size or spec.size)
        try:
            return _noting_parts(layout.drawings(sheet, spec), problems)
        except UsageError as error:
            problems.append(str(error))
            return []


def sheet(rows: pd.DataFrame, spec: FigureSpec, name: str) -> Sheet:
    return (winner_map.sheet if spec.kind == "winners" else chart.sheet)(rows, spec, name)


def of_report(
    saved: Saved, per_rank: list[RankTimes], options: Options | None, problems: list[str]
) -> Iterator[Drawing]:
    """The figure asked for, the declared ones, then the automatic ones.

    `problems` gets why any but the first was not drawn.
    """
    rows, options = bands.measured(saved), options or Options()
    if (options.extra or saved.figures) and PREDICTED in set(saved.table["source"]):
        problems.append(WITHOUT_PREDICTIONS)
    if extra := options.extra:
        yield from _noting_parts(layout.drawings(sheet(rows, extra, "custom"), extra), problems)
    for number, declared in enumerate(saved.figures, 1):
        try:
            spec = FigureSpec.parse(declared)
            yield from options.drawings(sheet(rows, spec, f"figure_{number}"), problems, spec)
        except UsageError as error:
            problems.append(str(error))
    for each in automatic.sheets(rows[rows["trace"].isna()], per_rank):
        yield from options.drawings(each, problems)


def _noting_parts(parts: list[Drawing], problems: list[str]) -> list[Drawing]:
    if len(parts) > 1:
        problems.append(
            f"figure {parts[0].name} is split into {len(parts)}, up to {parts[-1].name}. "
            "A larger size or a filter keeps it whole"
        )
    return parts


def save(drawing: Drawing, folder: Path, name: str) -> bytes:
    """Returns the SVG."""
    # What an earlier report wrote beside this figure would be taken for this one's.
    for ending in (".caption.*", "_part[0-9]*.*"):
        for stale in folder.glob(glob.escape(name) + ending):
            stale.unlink()
    contents = {}
    for suffix, metadata in _METADATA.items():
        buffer = io.BytesIO()
        drawing.figure.savefig(buffer, format=suffix, metadata=metadata)
        contents[suffix] = buffer.getvalue()
        files.replace(folder / f"{name}.{suffix}", contents[suffix])
    if drawing.caption:
        files.replace(folder / f"{name}.caption.txt", f"{drawing.caption}\n".encode())
    return contents["svg"]
