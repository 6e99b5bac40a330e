"""A comparison as a document."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.comparison.matching import Comparison
from runner.analysis.comparison.significance import VERDICTS
from runner.analysis.detectors import caveats
from runner.analysis.findings.summary import Level, Summary, joined
from runner.analysis.health import failures
from runner.analysis.table import grouping
from runner.model.axes import find
from runner.model.errors import brief
from runner.model.units import counted, format_number, format_size, format_time
from runner.report.html import heading
from runner.report.html.document import Document
from runner.report.plotting.style import Drawing
from runner.report.sections.comparison import ratios
from runner.report.tables import table
from runner.results.saved import Saved

_MOST_LISTED = 100
_MOST_AXES = 3  # of those that keep points from matching; `--ignore` then names them all
_MOST_LEADING = 6  # slower curves, which leaves room for what changed in the environment


def comparison(
    result: Comparison, sides: Mapping[str, tuple[str, Saved]]
) -> tuple[Document, Iterator[Drawing]]:
    """`sides` has what the user typed for BASE and NEW, and what that holds."""
    listed = [_table(result)] if len(result.points) else []
    (base, _), (new, _) = sides.values()
    page = Document(
        f"Comparison of {brief(new)} with {brief(base)}",
        _summary(result),
        facts=[
            *(
                f"{side} is {brief(name, 200)} ({heading.origin(saved)})"
                for side, (name, saved) in sides.items()
            ),
            _tally(result),
        ],
        caveats=caveats(pd.concat(saved.table for _, saved in sides.values())),
        tables=listed,
        table_files=listed,
    )
    return page, ratios.drawings(result)


def _table(result: Comparison) -> table.Table:
    """Regressions first, and the worst of those first."""
    points = result.points
    order = points["verdict"].map(VERDICTS.index)
    worst = -np.log(points["ratio"]).abs().where(points["verdict"].isin(VERDICTS[:2]), 0)
    points = points.iloc[np.lexsort((worst, order))]
    columns = table.axis_columns(
        points, ["operation", *grouping.distinguishing(points, result.keys, ["operation"])]
    )
    if points["n"].notna().any():
        columns.append(table.numbers("n", points["n"], "{:,}".format))
    slower = dict.fromkeys(range((points["verdict"] == "slower").sum()), "fault")
    columns += [
        table.numbers("size", points["size_bytes"], format_size),
        table.numbers("base", points["base_s"], format_time),
        table.numbers("new", points["new_s"], format_time),
        table.numbers("new / base", points["ratio"], "{:.2f}".format),
        table.Column(
            "99% interval", list(map(_interval, points["ratio_low"], points["ratio_high"]))
        ),
        table.Column("verdict", list(points["verdict"]), marks=slower),
        table.Column("reason", list(points["reason"])),
    ]
    return table.Table("Time per call", columns)


def _summary(result: Comparison) -> Summary:
    points = result.points
    summary = Summary(f"No regression found in {counted(len(points), 'point')}.")
    everything = pd.concat(
        [points, result.only_base, result.only_new, result.newly_failing, result.still_failing]
    )
    named = [
        "operation",
        *grouping.distinguishing(everything, [key for key in result.keys if key != "operation"]),
    ]
    _add_regressions(summary, result, named)
    erratic = [
        f"{side} is erratic at {counted(count, 'point')}: its runs fall into two groups."
        for side in ("NEW", "BASE")
        if (count := points["erratic"].str.contains(side).sum())
    ]
    summary.add("Erratic", Level.WARNING, _erratic(points, named), " ".join(erratic))
    summary.add(
        "Faster", Level.RESULT, _changed(points, "faster", named), _so_many(points, "faster")
    )
    large = points[np.log(points["ratio"]).abs() > np.log1p(result.rules.threshold)]
    lines = _changed(large, "inconclusive", named)
    leading = [f"Inconclusive: {line}" for line in lines[:2]]
    summary.add("Inconclusive", Level.NOTE, lines, _so_many(points, "inconclusive"), leading)
    summary.add("Advice", Level.NOTE, _advice(result))
    changes = [
        f"{brief(name)}: {brief(old, 150)} -> {brief(new, 150)}"
        for name, old, new in result.changes
    ]
    _add_note(summary, "Environment changes", changes, len(changes))
    for title, rows in (
        ("Failing on both sides", result.still_failing),
        ("Only in BASE", result.only_base),
        ("Only in NEW", result.only_new),
    ):
        _add_note(summary, title, _listed(rows, named), len(rows))
    return summary


def _add_regressions(summary: Summary, result: Comparison, named: list[str]) -> None:
    """Whatever makes the exit code 1."""
    points, failing, missing = result.points, result.newly_failing, result.only_base
    if points.empty:
        summary.add("No match", Level.FAULT, [], "No point was measured on both sides.")
    if len(failing):
        verdict = f"{counted(len(failing), 'point')} newly failing."
        lines = _listed(failing, named)
        leading = [f"Newly failing: {line}" for line in lines[:3]]
        summary.add("Newly failing", Level.FAULT, lines, verdict, leading)
    if len(slower := points[points["verdict"] == "slower"]):
        worst = format_number(slower["ratio"].max())
        verdict = (
            f"NEW is slower at {len(slower):,} of {counted(len(points), 'point')}, "
            f"taking up to {worst}× the time.{_in_common(slower, points, named)}"
        )
        lines = _changed(points, "slower", named)
        leading = lines[:_MOST_LEADING]
        summary.add("Slower", Level.FAULT, lines, verdict, leading, ratios.worst(result))
    if result.unfinished:
        lines = [f"NEW stopped early: {s}. Finish it with resume=true." for s in result.unfinished]
        summary.add("Unfinished", Level.FAULT, lines, "NEW is unfinished.")
    if result.rules.strict and len(missing):
        verdict = f"{counted(len(missing), 'point')} missing from NEW, which --strict fails."
        summary.add("Missing", Level.FAULT, [], verdict)


def _so_many(points: pd.DataFrame, verdict: str) -> str:
    count = (points["verdict"] == verdict).sum()
    return f"{counted(count, 'point')} {'is' if count == 1 else 'are'} {verdict}." * bool(count)


def _in_common(slower: pd.DataFrame, points: pd.DataFrame, named: list[str]) -> str:
    """What several slower curves share, and other points lack: a node, or an axis's value."""
    if slower["curve"].nunique() < 2:
        return ""
    here, anywhere = failures.by_node(slower), failures.by_node(points)
    shared = [node for node, n in here.items() if n == len(slower) and anywhere[node] < len(points)]
    shared += [
        grouping.label({axis: slower[axis].iloc[0]})
        for axis in grouping.varying(points, named)
        if axis != "host_names" and slower[axis].notna().all() and slower[axis].nunique() == 1
    ]
    return f" They have in common: {joined(shared)}." if shared else ""


