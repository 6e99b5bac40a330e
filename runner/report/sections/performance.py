"""Figures that mark a finding: offload's crossovers, and the late rank."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.health.stragglers import RankTimes
from runner.analysis.performance import offload
from runner.model.units import format_time
from runner.report.plotting import captions, legends, palette, ticks
from runner.report.plotting.sheet import Panel, Sheet

_MOST_PANELS = 6
_LOOKS = {"numpy": ("#888888", "h"), "cpu": ("#000000", "X"), offload.RESIDENT: ("#E69F00", "*")}
_WINS = "wins from here on"


def offload_sheet(rows: pd.DataFrame) -> Sheet:
    studies = offload.studies(rows)
    shown = studies[:_MOST_PANELS]
    on_gpu = any(study.gpus for study in shown)
    names = list(dict.fromkeys(name for study in shown for name in study.times))
    bracketed = any(_bracket(study, name) for study in shown for name in study.gpus)
    return Sheet(
        "offload",
        f"Offload: time per call on the CPU{' and on the GPU' if on_gpu else ''}",
        [Panel(study.name, partial(_offload, study, names)) for study in shown],
        pd.concat(study.rows for study in shown),
        [*captions.quartiles(rows), *["a bar at the top brackets each crossover"] * bracketed],
        left_out=_left_out(len(studies)),
        legend_order=names,
        width=38,
        across=2,
    )


def _left_out(count: int) -> str | None:
    return f"{count - _MOST_PANELS} more are not shown" if count > _MOST_PANELS else None


def _bracket(study: offload.Study, name: str) -> tuple[int, int] | None:
    found = study.crossover(name) if name in study.gpus else None
    return (found.below, found.above) if found and found.below and found.above else None


def _offload(study: offload.Study, names: list[str], plot: Axes, width: float) -> None:
    trips = [name for name in names if name not in _LOOKS]
    transfers = [(name.split(", ") * 2)[1] for name in trips]
    looks = _LOOKS | dict(zip(trips, palette.distinct("transfer", transfers), strict=True))
    marked = 0
    for name, times in study.times.items():
        (colour, marker), sizes = looks[name], sorted(times)
        median, _, low, high = zip(*(times[n] for n in sizes), strict=True)
        dash = "--" if name in offload.CPU_VARIANTS else "-"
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


def per_rank(points: list[RankTimes]) -> Sheet:
    shown, panels = points[:_MOST_PANELS], []
    for times in shown:
        late = times.late()
        verdict = (
            f"rank {late[0]} is late by {format_time(late[1])}" if late else "no rank stands out"
        )
        panels.append(Panel(f"{times.name}: {verdict}", partial(_per_rank, times)))
    rows = pd.concat(times.row for times in shown)
    return Sheet(
        "ranks",
        "Each rank's time, from the common start",
        panels,
        rows,
        captions.quartiles(rows),
        left_out=_left_out(len(points)),
        width=40,
        across=2,
    )


def _per_rank(times: RankTimes, plot: Axes, width: float) -> None:
    ranks = np.arange(len(times.total))
    before = np.median(times.total - times.in_call, axis=1)
    low, middle, high = np.percentile(times.in_call, [25, 50, 75], axis=1)
    waiting = "not yet in the call"
    plot.bar(ranks, before, 0.7, color="#CC6677", hatch="//", ec="white", lw=0, label=waiting)
    spread = [middle - low, high - middle]
    plot.bar(
        ranks,
        middle,
        0.7,
        before,
        color="#332288",
        yerr=spread,
        ecolor="#999999",
        label="in the call",
    )
    plot.set(xlabel="Rank", ylabel="Time per call")
    ticks.place(plot.xaxis, ticks.whole, ticks.count_text)
    ticks.place(plot.yaxis, ticks.linear, ticks.time_text)
    plot.grid(False, axis="x")
