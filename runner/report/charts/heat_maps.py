"""Heat maps of the rates between pairs of GPUs or of nodes."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.diagnosis.result import Matrix
from runner.analysis.diagnosis.tiers import Rates
from runner.analysis.table import grouping, nodes, pairs, pooling, row_kinds
from runner.model.axes import LOCATION, PROVENANCE
from runner.model.errors import brief
from runner.model.measures import MEASURES
from runner.model.units import format_number
from runner.report.plotting import text_metrics, ticks
from runner.report.plotting.sheet import Finish, Panel, Sheet
from runner.report.plotting.style import em

_MOST_PANELS = 6
_MOST_NUMBERS = 600  # cells of a figure; more numbers are too small to read, and slow to draw


def sheet_of_rates(rows: pd.DataFrame, name: str, of_nodes: bool) -> Sheet:
    """Map pairs' pooled rows: a panel for each kind of copy or collective, at its largest size."""
    like = (
        pairs.axes_of_like_node_pairs(rows) if of_nodes else pairs.axes_of_like_device_pairs(rows)
    )
    measure = MEASURES[row_kinds.rate_column(rows)]
    rows = _at_the_largest_common_size(rows, like)
    # A pair that is in several runs has several rows, which pool as repeats do.
    of_a_cell = grouping.codes(rows, [*like, "a", "b"])
    cells = pooling.merged(rows, of_a_cell)
    cells = cells.assign(
        top=_tops_of_the_scales(cells, measure.column),
        is_pooled=(np.bincount(of_a_cell) > 1) | (cells["runs"] > 1),
    )
    kinds = grouping.groups(cells, like)
    parts = [cells.iloc[kinds[at]] for at in _worth_a_panel(cells, kinds, like, measure.column)]
    shown = pd.concat(parts)
    named = [*grouping.distinguishing(shown, like), "requested_bytes"]
    panels = []
    for part in parts:
        rates = part.set_index(["a", "b"])[measure.column]
        names = sorted({*part["a"], *part["b"]}, key=nodes.natural)
        totals = bool(row_kinds.is_total(part).any())
        drawn = _Map(
            names=names,
            grid=rates.unstack().reindex(index=names, columns=names).to_numpy(float),
            of_nodes=of_nodes,
            totals=totals,
            unit="Both directions (GB/s)" if totals else measure.label,
            top=part["top"].max(),
            numbered=_has_numbers(shown, len(parts)),
        )
        title = grouping.labels(part[:1], named)[0]
        if part["is_pooled"].any():
            title += " (each pair's median run)"
        panels.append(drawn.panel(title))
    left_out = None
    if len(parts) < len(kinds):
        left_out = f"Shows {len(parts)} of {len(kinds):,} matrices"
        if grouping.varying(cells, [axis for axis in like if axis in LOCATION]):
            left_out += ", of the nodes with the slowest pairs"
    return _sheet(
        name,
        f"Bandwidth between each pair of {'nodes' if of_nodes else 'ranks'}",
        panels,
        shown,
        left_out,
    )


def _at_the_largest_common_size(rows: pd.DataFrame, like: list[str]) -> pd.DataFrame:
    """Keep each kind's rows of the largest size that the most of its pairs ran."""
    kinds, sizes = grouping.codes(rows, like), rows["requested_bytes"]
    counts = sizes.groupby(grouping.codes(rows, [*like, "requested_bytes"])).transform("size")
    common = sizes.where(counts == counts.groupby(kinds).transform("max"))
    return rows[sizes == common.groupby(kinds).transform("max")]


def _tops_of_the_scales(cells: pd.DataFrame, rate: str) -> "pd.Series[float]":
    """Matrices of one size share a scale, so a node that is slow throughout has a darker panel."""
    cells = cells.assign(is_total=row_kinds.is_total(cells))
    scales = grouping.codes(cells, ["requested_bytes", "is_total"])
    return cells[rate].groupby(scales).transform("max")


def _worth_a_panel(
    cells: pd.DataFrame, kinds: Sequence[grouping.Positions], like: list[str], rate: str
) -> list[int]:
    """Choose the kinds whose slowest pair is farthest below that of the same copy elsewhere."""
    firsts = cells.iloc[[at[0] for at in kinds]]
    on_any_node = grouping.codes(firsts, [a for a in like if a not in (*LOCATION, *PROVENANCE)])
    rates = cells[rate].to_numpy(float)
    slowest = pd.Series([rates[at].min() for at in kinds])
    shares = slowest / slowest.groupby(on_any_node).transform("median")
    return sorted(shares.sort_values(kind="stable").index[:_MOST_PANELS])