def _add_note(summary: Summary, title: str, lines: list[str], count: int) -> None:
    """Leads as one finding."""
    more = f"; and {count - 3:,} more" if count > 3 else ""
    leading = f"{title}: {'; '.join(brief(line, 120) for line in lines[:3])}{more}"
    summary.add(title, Level.NOTE, lines, leading=[leading])


def _tally(result: Comparison) -> str:
    points, counts = result.points, result.points["verdict"].value_counts()
    tally = ", ".join(f"{counts.get(verdict, 0):,} {verdict}" for verdict in VERDICTS)
    runs = [counted(max(points[side], default=0), "run") for side in ("base_runs", "new_runs")]
    text = (
        f"{counted(len(points), 'point')} matched: {tally} "
        f"(threshold {100 * result.rules.threshold:g}%; {runs[0]} against {runs[1]})."
    )
    only_base, only_new = len(result.only_base), len(result.only_new)
    if only_base or only_new:
        text += f" Unmatched: {only_base} only in BASE, {only_new} only in NEW."
    return text


def _changed(points: pd.DataFrame, verdict: str, named: list[str]) -> list[str]:
    """A line for each curve with such points, the largest change first."""
    rows = points[points["verdict"] == verdict]
    largest = rows.iloc[np.argsort(-np.log(rows["ratio"]).abs(), kind="stable")]
    largest = largest.drop_duplicates("curve")
    shown, lines = largest[:_MOST_LISTED], []
    for name, (_, worst) in zip(grouping.labels(shown, named), shown.iterrows(), strict=True):
        own = rows["size"][rows["curve"] == worst["curve"]].dropna()
        text = find("requested_bytes" if pd.isna(worst["n"]) else "n").text
        line = f"{name}: {format_number(worst['ratio'])}× the time"
        line += "" if pd.isna(worst["size"]) else f" at {text(int(worst['size']))}"
        line += f" ({format_time(worst['base_s'])} → {format_time(worst['new_s'])})"
        if len(own) > 3:
            line += f"; {verdict} at {len(own)} sizes from {text(own.min())} to {text(own.max())}"
        elif len(own) > 1:
            line += f"; also {joined([text(size) for size in own if size != worst['size']])}"
        lines.append(line + ".")
    return lines + _rest(len(largest))


