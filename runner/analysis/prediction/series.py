"""Measured rows that differ only in their size and their count of nodes."""

import math
from dataclasses import dataclass

import pandas as pd

from runner.analysis.prediction.estimate import ScaleRun
from runner.analysis.table import grouping, row_kinds
from runner.model import groups
from runner.model.axes import BY_SIZE, LOCATION, PROVENANCE
from runner.model.columns import TRACED, Row
from runner.model.prediction import PREDICTABLE
from runner.results.saved import to_rows

_OF_THE_SCALE = (
    *("ranks", "hosts", *LOCATION, "alone", "threads"),
    *("job_group", "resized_ranks", *BY_SIZE, *PROVENANCE),
)
_LEAST_SIZES = 2


@dataclass(frozen=True)
class Series:
    name: str
    columns: Row  # its axes
    per_node: int  # ranks
    curves: list[ScaleRun]  # by their nodes, ascending

    @property
    def operation(self) -> str:
        return str(self.columns["operation"])

    def below(self, hosts: float = math.inf) -> list[ScaleRun]:
        """The runs that can predict so many nodes. One node's says nothing of the network."""
        return [curve for curve in self.curves if 1 < curve.hosts < hosts]


def series_in(table: pd.DataFrame) -> list[Series]:
    rows = row_kinds.measured(table)
    rows = rows[rows["operation"].isin(PREDICTABLE) & (rows["source"] != TRACED)]
    rows = rows[rows["overlap"].isna() & (rows["straggler_delay_s"].fillna(0) == 0)]
    rows = rows[rows["virtual_nodes"].isna()]  # their schedule is not that of their one host
    rows = rows[(rows["size_bytes"].fillna(0) > 0) & (rows["ranks"].fillna(0) > 1)]
    rows = rows[(rows["hosts"].fillna(0) > 0) & (rows["ranks"] % rows["hosts"] == 0).fillna(False)]
    rows = rows.assign(
        ranks_per_node=rows["ranks"] // rows["hosts"],
        topology=pd.Series(None, rows.index, "str"),  # it describes only one count of nodes
        group=rows["group"].mask(rows["group"].isin(groups.WHOLE_NODES)),
    )
    rows = rows[rows["tuner"].isna()]  # a tuner file holds only for the nodes that it was made on
    fixed = grouping.axes_but(rows, _OF_THE_SCALE)
    # Experiments and thread counts stay apart only if they measured the same points.
    point = [*fixed, "ranks", "hosts", "size_bytes"]
    fixed += grouping.distinguishing(rows, ["threads", "experiment"], point)
    names = grouping.names(rows, [*fixed, "ranks_per_node"])
    found = []
    for positions in grouping.groups(rows, [*fixed, "ranks_per_node"]):
        own = rows.iloc[positions]
        per_node, (columns,) = int(own["ranks_per_node"].iloc[0]), to_rows(own[fixed][:1])
        found.append(Series(names[positions[0]], columns, per_node, _curves(own, per_node)))
    return found


def _curves(rows: pd.DataFrame, per_node: int) -> list[ScaleRun]:
    curves = []
    for hosts in sorted(rows["hosts"].unique()):
        by_size = rows[rows["hosts"] == hosts].groupby("size_bytes")
        times = by_size["time_s"].median()
        if len(times) >= _LEAST_SIZES:
            run = ScaleRun(
                hosts=int(hosts),
                ranks=int(hosts * per_node),
                sizes=times.index.to_numpy(float),
                seconds=times.to_numpy(float),
                requested=by_size["requested_bytes"].min().to_numpy(float),
            )
            curves.append(run)
    return curves