def sheet_of_shares(matrix: Matrix, name: str) -> Sheet:
    """Map one of a diagnosis's matrices, against its baseline."""
    totals = bool(row_kinds.is_total(matrix.rows).any())
    drawn = _Map(
        names=matrix.ends,
        grid=matrix.rates / matrix.baseline,
        of_nodes=matrix.of_nodes,
        totals=totals,
        unit="Share of the baseline",
        top=1.1,
        numbered=matrix.rates.size <= _MOST_NUMBERS,
        failed=matrix.failed,
    )
    title = f"Each pair's share of the baseline, {format_number(matrix.baseline)} GB/s"
    if totals:
        title += " in both directions together"
    subtitle = matrix.test.name
    if matrix.failed:
        subtitle += "; × marks a pair that failed in any test"
    return _sheet(name, title, [drawn.panel(subtitle)], matrix.rows, None)


def _count_of_ends(rows: pd.DataFrame) -> int:
    return len({*rows["a"].unique(), *rows["b"].unique()})


def _has_numbers(rows: pd.DataFrame, panels: int) -> bool:
    return panels * _count_of_ends(rows) ** 2 <= _MOST_NUMBERS


def _sheet(
    name: str, title: str, panels: list[Panel], rows: pd.DataFrame, left_out: str | None
) -> Sheet:
    width = min(72, (32 if _has_numbers(rows, len(panels)) else 12) + 1.8 * _count_of_ends(rows))
    return Sheet(
        name, title, panels, rows, left_out=left_out, width=width, least_width=26, across=2
    )


def _shared_start(names: list[str]) -> str:
    """Return what all names start with, such as `node-` of `node-01` and `node-02`."""
    start = os.path.commonprefix(names)  # noqa: RUF071 (these are no paths)
    shared = re.sub(r"[^\W_]*$", "", start)  # up to the last mark between words
    if not shared and max(map(len, names)) > 6:
        shared = start.rstrip("0123456789")
    return "" if shared in names else shared


@dataclass(frozen=True, kw_only=True)
class _Map:
    names: list[str]
    grid: Rates
    of_nodes: bool
    totals: bool  # of both directions: a pair has one cell, above the diagonal
    unit: str
    top: float
    numbered: bool  # where the cells have room
    failed: Collection[tuple[str, ...]] = ()

    def panel(self, title: str) -> Panel:
        return Panel(title, self._paint, lambda width: (14, 0.85 * width))

    def _paint(self, plot: Axes, width: float) -> Finish:
        grid = self.grid
        marks = np.zeros(grid.shape, bool)
        for a, b in self.failed:
            marks[self.names.index(a), self.names.index(b)] = True
        if self.of_nodes or self.totals:
            grid = np.fmin(grid, grid.T)
            marks = marks | marks.T
        if self.totals:
            below = np.tri(len(grid), dtype=bool)
            grid = np.where(below, np.nan, grid)
            marks = marks & ~below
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
        shared = _shared_start(self.names)
        face = text_metrics.font()
        count = len(self.names)
        texts = [brief(name.removeprefix(shared), 200) for name in self.names]
        texts = [text_metrics.shortened(text, 0.2 * width * em(), face) for text in texts]
        widest = max(text_metrics.width(text, face) for text in texts) / em()
        ticks.cells(plot.xaxis, texts, turned=widest + 0.5 > 0.7 * width / count and widest > 1.5)
        ticks.cells(plot.yaxis, texts)
        if self.of_nodes:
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
        """Write each cell's number if all have room. Otherwise only mark the failures."""
        face = text_metrics.small()
        cells = {}
        for (row, column), value in np.ndenumerate(grid if self.numbered else []):
            text = ""
            if not np.isnan(value):
                text = f"{value:.2f}" if self.top < 10 else format_number(value)
            if marks[row, column]:
                text += "×"
            if text:
                cells[row, column] = text
        cells_across = len(grid) - 1 if self.totals else len(grid)
        width, height = np.array(plot.bbox.size) / plot.figure.dpi / cells_across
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
