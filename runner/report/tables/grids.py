"""Each job's rows by size and by way of doing it: what a pivot and an explorable plot show."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import pandas as pd

from runner.analysis.performance import offload, winners
from runner.analysis.table import grouping
from runner.model.axes import PROVENANCE, tags
from runner.model.columns import Row

MOST_GRIDS = 60
_MOST_COLUMNS = 12  # of an axis that stands in for the methods
_RIVALS = ("hardware", "host_names", *PROVENANCE)  # do the same job, as methods and tags do


@dataclass(frozen=True)
class Grid:
    name: str
    size: str  # the column along which the curves run
    rows: pd.DataFrame  # pooled, with `heading`, and `competes` if it may be called the fastest

    def series(self, *columns: str, **more: "pd.Series[Any]") -> dict[str, list[Row]]:
        """Each heading's rows by size, as plain records: pandas is slow on many small tables."""
        cells = {name: self.rows[name] for name in (self.size, *columns)} | more
        found: dict[str, list[Row]] = {}
        records = zip(*(column.tolist() for column in cells.values()), strict=True)
        for heading, values in zip(self.rows["heading"], records, strict=True):
            found.setdefault(heading, []).append(dict(zip(cells, values, strict=True)))
        return {name: sorted(rows, key=itemgetter(self.size)) for name, rows in found.items()}


def grids(points: pd.DataFrame) -> tuple[list[Grid], int]:
    """The first of the jobs with several sizes or ways, and how many more there are."""
    found, total = list[Grid](), 0
    for family, rows in grouping.families(points).items():
        size = "n" if family == "offload" else "requested_bytes"
        rows = rows[rows[size].fillna(0) > 0]
        if family == "tour" or rows.empty:
            continue
        job, across, rivals = _layout(rows, family)
        names, varying = grouping.names(rows, job), grouping.varying(rows, grouping.of(rows))
        aside = grouping.over_sockets(rows) | grouping.idle_settings(rows)
        rows = rows.assign(competes=rivals & ~aside & (rows["variant"] != offload.RESIDENT))
        jobs = [positions for positions in grouping.groups(rows, job) if len(positions) > 1]
        total += len(jobs)
        for positions in jobs[: MOST_GRIDS - len(found)]:
            own = rows.iloc[positions]
            named = grouping.distinguishing(own, [*across, *varying])
            if named and pd.api.types.is_numeric_dtype(own[named[0]]):
                own = own.sort_values(named[0], kind="stable")
            headings = grouping.labels(
                own, named or (["strategy"] if own["strategy"].notna().all() else across)
            )
            found.append(Grid(names[positions[0]], size, own.assign(heading=headings)))
    return found, total - len(found)


def _layout(rows: pd.DataFrame, family: str) -> tuple[list[str], list[str], bool]:
    """The axes of a job, those of its columns, and whether the columns do the same work."""
    job, methods = winners.split(rows, family)
    if methods not in ([], ["in_place"]):
        return job, methods, True
    rivals = (*_RIVALS, *tags(job))
    varying = grouping.distinguishing(rows, job, ["operation"])
    for axis in sorted(varying, key=lambda axis: axis not in rivals):
        if grouping.count(rows, [axis, *methods]) <= _MOST_COLUMNS:
            others = grouping.distinguishing(rows, job, [axis])
            return ["operation", *others], [axis, *methods], axis in rivals and not methods
    return job, methods, False