def _rest(count: int) -> list[str]:
    return [f"... and {count - _MOST_LISTED:,} more."] if count > _MOST_LISTED else []


def _advice(result: Comparison) -> Iterator[str]:
    points, base, new = result.points, result.only_base, result.only_new
    in_the_way, more = result.axes_in_the_way()
    for axis in in_the_way[:_MOST_AXES]:
        old, now = (_values(rows[axis]) for rows in (base, new))
        yield f"The unmatched points differ in {axis}: {old} in BASE, {now} in NEW."
    if in_the_way:
        yield f"--ignore {','.join(in_the_way)} matches {more:,} of them."
    elif points.empty and len(base) and len(new):
        yield "The two sides have no size in common."
    for axis in result.pooled:
        yield f"A side has several values of {axis}, and --ignore takes them as runs of one point."
    if len(single := points["run_noise"][points["base_runs"] + points["new_runs"] == 2]):
        taken = " to ".join(dict.fromkeys(f"{noise:.1%}" for noise in (single.min(), single.max())))
        yield (
            f"With one run a side, a run's noise is taken as {taken}: what curves and samples "
            "show, and no less than --noise. To measure it, give each side repeats=3."
        )


def _values(column: "pd.Series[Any]") -> str:
    return brief(", ".join("nothing" if pd.isna(v) else str(v) for v in column.unique()), 120)


def _interval(low: float, high: float) -> str:
    """Rounded outwards."""
    return f"{np.floor(100 * low) / 100:.2f} to {np.ceil(100 * high) / 100:.2f}"


def _erratic(points: pd.DataFrame, named: list[str]) -> list[str]:
    """A line for each curve."""
    rows = points[points["erratic"] != ""]
    firsts, counts = rows.drop_duplicates("curve")[:_MOST_LISTED], rows["curve"].value_counts()
    names = grouping.labels(firsts, [*named, "size_bytes", "n"])
    return [
        f"{name}: {text}" + (f" (and at {counted(more, 'more size')})" if more else "")
        for name, text, more in zip(
            names, firsts["erratic"], firsts["curve"].map(counts) - 1, strict=True
        )
    ]


def _listed(rows: pd.DataFrame, named: list[str]) -> list[str]:
    shown = rows[:_MOST_LISTED]
    names = grouping.labels(shown, [*named, "size_bytes", "n"])
    return [
        name if status == "ok" else f"{name}: {status}: {brief(reason, 300)}".removesuffix(": ")
        for name, status, reason in zip(
            names, shown["status"], shown["reason"].fillna(""), strict=True
        )
    ] + _rest(len(rows))
