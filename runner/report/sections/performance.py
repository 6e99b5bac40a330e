"""The figures of offload's crossovers, of overlap, and of the curves that fall."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.findings.finding import Finding, of_type
from runner.analysis.performance import crossovers, curves, offload, overlap
from runner.analysis.table import row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.model import families
from runner.model.figure.spec import FigureSpec
from runner.report.charts import chart
from runner.report.plotting import captions, legends, palette, ticks
from runner.report.plotting.sheet import Panel, Sheet

_MOST_PANELS = 6
_MOST_FALLS = 6
_LOOKS = {"numpy": ("#888888", "h"), "cpu": ("#000000", "X"), crossovers.RESIDENT: ("#E69F00", "*")}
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
    transfers = {name: mode for study in shown for name, mode in study.transfers.items()}
    trips = [name for name in transfers if name not in _LOOKS]
    own_looks = palette.distinct("transfer", [transfers[name] for name in trips])
    looks = _LOOKS | dict(zip(trips, own_looks, strict=True))
    title = "Offload: time per call on the CPU"
    if any(study.gpus for study in shown):
        title += " and on the GPU"
    spread = captions.quartiles(rows)
    if any(_bracket(study, name) for study in shown for name in study.gpus):
        spread.append("a bar at the top brackets each crossover")
    hidden = len(studies) - len(shown)
    return Sheet(
        name=offload.FIGURE,
        title=title,
        panels=[Panel(study.name, partial(_paint_offload, study, looks)) for study in shown],
        rows=pd.concat(study.rows for study in shown),
        spread=spread,
        left_out=f"{hidden} more are not shown" if hidden else None,
        legend_order=list(transfers),
        width=38,
        across=2,
    )


def _bracket(study: crossovers.Study, name: str) -> tuple[int, int] | None:
    found = study.crossover(name) if name in study.gpus else None
    return (found.below, found.above) if found and found.below and found.above else None


def _paint_offload(
    study: crossovers.Study, looks: dict[str, palette.Look], plot: Axes, width: float
) -> None:
    marked = 0
    for name, times in study.times.items():
        colour, marker = looks[name]
        sizes = sorted(times)
        median, _, low, high = zip(*(times[n] for n in sizes), strict=True)
        dash = "--" if name in crossovers.CPU_VARIANTS else "-"
        plot.plot(sizes, median, dash, color=colour, marker=marker, label=legends.labelled(name))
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
