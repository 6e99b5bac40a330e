"""Which figures a table gets by itself: comparisons over whichever axes varied."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from runner.analysis.health.stragglers import RankTimes
from runner.analysis.performance import nccl_tuning, overlap
from runner.analysis.table import grouping, pairs
from runner.model.figure.spec import FigureSpec
from runner.report.charts import chart, heat_maps, winner_map
from runner.report.plotting.sheet import Sheet
from runner.report.sections import performance

_PAIRS_AS_BARS = 12
_MOST_SETTINGS = 9  # of a library; more would each get a panel
_MOST_BOTH_WAYS = 3  # curves of an operation that are drawn in place as well as out of place


def sheets(measured: pd.DataFrame, per_rank: list[RankTimes]) -> Iterator[Sheet]:
    parts = grouping.families(measured)
    for family, rows in parts.items():
        prefix = f"{family}_" if len(parts) > 1 else ""
        if family == "offload":
            yield performance.offload_sheet(rows)
        elif family in ("tour", "latency"):
            sized = rows["requested_bytes"].notna() & (family == "latency")
            if not sized.all():
                spec = FigureSpec(x="variant", facets=("operation",))
                yield chart.sheet(rows[~sized], spec, family)
            if len(curves := rows[sized & (rows["requested_bytes"].fillna(0) > 0)]):
                yield chart.sheet(curves, FigureSpec(facets=("operation",)), "latency_by_size")
        else:
            rows = rows[
                (rows["requested_bytes"].fillna(0) > 0) & (rows["size_bytes"].fillna(0) > 0)
            ]
            rows = rows[rows["algbw_gb_s"].notna()]
            every = len(rows)
            if rows["library_env"].nunique() > _MOST_SETTINGS:
                rows = rows[~nccl_tuning.passed_over(rows)]
            shown = _without_in_place(rows)
            for sheet in _of_sizes(shown, family, prefix) if len(shown) else ():
                notes = [sheet.left_out, "In-place runs are not shown" * (len(shown) < len(rows))]
                notes.append("Shows the default and the best settings" * (len(rows) < every))
                yield replace(sheet, left_out=". ".join(filter(None, notes)) or None)
    if len(beside := overlap.rows_of(measured).dropna(subset="size_bytes")):
        yield chart.sheet(beside, FigureSpec(y="hidden_share", ylim=(None, 1.05)), overlap.FIGURE)
    if per_rank:
        yield performance.per_rank(per_rank)


def _without_in_place(rows: pd.DataFrame) -> pd.DataFrame:
    """nccl-tests runs everything both ways, which doubles the lines of many logs for little."""
    if not grouping.varying(rows, ["in_place"]):
        return rows
    others = [axis for axis in grouping.of(rows) if axis not in ("in_place", "repeat")]
    curves = pd.Series(grouping.codes(rows, others), rows.index)
    if curves.groupby(rows["operation"]).nunique().max() <= _MOST_BOTH_WAYS:
        return rows
    in_place = rows["in_place"].fillna(False).astype(bool)
    return rows[~in_place | in_place.groupby(curves).transform("all")]


def _of_sizes(rows: pd.DataFrame, family: str, prefix: str) -> Iterator[Sheet]:
    if family in ("collectives", "operations"):
        yield from _node_pairs(rows, "" if family == "collectives" else prefix)
    yield from (_collectives if family == "collectives" else _copies)(rows, prefix)


def _time_and_bandwidth(rows: pd.DataFrame, spec: FigureSpec, prefix: str) -> Iterator[Sheet]:
    yield chart.sheet(rows, replace(spec, y=grouping.rate_column(rows)), f"{prefix}bandwidth")
    yield chart.sheet(rows, spec, f"{prefix}time")


def _node_pairs(rows: pd.DataFrame, prefix: str) -> Iterator[Sheet]:
    nodes = pairs.of_hosts(rows)
    likes = grouping.codes(nodes, pairs.alike(rows, hosts=True))
    counts = nodes["host_names"].groupby(likes).transform("nunique")
    if (counts > 2).any():
        yield heat_maps.rates(nodes[counts > 2], True, f"{prefix}node_pairs")


def _collectives(rows: pd.DataFrame, prefix: str) -> Iterator[Sheet]:
    several = rows["strategy"].nunique() > 1
    # Bands of nodes or pairs would hide each other's outliers.
    crowded = (
        rows["host_names"].nunique() > rows["ranks"].nunique() and rows["operation"].nunique() < 3
    )
    spec = FigureSpec(facets=("operation", "ranks") if several or crowded else ("operation",))
    yield from _time_and_bandwidth(rows, spec, prefix)
    fair = rows[~grouping.over_sockets(rows)]
    if fair["strategy"].nunique() > 1:
        present = list(fair["strategy"].dropna().unique())
        baseline = next(name for name in ("nccl", "library", present[0]) if name in present)
        speedup = replace(spec, baseline={"strategy": [baseline]})
        yield chart.sheet(fair, speedup, f"{prefix}speedup")
    if grouping.distinguishing(rows, ["ranks"], given=["operation", "source", "hardware"]):
        scaling = FigureSpec("ranks", facets=("operation", "requested_bytes")[: 1 + several])
        yield chart.sheet(rows, scaling, f"{prefix}scaling")
        if several and (found := winner_map.if_any(fair, f"{prefix}winners")):
            yield found


def _copies(rows: pd.DataFrame, prefix: str) -> Iterator[Sheet]:
    curve = grouping.codes(rows, grouping.of(rows))
    rows = rows.assign(one_size=np.bincount(curve)[curve] == 1)
    between = pairs.of_devices(rows)
    if len(between):
        yield heat_maps.rates(between, False, "pairs")
        if grouping.count(between, ["a", "b"]) > _PAIRS_AS_BARS:
            rows = rows.drop(between.index[between["one_size"]])
    swept, single = rows[~rows["one_size"]], rows[rows["one_size"]]
    if len(swept):
        yield from _time_and_bandwidth(swept, FigureSpec(facets=("operation",)), prefix)
    if len(single):
        bars = grouping.count(single, [axis for axis in grouping.of(single) if axis != "repeat"])
        spec = FigureSpec(facets=("operation", "variant")[: (bars > 16) + (bars > 64)])
        if len(swept):
            yield chart.sheet(single, replace(spec, y="algbw_gb_s"), f"{prefix}one_size")
        else:
            yield from _time_and_bandwidth(single, spec, prefix)
