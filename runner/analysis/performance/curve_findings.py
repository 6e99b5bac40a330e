"""Curves, and measurements of a single size, as sections of a summary."""

from collections.abc import Callable, Iterator

import pandas as pd

from runner.analysis.findings.summary import Level, Summary, joined
from runner.analysis.performance.curves import Curve
from runner.analysis.table import grouping
from runner.model.units import counted, format_number, format_size, format_time

FIGURE = "fall"
_MOST_FALLS = 3  # among the leading findings
_FEW_CURVES = 4  # of more than these, only each operation's best leads


def falling(curves: list[Curve]) -> list[Curve]:
    """The curves over a link whose rate falls for good, deepest first."""
    found = [(c.fall.rate / c.peak, c) for c in curves if c.fall and not c.through_caches]
    return [curve for _, curve in sorted(found, key=lambda pair: pair[0])]


def add(summary: Summary, curves: list[Curve]) -> None:
    if falls := falling(curves):
        lines = _once_for_twins(falls, _fall)
        verdict = "The rate falls at large sizes" + (
            f" on {counted(len(lines), 'curve')}." if lines[1:] else "."
        )
        summary.add("Falls", Level.WARNING, lines, verdict, lines[:_MOST_FALLS], FIGURE)
    leading = _best_of_each(curves, lambda curve: curve.twin)
    if leading[_FEW_CURVES:]:
        leading = _best_of_each(leading, lambda curve: curve.job)
    summary.add("Curves", Level.RESULT, map(_curve, curves), leading=list(map(_curve, leading)))
    dipping = sorted((c for c in curves if c.dips), key=lambda c: min(s for _, s in c.dips))
    if lines := _once_for_twins(dipping, _dips):
        more = f" Dips on {counted(len(lines) - 1, 'more curve')}." if lines[1:] else ""
        summary.add("Dips", Level.NOTE, lines, leading=[lines[0] + more])


def _best_of_each(curves: list[Curve], key: Callable[[Curve], int]) -> list[Curve]:
    best: dict[int, Curve] = {}
    for curve in curves:
        best[key(curve)] = max(best.get(key(curve), curve), curve, key=lambda each: each.peak)
    return list(best.values())


def _once_for_twins(curves: list[Curve], text: Callable[[Curve], str]) -> list[str]:
    lines: dict[int, str] = {}
    for curve in curves:
        if curve.twin in lines:
            lines[curve.twin] += f" It does so {curve.place} too."
        else:
            lines[curve.twin] = f"{curve.name}: {text(curve)}."
    return list(lines.values())


def _fall(curve: Curve) -> str:
    assert curve.fall
    size, rate, lasting = curve.fall
    return (
        f"falls from {format_number(curve.peak)} GB/s at {format_size(curve.peak_size)} "
        f"to {format_number(rate)} GB/s "
        + (f"from {format_size(size)} on" if lasting else f"at {format_size(size)}, its last size")
    )


def _dips(curve: Curve) -> str:
    dips = [f"{format_size(size)} ({share:.0%})" for size, share in curve.dips]
    return f"dips below its neighbours at {joined(dips)}"


def _curve(curve: Curve) -> str:
    start = f"{format_time(curve.first_time)} at {format_size(curve.smallest)}"
    parts = [
        f"latency {start}" if curve.latency else start,
        f"peak {format_number(curve.peak)} GB/s at {format_size(curve.peak_size)}"
        + (" and still rising" if curve.still_rising else ""),
    ]
    if curve.half_size:
        parts.append(f"half of it at about {_rough(curve.half_size)}")
    if curve.fall:
        size, rate, _ = curve.fall
        parts.append(f"down to {format_number(rate)} GB/s from {format_size(size)}")
    return f"{curve.name}: {'; '.join(parts)}."


def _rough(size: int) -> str:
    unit = 1 << (size.bit_length() - 1) // 10 * 10
    return format_size(float(f"{size / unit:.2g}") * unit)


def single_sizes(family: pd.DataFrame, curves: list[Curve]) -> Iterator[str]:
    """For a family's pooled rows that are on none of its curves. Operations take turns."""
    rows = family.drop([label for curve in curves for label in curve.rows])
    if rows.empty:
        return
    rows = rows.iloc[rows.groupby("operation").cumcount().argsort(kind="stable")]
    every = grouping.names(family, grouping.of(family), "requested_bytes")
    names = every[family.index.get_indexer(rows.index)]
    rates = rows[grouping.rate_column(rows)].where(~grouping.is_latency(rows))
    spans = rows[["time_s", "fastest_s", "slowest_s", "members", "member"]].to_numpy(object)
    for name, rate, (time, best, worst, count, noun) in zip(names, rates, spans, strict=True):
        median, high, low = (
            f"{format_number(rate * time / each)} GB/s" if rate > 0 else format_time(each)
            for each in (time, best, worst)
        )
        spread = f", the median of {counted(count, noun)} (worst {low}, best {high})"
        yield f"{name}: {median}{spread if count > 1 else ''}."
