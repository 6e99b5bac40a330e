"""Each workload's rows by size and by way of doing it, for a pivot or an explorable plot."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import pandas as pd

from runner.analysis.performance import crossovers, rankings
from runner.analysis.table import grouping, row_kinds, series_names
from runner.model import families
from runner.model.axes import PROVENANCE, tags
from runner.model.columns import Row
from runner.model.figure.names import Names

MOST_GRIDS = 60
_MOST_COLUMNS = 12  # of an axis that stands in for the methods
RIVALS = ("hardware", "host_names", *PROVENANCE)  # these do the same work, as methods and tags do


@dataclass(frozen=True, kw_only=True)
class Grid:
    name: str
    stem: str  # the name without the user's labels, for files
    headed_by: list[str]  # the axes that tell its series apart
    named_by: list[str]  # the axes whose values the name has
    size: str  # the column along which the curves run
    rows: pd.DataFrame  # pooled, with `heading`, and `competes` if it may be called the fastest

    def series(self, *columns: str, **more: "pd.Series[Any]") -> dict[str, list[Row]]:
        """Return each heading's rows by size, as plain records: pandas is slow on small tables."""
        cells = {name: self.rows[name] for name in (self.size, *columns)} | more
        found: dict[str, list[Row]] = {}
        records = zip(*(column.tolist() for column in cells.values()), strict=True)
        for heading, values in zip(self.rows["heading"], records, strict=True):
            found.setdefault(heading, []).append(dict(zip(cells, values, strict=True)))
        return {name: sorted(rows, key=itemgetter(self.size)) for name, rows in found.items()}


def grids(points: pd.DataFrame, names: Names | None = None) -> tuple[list[Grid], int]:
    """Return the first workloads that have several sizes or ways, and how many more there are."""
    names = names or Names()
    found: list[Grid] = []
    total = 0
    for family, rows in row_kinds.by_family(points).items():
        size = "n" if family == families.OFFLOAD else "requested_bytes"
        rows = rows[rows[size].fillna(0) > 0]
        if family == families.TOUR or rows.empty:
            continue
        layout = _layout(rows, family)
        named_by = grouping.naming_axes(rows, layout.workload)
        stems = grouping.labels(rows, named_by)
        varying = grouping.varying(rows, grouping.axes_of(rows))
        set_aside = row_kinds.is_over_sockets(rows) | row_kinds.has_idle_settings(rows)
        set_aside |= rows["variant"] == crossovers.RESIDENT
        rows = rows.assign(competes=layout.are_rivals & ~set_aside)
        workloads = [at for at in grouping.groups(rows, layout.workload) if len(at) > 1]
        total += len(workloads)
        for positions in workloads[: MOST_GRIDS - len(found)]:
            stem = stems[positions[0]]
            headed_by = _heading_axes(rows.iloc[positions], layout.across, varying)
            grid = Grid(
                name=names.renamed(stem),
                stem=stem,
                named_by=named_by,
                headed_by=headed_by,
                size=size,
                rows=with_headings(rows.iloc[positions], headed_by, names),
            )
            found.append(grid)
    return found, total - len(found)


def _heading_axes(rows: pd.DataFrame, across: list[str], varying: list[str]) -> list[str]:
    named = grouping.fewest(rows, [*across, *varying])
    return named or (["strategy"] if rows["strategy"].notna().all() else across)


def with_headings(rows: pd.DataFrame, axes: list[str], names: Names) -> pd.DataFrame:
    """Return the rows in the order of their columns, each with its column's `heading`."""
    if axes and pd.api.types.is_numeric_dtype(rows[axes[0]]):
        rows = rows.sort_values(axes[0], kind="stable")
    numbers = grouping.codes(rows, axes)
    firsts = rows.iloc[grouping.first_rows(numbers)]
    old = series_names.shortest(firsts, axes)
    contexts = series_names.contexts(firsts, axes)
    new = names.all_renamed(old, contexts)
    places = list(map(names.place, old, contexts))
    in_order = sorted(range(len(rows)), key=lambda row: places[numbers[row]])
    return rows.assign(heading=[new[number] for number in numbers]).iloc[in_order]


class _Layout(NamedTuple):
    workload: list[str]  # the axes that tell one grid from another
    across: list[str]  # the axes of its columns
    are_rivals: bool  # whether the columns do the same work


def _layout(rows: pd.DataFrame, family: str) -> _Layout:
    """The columns are the methods. Where only one method ran, they are whatever else varies."""
    workload, methods = rankings.workload_and_method_axes(rows, family)
    if methods not in ([], ["in_place"]):
        return _Layout(workload, methods, are_rivals=True)
    rivals = (*RIVALS, *tags(workload))
    varying = grouping.distinguishing(rows, workload, ["operation"])
    for axis in sorted(varying, key=lambda axis: axis not in rivals):
        if grouping.count(rows, [axis, *methods]) <= _MOST_COLUMNS:
            others = grouping.distinguishing(rows, workload, [axis])
            are_rivals = axis in rivals and not methods
            return _Layout(["operation", *others], [axis, *methods], are_rivals)
    return _Layout(workload, methods, are_rivals=False)
