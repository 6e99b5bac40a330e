"""Lines or bars of any measure against any axis. Rows that differ in an axis are never joined."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from runner.analysis import axes
from runner.errors import UsageError
from runner.report import style
from runner.report.declared import Declared
from runner.report.style import Drawing
from runner.results.columns import AXES, SIZE_AXES
from runner.units import format_number, format_time

MOST_PANELS, _MOST_SERIES, _MOST_BARS = 12, 10, 32
_MEASURES = {  # in a title, and on an axis
    "time_s": ("time per call", "Time per call"),
    "time_min_s": ("best time per call", "Best time per call"),
    "algbw_gb_s": ("bandwidth", "Bandwidth (GB/s)"),
    "busbw_gb_s": ("bus bandwidth", "Bus bandwidth (GB/s)"),
    "gflop_s": ("arithmetic rate", "GFLOP/s"),
    "link_share": ("share of the link's rate", "Share of the link's nominal rate"),
    "ratio": ("new / base time", "Time ratio (above 1 is slower)"),
    "speedup": ("speed-up", "Speed-up (times as fast)"),
}
_CONTINUOUS = {
    "size_bytes": "Size",
    "requested_bytes": "Size",
    "n": "Problem size n",
    "ranks": "Ranks",
    "hosts": "Hosts",
    "streams": "Streams",
    "threads": "Threads",
    "straggler_delay_s": "Delay of the late rank (s)",
}


def draw(table: pd.DataFrame, wish: Declared, name: str) -> Drawing:
    """From measured rows. Axes that `wish` does not place go to the series, or else the facets."""
    rows = _matching(table, wish.filter)
    x = wish.x or ("n" if rows["n"].notna().all() and len(rows) else "size_bytes")
    y = "speedup" if wish.baseline else wish.y
    rows = (
        _with_speedups(rows, wish.baseline)
        if wish.baseline and len(rows)
        else _with_values(rows, wish.y)
    )
    rows = rows[rows["y"].notna() & (rows[x].fillna(0) > 0 if x in _CONTINUOUS else True)]
    if rows.empty:
        raise UsageError(f"figure {name}: no measured row has {y} and {x} and passes the filter")
    sized = x in ("size_bytes", *SIZE_AXES)
    free = [axis for axis in (*AXES, *(() if sized else SIZE_AXES)) if axis != x]
    lines = x in _CONTINUOUS and rows[x].nunique() > 1 and axes.count(rows, free) < len(rows)
    facets = axes.varying(rows, wish.facets)
    order = list(dict.fromkeys([*wish.series, *free, *([] if lines else [x])]))
    if lines:
        facets = _enough_facets(rows, order, facets, wish.series)
    series = axes.telling(rows, order, given=facets)
    if not lines and not sized:
        series = [x, *axes.telling(rows, order, given=[*facets, x])]
    if not lines and sized and axes.varying(rows, SIZE_AXES):
        series = list(dict.fromkeys([*series, x]))
    everywhere = axes.groups(rows, facets)
    most = MOST_PANELS if lines else MOST_PANELS // 2
    panels = [rows.iloc[at if lines else at[:_MOST_BARS]] for at in everywhere[:most]]
    shown = pd.concat(panels)
    title = wish.title or _title(shown, x if lines else None, y, wish)
    if lines:
        panel = (5.4, 3.3) if len(panels) == 1 else (3.8, 2.6)
        figure, plots = style.page(title, shown, len(panels), panel, wish.size)
        looks = _looks(shown, series)
        for plot, part in zip(plots, panels, strict=True):
            _lines(plot, part, x, y, series, looks)
        style.legend(figure, plots)
    else:
        panel = (6.0, 0.25 * max(map(len, panels)) + 0.8)
        figure, plots = style.page(title, shown, len(panels), panel, wish.size, across=2)
        for plot, part in zip(plots, panels, strict=True):
            _bars(plot, part, y, series or [x])
    for plot, part in zip(plots, panels, strict=True):
        plot.set_title(textwrap.fill(axes.labels(part[:1], facets)[0], 48))
    left_out = None
    if len(shown) < len(rows):
        left_out = f"Shows {len(shown):,} of {len(rows):,} rows; a figure's filter picks others."
        figure.suptitle(
            f"{figure.get_suptitle()}\n({len(shown):,} of {len(rows):,} rows)",
            fontsize=11,
            fontweight="bold",
        )
    return Drawing(wish.name or name, title, figure, left_out)


def _matching(rows: pd.DataFrame, conditions: dict[str, list[Any]]) -> pd.DataFrame:
    for column, values in conditions.items():
        columns = ("size_bytes", "requested_bytes") if column.endswith("_bytes") else (column,)
        rows = rows[rows[list(columns)].isin(values).any(axis=1)]
    return rows


def _with_values(rows: pd.DataFrame, y: str) -> pd.DataFrame:
    if y == "ratio":
        return rows.assign(y=rows[y], low=rows["ratio_low"], high=rows["ratio_high"])
    quick, slow = ((rows[name] / rows["time_s"]).fillna(1) for name in ("time_p25_s", "time_p75_s"))
    if y.startswith("time"):
        low, high = (quick, slow) if y == "time_s" else (1, 1)
        return rows.assign(y=rows[y], low=rows[y] * low, high=rows[y] * high)
    return rows.assign(y=rows[y], low=rows[y] / slow, high=rows[y] / quick)


def _with_speedups(rows: pd.DataFrame, baseline: dict[str, list[Any]]) -> pd.DataFrame:
    base = _matching(rows, baseline)
    if base.empty:
        wanted = ", ".join(f"{column}={values[0]}" for column, values in baseline.items())
        raise UsageError(f"no measured row is the baseline {wanted}")
    # Each row meets the baseline of the same job, by the same method if it was run by several.
    follows = (*axes.METHOD, "placement", "hardware", "host_names")
    loose = [
        *baseline,
        *axes.PROVENANCE,
        *(follows if {*baseline} & {"variant", "run", "source"} else axes.METHOD),
    ]
    keys = [axis for axis in (*AXES, *SIZE_AXES) if axis not in loose]
    keys += axes.telling(base, loose, given=keys)
    rows = rows.assign(match=axes.codes(rows, keys))
    times = rows.loc[base.index].groupby("match")["time_s"].first()
    return _with_values(rows.assign(speedup=rows["match"].map(times) / rows["time_s"]), "speedup")


def _enough_facets(
    rows: pd.DataFrame, order: list[str], facets: list[str], kept: Sequence[str]
) -> list[str]:
    """Move axes from the series to the facets until the lines can be told apart."""
    while axes.count(rows, series := axes.telling(rows, order, given=facets)) > _MOST_SERIES:
        preferred = [axis for axis in series if axis not in (*kept, *style.FIXED, "in_place")]
        facets = [*facets, (preferred or series[::-1])[0]]
    return facets


def _title(rows: pd.DataFrame, x: str | None, y: str, wish: Declared) -> str:
    # A step without a size, such as the tour's first, does not make the size vary.
    fixed = {
        a: rows[a].dropna().iloc[0]
        for a in ("operation", "variant", *SIZE_AXES)
        if rows[a].nunique() == 1
    }
    if "operation" not in fixed or rows["variant"].isna().any():
        fixed.pop("variant", None)
    subject = axes.label(fixed)
    measure = _MEASURES[y][0]
    if wish.baseline:
        measure += " over " + axes.label(
            {column: values[0] for column, values in wish.baseline.items()}
        )
    text = measure + (f" against {_CONTINUOUS[x].lower()}" if x else "")
    return f"{subject}: {text}" if subject else text[0].upper() + text[1:]


def _mostly(firsts: pd.DataFrame, axis: str) -> bool:
    """Whether at most one series lacks a value: two would share a colour."""
    return bool(firsts[axis].isna().sum() <= 1)


def _looks(rows: pd.DataFrame, series: list[str]) -> dict[str, dict[str, Any]]:
    """By label. A strategy keeps its colour and marker; further axes show as dashes."""
    firsts = rows.iloc[[at[0] for at in axes.groups(rows, series)]]
    leading = next((axis for axis in style.FIXED if axis in series and _mostly(firsts, axis)), None)
    if leading is None and len(firsts) <= 2 and firsts["strategy"].notna().all():
        leading = "strategy"
    dashes = axes.codes(firsts, axes.telling(firsts, series, given=[leading])) if leading else None
    looks = {}
    for number, name in enumerate(axes.labels(firsts, series)):
        colour, marker = style.OTHERS[number % len(style.OTHERS)]
        dash = 0
        if leading and dashes is not None and dashes.max() < len(style.DASHES):
            colour, marker = style.look(leading, str(firsts[leading].iloc[number]))
            dash = dashes[number]
        face = "white" if dash % 2 else colour
        looks[name] = {
            "color": colour,
            "marker": marker,
            "linestyle": style.DASHES[dash],
            "mfc": face,
        }
    return looks


def _lines(
    plot: Axes,
    rows: pd.DataFrame,
    x: str,
    y: str,
    series: list[str],
    looks: dict[str, dict[str, Any]],
) -> None:
    names = axes.labels(rows, series)
    for positions in axes.groups(rows, series):
        line, name = rows.iloc[positions].sort_values(x), names[positions[0]]
        across, look = line[x].to_numpy(float), looks[name]
        plot.plot(across, line["y"], label=style.labelled(name), **look)
        plot.fill_between(across, line["low"], line["high"], color=look["color"], alpha=0.16, lw=0)
    values = sorted(rows[x].astype(float).unique())
    if x.endswith("_bytes"):
        style.size_axis(plot, values)
    else:
        plot.set_xscale("log")
        if len(values) <= 8:
            style.fixed_ticks(plot.xaxis, values, style.count_tick)
        else:
            style.log_ticks(plot.xaxis, style.count_tick)
    plot.set(xlabel=_CONTINUOUS[x], ylabel=_MEASURES[y][1])
    if y in ("speedup", "ratio"):
        plot.axhline(1, color="#777777", lw=0.8, zorder=1)
        style.ratio_axis(plot)
    elif y.startswith("time"):
        plot.set_yscale("log")
        style.log_ticks(plot.yaxis, style.time_tick)
    else:
        plot.set_ylim(0, 1.06 * rows["high"].max() or 1)


def _bars(plot: Axes, rows: pd.DataFrame, y: str, series: list[str]) -> None:
    places, values = np.arange(len(rows)), rows["y"].to_numpy(float)
    leading = next((axis for axis in style.FIXED if rows[axis].notna().any()), None)
    kinds = rows[leading] if leading else [None] * len(rows)
    colours = [
        style.look(leading, str(kind))[0] if leading and pd.notna(kind) else "#777777"
        for kind in kinds
    ]
    spread = np.clip([values - rows["low"], rows["high"] - values], 0, None)
    plot.barh(
        places, values, 0.7, color=colours, xerr=spread, error_kw={"lw": 0.8, "ecolor": "#555555"}
    )
    names = [textwrap.shorten(name, 70, placeholder="...") for name in axes.labels(rows, series)]
    plot.set_yticks(places, names)
    plot.set(xlabel=_MEASURES[y][1], ylim=(len(rows) - 0.4, -0.6))
    plot.grid(False, axis="y")
    is_time, ends = y.startswith("time"), values + spread[1]
    for place, value, end in zip(places, values, ends, strict=True):
        text = format_time(value) if is_time else format_number(value)
        plot.annotate(
            text, (end, place), (3, 0), textcoords="offset points", va="center", fontsize=8
        )
    if is_time and ends.max() > 100 * values.min():
        plot.set(xscale="log", xlim=(values.min() / 3, ends.max() * 6))
        style.log_ticks(plot.xaxis, style.time_tick)
        return
    plot.set_xlim(0, 1.2 * ends.max() or 1)
    if is_time:
        plot.xaxis.set_major_locator(ticker.MaxNLocator(5))
        plot.xaxis.set_major_formatter(
            ticker.FuncFormatter(lambda value, _: style.time_tick(value))
        )
    if y in ("speedup", "ratio"):
        plot.axvline(1, color="#222222", lw=0.8)
