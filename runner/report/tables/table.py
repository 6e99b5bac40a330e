"""Results as tables of text, for the terminal, HTML, Markdown and LaTeX alike."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from runner.analysis.performance import offload
from runner.analysis.table import grouping, pooling
from runner.model.axes import AXES
from runner.model.errors import brief
from runner.model.units import format_number, format_size, format_time

_MEASURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "size_bytes": ("size", format_size),
    "time_s": ("time per call", format_time),
    "time_min_s": ("best", format_time),
    "time_p99_s": ("p99", format_time),
    "time_max_s": ("worst", format_time),
    "algbw_gb_s": ("algbw GB/s", format_number),
    "busbw_gb_s": ("busbw GB/s", format_number),
    "gflop_s": ("GFLOP/s", format_number),
    "link_share": ("of link", "{:.0%}".format),
    "time_alone_s": ("alone", format_time),
    "compute_s": ("compute", format_time),
    "compute_alone_s": ("compute alone", format_time),
    "hidden_share": ("hidden", "{:.0%}".format),
}


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    values: list[Any] | None = None  # a column of numbers sorts by these, and is set right
    marks: dict[int, str] = field(default_factory=dict)  # by row: "best", "tie" or "fault"

    def written(self, escaped: Callable[[str], str], marked: Mapping[str, str]) -> list[str]:
        """The cells in a markup language. `marked` has the format of each mark."""
        known = {text: escaped(text) for text in set(self.cells)}
        cells = [known[text] for text in self.cells]
        for row, mark in self.marks.items():
            cells[row] = marked.get(mark, "{}").format(cells[row])
        return cells


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    setting: str = ""  # how its values were measured
    key: str = ""  # how to read it

    @property
    def note(self) -> str:
        return f"{self.setting} {self.key}".strip()

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(*(column.cells for column in self.columns), strict=True)


def numbers(
    heading: str, values: "pd.Series[Any] | list[Any]", text: Callable[[Any], str]
) -> Column:
    listed = [None if value is pd.NA or value != value else value for value in list(values)]
    return Column(heading, ["" if value is None else text(value) for value in listed], listed)


def axis_columns(rows: pd.DataFrame, names: list[str]) -> list[Column]:
    return [
        Column(
            axis,
            list(
                rows[axis]
                .astype(object)
                .map({v: brief(v, 100) for v in rows[axis].dropna().unique()})
                .fillna("")
            ),
        )
        for axis in names
    ]


def of_results(points: pd.DataFrame, fastest: Mapping[int, str]) -> list[Table]:
    """From pooled rows."""
    tables = []
    for family, rows in grouping.families(points).items():
        if family == "offload":
            tables += [_offload(study) for study in offload.studies(rows)]
            continue
        columns = axis_columns(
            rows,
            list(
                dict.fromkeys(
                    [
                        *grouping.distinguishing(rows, grouping.of(rows)),
                        *grouping.varying(rows, ["placement"]),
                    ]
                )
            ),
        )
        for name, (heading, text) in _MEASURES.items():
            if rows[name].notna().any() and _worth_showing(name, rows):
                columns.append(numbers(heading, rows[name], text))
        columns += _pooled_columns(rows)
        if any(marks := [fastest.get(label, "") for label in rows.index]):
            columns.append(Column("winner", marks))
        fixed = [
            a
            for a in (*AXES[: AXES.index("src")], "group")
            if not grouping.varying(rows, [a]) and rows[a].notna().all()
        ]
        title = ", ".join(
            filter(
                None,
                [None if "operation" in fixed else family, grouping.labels(rows[:1], fixed)[0]],
            )
        )
        placements = ", ".join(rows["placement"].dropna().unique())
        tables.append(Table(f"{title} (placement {placements})", columns))
    return tables


def _pooled_columns(rows: pd.DataFrame) -> list[Column]:
    columns = []
    if (rows["runs"] > 1).any():
        columns.append(numbers("runs", rows["runs"], str))
    if has_members := (rows["members"] > 1).any():
        texts = list(map(pooling.members, rows["members"], rows["member"]))
        columns.append(Column("median of", texts, list(rows["members"])))
    if columns:
        columns += [numbers(end, rows[f"{end}_s"], format_time) for end in ("fastest", "slowest")]
    if has_members:
        columns.append(Column("slowest is", [brief(name, 100) for name in rows["slowest"]]))
    return columns


def _offload(study: offload.Study) -> Table:
    sizes = study.sizes
    cpus = [study.cpu(n) for n in sizes]

    def timed(heading: str, times: list[offload.Time | None]) -> Column:
        cells = [f"{format_time(t.median)} ({format_time(t.best)})" if t else "" for t in times]
        return Column(heading, cells, [time and time.median for time in times])

    columns = [
        numbers("n", sizes, "{:,}".format),
        Column("faster CPU", [cpu[0] if cpu else "" for cpu in cpus]),
        timed("CPU", [cpu[1] if cpu else None for cpu in cpus]),
    ]
    for gpu in study.gpus:
        times = [study.times[gpu].get(n) for n in sizes]
        gains = [
            cpu[1].median / t.median if cpu and t else None
            for cpu, t in zip(cpus, times, strict=True)
        ]
        columns += [
            timed(gpu, times),
            numbers("speed-up", gains, lambda gain: f"{format_number(gain, 2)}×"),
        ]
    return Table(
        f"{study.name}: median (best) time per call, and speed-up over the faster CPU variant",
        columns,
    )


def _worth_showing(name: str, rows: pd.DataFrame) -> bool:
    """Extremes are of interest where a sample is one call, and the tail where there are many."""
    single = bool((rows["timing"] == "call").any())
    if name in ("time_p99_s", "time_max_s"):
        return single and bool(rows["time_p99_s"].notna().any())
    return single or name != "time_min_s"
