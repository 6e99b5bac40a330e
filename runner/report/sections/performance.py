"""The figures of offload's crossovers, of overlap, and of the curves that fall."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.findings.finding import Finding, of_type
from runner.analysis.performance import crossovers, curves, offload, overlap
from runner.analysis.table import members, row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.model import families
from runner.model.figure.spec import FigureSpec
from runner.report.charts import chart
from runner.report.plotting import captions, legends, palette, scheme, ticks
from runner.report.plotting.sheet import Panel, Sheet
from runner.results.saved import from_rows

_MOST_PANELS = 6
_MOST_FALLS = 6
_WINS = "wins from here on"


def sheets(results: PooledResults, findings: Sequence[Finding]) -> Iterator[Sheet]:
    typical = results.typical
    offloaded = typical[typical["operation_family"] == families.OFFLOAD]
    if len(offloaded):
        yield _offload_sheet(offloaded)
    measured = row_kinds.measured(results.rows)
    overlapped = overlap.beside_computation(measured[measured["trace"].isna()])
    if overlapped["size_bytes"].notna().any():
        spec = FigureSpec(y="hidden_share", ylim=(None, 1.05))
        yield chart.sheet(overlapped.dropna(subset="size_bytes"), spec, overlap.FIGURE)
    falling = [curve for fall in of_type(findings, curves.FallingRate) for curve in fall.curves]
    if falling:
        rows = pd.concat(typical.loc[curve.rows] for curve in falling[:_MOST_FALLS])
        spec = FigureSpec(y=row_kinds.rate_column(rows), facets=("operation",))
        yield chart.sheet(rows, spec, curves.FIGURE)


def _offload_sheet(rows: pd.DataFrame) -> Sheet:
    studies = crossovers.studies(rows)
    shown = studies[:_MOST_PANELS]
    firsts = {name: row for study in shown for name, row in study.firsts.items()}
    names = scheme.current().names
    order = sorted(firsts, key=names.place)
    labels = dict(zip(order, names.all_renamed(order), strict=True))
    title = "Offload: time per call on the CPU"
    if any(study.gpus for study in shown):
        title += " and on the GPU"
    spread = captions.quartiles(rows)
    if runs := members.how_many(rows["runs"], "run"):
        spread = [f"median and range of noise of {runs}"]
    if any(_bracket(study, name) for study in shown for name in study.gpus):
        spread.append("a bar at the top brackets each crossover")
    hidden = len(studies) - len(shown)
    return Sheet(
        name=offload.FIGURE,
        title=title,
        panels=[
            Panel(names.renamed(study.name), partial(_paint_offload, study, labels))
            for study in shown
        ],
        rows=pd.concat(study.rows for study in shown),
        spread=spread,
        left_out=f"{hidden} more are not shown" if hidden else None,
        legend_order=list(labels.values()),
        width=38,
        across=2,
    )


def _bracket(study: crossovers.Study, name: str) -> tuple[int, int] | None:
    found = study.crossover(name) if name in study.gpus else None
    return (found.below, found.above) if found and found.below and found.above else None


def _paint_offload(
    study: crossovers.Study, labels: dict[str, str], plot: Axes, width: float
) -> None:
    marked = 0
    looks = palette.of_series(from_rows(list(study.firsts.values())))
    for (name, times), look in zip(study.times.items(), looks, strict=True):
        colour = look["color"]
        sizes = sorted(times)
        median, _, low, high = zip(*(times[n] for n in sizes), strict=True)
        plot.plot(sizes, median, label=legends.labelled(labels[name]), **look)
        plot.fill_between(sizes, low, high, color=colour, alpha=0.2, lw=0)
        if bracket := _bracket(study, name):
            height = 0.97 - 0.055 * marked  # above the curves, which rise to the right
            along = plot.get_xaxis_transform()
            plot.plot(
                bracket, [height] * 2, color=colour, lw=3, solid_capstyle="butt", transform=along
            )
            plot.axvspan(*bracket, color=colour, alpha=0.1, lw=0)
            plot.plot(bracket[1], times[bracket[1]].median, "o", ms=10, mfc="none", color=colour)
            marked += 1
    if marked:
        plot.plot([], [], "o", ms=8, mfc="none", color=palette.GREY, label=_WINS)
    plot.set(xscale="log", yscale="log", xlabel="Problem size n", ylabel="Time per call")
    plot.set_ylim(top=plot.get_ylim()[1] * 1.6**marked)
    ticks.place(plot.xaxis, ticks.logarithmic, ticks.count_text)
    ticks.place(plot.yaxis, ticks.logarithmic, ticks.time_text)
