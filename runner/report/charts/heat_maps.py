"""Pair matrices."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.diagnosis.result import Matrix
from runner.analysis.diagnosis.tiers import Rates
from runner.analysis.table import grouping, pairs
from runner.model.errors import brief
from runner.model.units import format_number
from runner.report.plotting import layout, text_metrics, ticks
from runner.report.plotting.sheet import Finish, Panel, Sheet
from runner.report.plotting.style import Drawing, em

_MOST_PANELS = 6
_ALIKE = 0.05  # a difference in rate that hardly changes a cell's colour
_MOST_NUMBERS = 600  # cells of a figure; more numbers are too small to read, and slow to draw


def rates(rows: pd.DataFrame, hosts: bool, name: str) -> Sheet:
    """Measured pair rows: a panel for each kind of copy or collective, at its largest size."""
    like = [axis for axis in pairs.alike(rows, hosts) if axis != "repeat"]
    column, everywhere, parts = grouping.rate_column(rows), grouping.groups(rows, like), []
    for positions in everywhere[:_MOST_PANELS]:
        part = rows.iloc[positions]
        counts = part["requested_bytes"].value_counts()
        parts.append(part[part["requested_bytes"] == counts[counts == counts.max()].index.max()])
    shown, panels = pd.concat(parts), []
    named = [*grouping.distinguishing(shown, like), "requested_bytes"]
    numbered = _has_numbers(shown, len(parts))
    for part in parts:
        best = part.groupby(["a", "b"])[column].max()
        names = sorted({*part["a"], *part["b"]}, key=pairs.natural)
        grid = best.unstack().reindex(index=names, columns=names).to_numpy(float)
        unit = "Bus bandwidth (GB/s)" if column == "busbw_gb_s" else "Bandwidth (GB/s)"
        unit = "Both directions (GB/s)" if _are_totals(part) else unit
        title = grouping.labels(part[:1], named)[0] + " (each pair's best run)" * (
            len(best) < len(part)
        )
        drawn = _Map(names, grid, hosts, _are_totals(part), unit, best.max(), numbered)
        panels.append(drawn.panel(title))
    hidden = len(everywhere) - len(parts)
    return _sheet(
        name,
        f"Bandwidth between each pair of {'nodes' if hosts else 'ranks'}",
        panels,
        shown,
        f"{hidden} more matrices are not shown" if hidden else None,
    )


def without_twins(matrices: Sequence[Matrix]) -> list[Matrix]:
    """A repeat's map is left out if it looks like an earlier one.

    A log's bidirectional matrix has each pair twice, and so is two repeats.
    """
    kept: list[Matrix] = []
    by_kind: dict[str, list[Matrix]] = {}
    for matrix in matrices:
        earlier = by_kind.setdefault(re.sub(r"\brepeat \d+", "", matrix.name), [])
        if not any(_look_alike(matrix, other) for other in earlier):
            earlier.append(matrix)
            kept.append(matrix)
    return kept


def _look_alike(one: Matrix, other: Matrix) -> bool:
    if any(getattr(one, key) != getattr(other, key) for key in ("ends", "failed", "has_finding")):
        return False
    return np.allclose(one.rates, other.rates, rtol=_ALIKE, equal_nan=True)


def shares(matrix: Matrix, name: str) -> Drawing:
    return layout.drawing(sheet_of_shares(matrix, name))


def sheet_of_shares(matrix: Matrix, name: str) -> Sheet:
    totals, grid = _are_totals(matrix.rows), matrix.rates / matrix.baseline
    unit, numbered = "Share of the baseline", grid.size <= _MOST_NUMBERS
    drawn = _Map(matrix.ends, grid, matrix.hosts, totals, unit, 1.1, numbered, matrix.failed)
    title = f"Each pair's share of the baseline, {format_number(matrix.baseline)} GB/s"
    title += " in both directions together" * totals
    panel = drawn.panel(matrix.name + "; × marks a pair with a failed run" * bool(matrix.failed))
    return _sheet(name, title, [panel], matrix.rows, None)


def _are_totals(rows: pd.DataFrame) -> bool:
    return bool(rows["src"].str.contains("+", regex=False).any())


def _ends(rows: pd.DataFrame) -> int:
    return len({*rows["a"].unique(), *rows["b"].unique()})


def _has_numbers(rows: pd.DataFrame, panels: int) -> bool:
    return panels * _ends(rows) ** 2 <= _MOST_NUMBERS


def _sheet(
    name: str, title: str, panels: list[Panel], rows: pd.DataFrame, left_out: str | None
) -> Sheet:
    width = min(72, (32 if _has_numbers(rows, len(panels)) else 12) + 1.8 * _ends(rows))
    return Sheet(
        name, title, panels, rows, left_out=left_out, width=width, least_width=26, across=2
    )


@dataclass(frozen=True)
class _Map:
    names: list[str]
    grid: Rates
    hosts: bool
    totals: bool  # of both directions: a pair has one cell, above the diagonal
    unit: str
    top: float
    numbered: bool  # where the cells have room
    failed: Collection[tuple[str, ...]] = ()

    def panel(self, title: str) -> Panel:
        return Panel(title, self._paint, lambda width: (14, 0.85 * width))

    def _paint(self, plot: Axes, width: float) -> Finish:
        grid, marks = self.grid, np.zeros(self.grid.shape, bool)
        for a, b in self.failed:
            marks[self.names.index(a), self.names.index(b)] = True
        if self.hosts or self.totals:
            grid, marks = np.fmin(grid, grid.T), marks | marks.T
        if self.totals:
            below = np.tri(len(grid), dtype=bool)
            grid, marks = np.where(below, np.nan, grid), marks & ~below
        image = plot.imshow(
            grid, "cividis", vmin=0, vmax=self.top, aspect="auto", interpolation="none"
        )
        bar = plot.figure.colorbar(
            image, ax=plot, label=self.unit, fraction=0.04, pad=0.02, aspect=35
        )
        bar.outline.set_visible(False)
        ticks.place(bar.ax.yaxis, ticks.linear, ticks.count_text)
        self._label(plot, width)
        return lambda: self._annotate(plot, grid, marks)

    def _label(self, plot: Axes, width: float) -> None:
        """What all names start with is said once, in the axes' labels."""
        start = os.path.commonprefix(self.names)  # noqa: RUF071 (these are no paths)
        shared = re.sub(r"[^\W_]*$", "", start)
        if not shared and max(map(len, self.names)) > 6:
            shared = start.rstrip("0123456789")
        shared = shared if all(name != shared for name in self.names) else ""
        face, count = text_metrics.font(), len(self.names)
        texts = [brief(name.removeprefix(shared), 200) for name in self.names]
        texts = [text_metrics.shortened(text, 0.2 * width * em(), face) for text in texts]
        widest = max(text_metrics.width(text, face) for text in texts) / em()
        ticks.cells(plot.xaxis, texts, turned=widest + 0.5 > 0.7 * width / count and widest > 1.5)
        ticks.cells(plot.yaxis, texts)
        if self.hosts:
            labels = [f"Node {brief(shared, 30)}…" if shared else "Node"] * 2
        else:
            noun = brief(shared, 30).strip() or "rank"
            plain = noun[0].upper() + noun[1:]
            labels = [plain] * 2 if self.totals else [f"Destination {noun}", f"Source {noun}"]
        plot.set(xlabel=labels[0], ylabel=labels[1])
        if self.totals:
            plot.set(xlim=(0.5, count - 0.5), ylim=(count - 1.5, -0.5))
        plot.grid(False)

    def _annotate(self, plot: Axes, grid: Rates, marks: Rates) -> None:
        face, cells = text_metrics.small(), {}
        for (row, column), value in np.ndenumerate(grid if self.numbered else []):
            number = f"{value:.2f}" if self.top < 10 else format_number(value)
            if text := number * (not np.isnan(value)) + "×" * int(marks[row, column]):
                cells[row, column] = text
        width, height = np.array(plot.bbox.size) / plot.figure.dpi / (len(grid) - self.totals)
        widest = max((text_metrics.width(text, face) for text in cells.values()), default=np.inf)
        if widest > 0.9 * width or text_metrics.height(face) > height:
            side = min(width, height, em()) * 72
            if marks.any():
                y, x = np.nonzero(marks)
                plot.scatter(x, y, (0.7 * side) ** 2, "#D55E00", marker="x", lw=1)
            return
        for (row, column), text in cells.items():
            colour = "white" if grid[row, column] < 0.55 * self.top else "black"
            plot.text(
                column, row, text, ha="center", va="center", color=colour, fontproperties=face
            )
