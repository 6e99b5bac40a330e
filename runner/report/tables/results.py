"""The tables that list every result, with all its measures."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from runner.analysis.performance import crossovers
from runner.analysis.table import grouping, members, row_kinds
from runner.model import families
from runner.model.axes import ARGUMENTS, AXES
from runner.model.bound import beats_the_bound
from runner.model.errors import brief
from runner.model.figure.names import Names
from runner.model.measures import MEASURES
from runner.model.units import format_number, format_share, format_size, format_time
from runner.report.tables.table import Column, Table, axis_columns, naming, not_empty, numbers

_IN_A_TITLE = (*AXES[: AXES.index("src")], "topology", "group")


def tables_of(
    points: pd.DataFrame, places: Mapping[int, str], names: Names | None = None
) -> list[Table]:
    """Return a table for each family of pooled rows. `places` marks the winners, by index label."""
    names = names or Names()
    tables = []
    for family, rows in row_kinds.by_family(points).items():
        if family == families.OFFLOAD:
            tables += [_offload(study, names) for study in crossovers.studies(rows)]
        else:
            columns = _columns(_in_order(rows, names), places, names)
            tables.append(Table(_title(rows, family, names), columns))
    return tables


def _in_order(rows: pd.DataFrame, names: Names) -> pd.DataFrame:
    if not names.order:
        return rows
    curves = grouping.labels(rows, grouping.varying(rows, grouping.axes_of(rows)))
    places = {curve: names.place(curve) for curve in set(curves)}
    return rows.iloc[sorted(range(len(rows)), key=lambda row: places[curves[row]])]


def _title(rows: pd.DataFrame, family: str, names: Names) -> str:
    varying = grouping.varying(rows, _IN_A_TITLE)
    fixed = [axis for axis in _IN_A_TITLE if axis not in varying and rows[axis].notna().all()]
    parts = [] if "operation" in fixed else [family]
    if fixed:
        parts.append(names.renamed(grouping.labels(rows[:1], fixed)[0]))
    placements = ", ".join(rows["placement"].dropna().unique())
    title = ", ".join(parts)
    return f"{title} (placement {placements})" if placements else title


def _columns(rows: pd.DataFrame, places: Mapping[int, str], names: Names) -> list[Column]:
    axes = grouping.distinguishing(rows, grouping.axes_of(rows))
    if "placement" not in axes:
        axes += grouping.varying(rows, ["placement"])
    columns = [_renamed(column, rows, names) for column in axis_columns(rows, axes)]
    if rows["size_bytes"].notna().any():
        columns.append(naming(numbers("size", rows["size_bytes"], format_size)))
    for name, measure in MEASURES.items():
        if measure.heading and rows[name].notna().any() and _worth_showing(name, rows):
            columns.append(numbers(measure.heading, rows[name], measure.text))
    columns += bound_columns(rows)
    columns += _pooled_columns(rows)
    marks = [places.get(label, "") for label in rows.index]
    if any(marks):
        columns.append(Column("winner", marks))
    return columns


def bound_columns(rows: pd.DataFrame, of_the_share: str = "of bound") -> list[Column]:
    """Return the topology's bound and each row's share of it, if any row has a bound."""
    has_a_bound = row_kinds.has_a_bound(rows)
    shares = numbers(of_the_share, rows["bound_share"], format_share)
    is_beaten = has_a_bound & beats_the_bound(rows)
    cells = [
        "beaten" if beaten else cell for cell, beaten in zip(shares.cells, is_beaten, strict=True)
    ]
    bounds = numbers("bound", rows["bound_s"].where(has_a_bound), format_time)
    return not_empty([bounds, replace(shares, cells=cells)])


def _renamed(column: Column, rows: pd.DataFrame, names: Names) -> Column:
    """A label for a strategy together with its arguments stands in the strategy's column."""
    if not names.labels:
        return column
    arguments = ARGUMENTS.get(column.heading)
    contexts = rows[arguments].fillna("") if arguments else [""] * len(rows)
    pairs = list(zip(column.cells, contexts, strict=True))
    new = {pair: names.renamed(*pair) or pair[0] for pair in set(pairs)}
    return replace(column, cells=[new[pair] for pair in pairs])


def _worth_showing(name: str, rows: pd.DataFrame) -> bool:
    """Extremes are of interest where a sample is one call, and the tail where there are many."""
    has_single_calls = bool((rows["timing"] == "call").any())
    if name in ("time_p99_s", "time_max_s"):
        return has_single_calls and bool(rows["time_p99_s"].notna().any())
    if name == "time_min_s":
        return has_single_calls
    return name != "bound_share"  # which stands after the bound


def _pooled_columns(rows: pd.DataFrame) -> list[Column]:
    has_runs = (rows["runs"] > 1).any()
    has_members = (rows["members"] > 1).any()
    columns = []
    if has_runs:
        columns.append(numbers("runs", rows["runs"], str))
    if has_members:
        texts = list(map(members.how_many, rows["members"], rows["member"]))
        columns.append(Column("median of", texts, list(rows["members"])))
    if has_runs or has_members:
        columns.append(numbers("fastest", rows["fastest_s"], format_time))
        columns.append(numbers("slowest", rows["slowest_s"], format_time))
    if has_members:
        columns.append(Column("slowest is", [brief(name, 100) for name in rows["slowest"]]))
    return columns


def _offload(study: crossovers.Study, names: Names) -> Table:
    sizes = study.sizes
    cpus = [study.cpu(n) for n in sizes]

    def timed(heading: str, times: list[crossovers.Time | None]) -> Column:
        cells = [f"{format_time(t.median)} ({format_time(t.best)})" if t else "" for t in times]
        return Column(heading, cells, [time and time.median for time in times])

    columns = [
        numbers("n", sizes, "{:,}".format),
        Column("faster CPU", [names.renamed(cpu[0]) if cpu else "" for cpu in cpus]),
        timed("CPU", [cpu[1] if cpu else None for cpu in cpus]),
    ]
    for gpu in sorted(study.gpus, key=names.place):
        times = [study.times[gpu].get(n) for n in sizes]
        gains = [
            cpu[1].median / t.median if cpu and t else None
            for cpu, t in zip(cpus, times, strict=True)
        ]
        columns += [
            timed(names.renamed(gpu), times),
            numbers("speed-up", gains, lambda gain: f"{format_number(gain, 2)}×"),
        ]
    return Table(
        f"{names.renamed(study.name)}: median (best) time per call, "
        "and speed-up over the faster CPU variant",
        columns,
    )
