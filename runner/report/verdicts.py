"""A comparison and a diagnosis as documents."""

from collections.abc import Iterator

import pandas as pd

from runner.analysis import axes
from runner.analysis.compare import Comparison
from runner.analysis.diagnose import Diagnosis
from runner.analysis.findings import caveats, diagnosed
from runner.analysis.verdicts import VERDICTS
from runner.errors import brief
from runner.report import charts, heat_maps, tables
from runner.report.declared import Declared
from runner.report.document import Document
from runner.report.style import Drawing
from runner.results.columns import AXES
from runner.units import counted, format_size, format_time

_MOST_LISTED = 30


def comparison(result: Comparison, threshold: float) -> tuple[Document, Iterator[Drawing]]:
    points = result.points
    counts = points["verdict"].value_counts()
    tally = ", ".join(f"{counts.get(verdict, 0)} {verdict}" for verdict in VERDICTS)
    runs = f"{counted(result.runs[0], 'run')} against {counted(result.runs[1], 'run')}"
    verdict = [
        f"{counted(len(points), 'point')} matched: {tally} (threshold {threshold:.0%}; {runs})."
    ]
    if len(result.newly_failing):
        verdict.insert(0, f"{counted(len(result.newly_failing), 'point')} newly failing.")
    if len(result.only_base) or len(result.only_new):
        verdict.append(
            f"Unmatched: {len(result.only_base)} only in BASE, {len(result.only_new)} only in NEW."
        )
    if min(result.runs) == 1 and len(points) > counts.get("same", 0):
        verdict.append(
            "One run cannot show how runs differ. For a firmer verdict, give each side repeats=3."
        )
    everything = pd.concat([points, result.only_base, result.only_new, result.newly_failing])
    named = [
        "operation",
        *axes.telling(everything, [key for key in result.keys if key != "operation"]),
    ]
    sections = {
        "Newly failing": _listed(result.newly_failing, named, reasons=True),
        "Only in BASE": _listed(result.only_base, named),
        "Only in NEW": _listed(result.only_new, named),
        "Environment changes": [
            f"{brief(name)}: {brief(old, 150)} -> {brief(new, 150)}"
            for name, old, new in result.changes[:100]
        ],
        "Verdict": verdict,
    }
    columns = tables.axis_columns(
        points, ["operation", *axes.telling(points, result.keys, ["operation"])]
    )
    if points["n"].notna().any():
        columns.append(tables.numbers("n", points["n"], "{:,}".format))
    columns += [
        tables.numbers("size", points["size_bytes"], format_size),
        tables.numbers("base", points["base_s"], format_time),
        tables.numbers("new", points["new_s"], format_time),
        tables.numbers("new / base", points["ratio"], "{:.2f}".format),
        tables.numbers("noise", points["ratio_high"] / points["ratio"] - 1, "±{:.0%}".format),
        tables.Column("verdict", list(points["verdict"])),
    ]
    listed = [tables.Table("Time per call", columns)] if len(points) else []
    findings = {name: lines for name, lines in sections.items() if lines}
    return Document("comparison", caveats(points), findings, listed), _ratios(result)


def _listed(rows: pd.DataFrame, named: list[str], reasons: bool = False) -> list[str]:
    shown = rows[:_MOST_LISTED]
    lines = list(axes.labels(shown, [*named, "size_bytes", "n"]))
    if reasons:
        why = zip(lines, shown["status"], shown["reason"].fillna(""), strict=True)
        lines = [f"{line}: {status}: {reason}" for line, status, reason in why]
    return lines + ([f"... and {len(rows) - len(shown):,} more."] if len(rows) > len(shown) else [])


def _ratios(result: Comparison) -> Iterator[Drawing]:
    # A point stands for all its runs, so what told those apart is no longer an axis.
    pooled = [axis for axis in AXES if axis not in (*result.keys, "hardware", "source")]
    parts = axes.families(result.points.assign(**dict.fromkeys(pooled)))
    for family, rows in parts.items():
        x = "variant" if family in ("tour", "latency") or rows["size_bytes"].isna().all() else None
        wish = Declared(x, "ratio", facets=("operation",))
        yield charts.draw(rows, wish, "ratio" if len(parts) == 1 else f"{family}_ratio")


def diagnosis(result: Diagnosis, table: pd.DataFrame) -> tuple[Document, Iterator[Drawing]]:
    lines = diagnosed(result) or [
        f"No finding among {result.compared:,} pairs, links and per-rank points."
    ]
    drawings = (
        heat_maps.shares(matrix, "diagnosis" + (f"_{number}" if number else ""))
        for number, matrix in enumerate(result.matrices[:12])
    )
    return Document("diagnosis", caveats(table), {"Diagnosis": lines}, []), drawings
