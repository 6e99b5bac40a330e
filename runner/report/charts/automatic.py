"""Which figures a table gets by itself: comparisons over whichever axes varied."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.performance import nccl_tuning
from runner.analysis.performance.blocks import is_covered
from runner.analysis.table import caveats, grouping, pairs, pooling, row_kinds
from runner.model import families, nccl_rules
from runner.model.figure.spec import FigureSpec
from runner.report.charts import blocks, chart, heat_maps, left_out, winner_map
from runner.report.plotting import scheme
from runner.report.plotting.sheet import Sheet

_PAIRS_AS_BARS = 12
_MOST_SETTINGS = 9  # of a library; more would each get a panel
_MOST_BOTH_WAYS = 3  # curves of an operation that are drawn in place as well as out of place
_BY_OPERATION = FigureSpec(facets=("operation",))


def sheets(measured: pd.DataFrame) -> Iterator[Sheet]:
    """Yield each family's figures. Offload has its own, in sections/performance.py."""
    yield from blocks.sheets(measured)
    parts = row_kinds.by_family(measured)
    for family, rows in parts.items():
        if family == families.TOUR:
            yield _bar_for_each_variant(rows, family)
        elif family == families.LATENCY:
            yield from _latencies(rows)
        elif family != families.OFFLOAD:
            yield from _against_sizes(rows, family, prefix=f"{family}_" if len(parts) > 1 else "")


def _bar_for_each_variant(rows: pd.DataFrame, name: str) -> Sheet:
    return chart.sheet(rows, replace(_BY_OPERATION, x="variant"), name)


def _latencies(rows: pd.DataFrame) -> Iterator[Sheet]:
    sizes = rows["requested_bytes"]
    if sizes.isna().any():
        yield _bar_for_each_variant(rows[sizes.isna()], "latency")
    if (sizes.fillna(0) > 0).any():
        yield chart.sheet(rows[sizes.fillna(0) > 0], _BY_OPERATION, "latency_by_size")


def _against_sizes(rows: pd.DataFrame, family: str, prefix: str) -> Iterator[Sheet]:
    chosen = rows[~is_covered(rows)]
    has_a_size = (chosen["requested_bytes"].fillna(0) > 0) & (chosen["size_bytes"].fillna(0) > 0)
    rows = chosen[has_a_size & chosen["algbw_gb_s"].notna()]
    lacking = left_out.notes(chosen, rows, "for lack of a size or a rate")
    if (every := scheme.current().rows) is not None:
        lacking += left_out.of_unmeasured(
            chosen, row_kinds.failed(every[every["operation"].isin(rows["operation"].unique())])
        )
    rows, notes = _worth_drawing(rows)
    if rows.empty:
        return
    if family == families.COLLECTIVES:
        found = [*_map_of_node_pairs(rows, "node_pairs"), *_collectives(rows, prefix)]
    elif family == families.FILES:
        found = list(_files(rows, prefix))
    elif family == families.OPERATIONS:
        found = [*_map_of_node_pairs(rows, f"{prefix}node_pairs"), *_copies(rows, prefix)]
    else:
        found = list(_copies(rows, prefix))
    for sheet in found:
        yield sheet.noting([*notes, *lacking])


def _worth_drawing(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that crowd no figure, and what a figure must say of the others."""
    notes = []
    rows = rows[rows["tuner"].fillna(nccl_rules.ON) == nccl_rules.ON]  # the other trials lead to it
    best = rows
    if rows["library_env"].nunique() > _MOST_SETTINGS:
        best = rows[~nccl_tuning.is_passed_over(rows)]
    shown = _without_in_place(best)
    if len(shown) < len(best):
        notes.append("In-place runs are not shown")
    if len(best) < len(rows):
        notes.append("Shows the default and the best settings")
    return shown, notes


def _without_in_place(rows: pd.DataFrame) -> pd.DataFrame:
    """nccl-tests runs everything both ways, which doubles the lines of many logs for little."""
    if not grouping.varying(rows, ["in_place"]):
        return rows
    others = grouping.axes_but(rows, ["in_place", "repeat"])
    curves = pd.Series(grouping.codes(rows, others), rows.index)
    if curves.groupby(rows["operation"]).nunique().max() <= _MOST_BOTH_WAYS:
        return rows
    in_place = rows["in_place"].fillna(False).astype(bool)
    return rows[~in_place | in_place.groupby(curves).transform("all")]


def _time_and_bandwidth(rows: pd.DataFrame, spec: FigureSpec, prefix: str) -> Iterator[Sheet]:
    of_rates = replace(spec, y=row_kinds.rate_column(rows))
    yield chart.sheet_with_published(rows, of_rates, f"{prefix}bandwidth")
    yield chart.sheet_with_published(rows, spec, f"{prefix}time")


def _map_of_node_pairs(rows: pd.DataFrame, name: str) -> Iterator[Sheet]:
    rows = pairs.node_pairs(rows)
    if rows.empty:
        return
    rows = pairs.after_retests(pooling.over_repeats(rows))
    kinds = grouping.codes(rows, pairs.axes_of_like_node_pairs(rows))
    has_enough_pairs = rows["host_names"].groupby(kinds).transform("nunique") > 2
    if has_enough_pairs.any():
        yield heat_maps.sheet_of_rates(rows[has_enough_pairs], name, of_nodes=True)


def _collectives(rows: pd.DataFrame, prefix: str) -> Iterator[Sheet]:
    has_strategies = rows["strategy"].nunique() > 1
    # In one panel, the bands of nodes and of pairs would hide each other's outliers.
    has_bands = rows["host_names"].nunique() > rows["ranks"].nunique()
    rows, contests = _with_contests(rows)
    work = ("operation", "topology")
    spec = FigureSpec(facets=work)
    if has_strategies or (has_bands and rows["operation"].nunique() < 3):
        spec = FigureSpec(facets=(*work, "ranks", *contests))
    yield from _time_and_bandwidth(rows, spec, prefix)

    fair = rows[~row_kinds.is_over_sockets(rows)]
    unfair = left_out.notes(rows, fair, "as NCCL ran over sockets")
    if fair["strategy"].nunique() > 1:
        speedup = replace(spec, baseline=_baseline(fair))
        yield chart.sheet(fair, speedup, f"{prefix}speedup").noting(unfair)

    scales = grouping.distinguishing(rows, ["ranks"], given=[*work, "source", "hardware"])
    if scales:
        facets = ("operation", "requested_bytes") if has_strategies else ("operation",)
        yield chart.sheet(
            rows, FigureSpec(x="ranks", facets=(*facets, *contests)), f"{prefix}scaling"
        )
    has_a_map = has_strategies and (scales or contests)
    if has_a_map and (found := winner_map.if_any(fair, f"{prefix}winners", contests)):
        yield found.noting(unfair)


def _with_contests(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows, and the axes that give one process and several a panel each.

    Those are for runs whose tags keep the two apart. A strategy's line then has one name and one
    look in both panels, unless it ran on several executors in one of them.
    """
    tags = caveats.tags_between_set_ups(rows)
    if not tags:
        return rows, []
    axes = grouping.axes_of(rows)
    if grouping.count(rows, axes) == grouping.count(rows, grouping.axes_but(rows, ["executor"])):
        rows = rows.assign(executor=pd.Series(None, rows.index, "str"))
    return rows, grouping.distinguishing(rows, ["sharing", *tags], given=["ranks"])


def _baseline(rows: pd.DataFrame) -> dict[str, list[Any]]:
    """Choose NCCL in its fastest form, or else the library, or else the first strategy."""
    present = list(rows["strategy"].dropna().unique())
    strategy = next(name for name in ("nccl", "library", present[0]) if name in present)
    buffers = rows["buffers"][rows["strategy"] == strategy]
    if (buffers == "symmetric").any():
        return {"strategy": [strategy], "buffers": ["symmetric"]}
    return {"strategy": [strategy]}


def _copies(rows: pd.DataFrame, prefix: str) -> Iterator[Sheet]:
    curves = grouping.codes(rows, grouping.axes_of(rows))
    rows = rows.assign(has_one_size=np.bincount(curves)[curves] == 1)
    between_gpus = pairs.device_pairs(rows)
    if len(between_gpus):
        latest = pairs.after_retests(pooling.over_repeats(between_gpus))
        yield heat_maps.sheet_of_rates(latest, "pairs", of_nodes=False)
        if grouping.count(between_gpus, ["a", "b"]) > _PAIRS_AS_BARS:
            rows = rows.drop(between_gpus.index[between_gpus["has_one_size"]])
    swept = rows[~rows["has_one_size"]]
    single = rows[rows["has_one_size"]]
    if len(swept):
        yield from _time_and_bandwidth(swept, _BY_OPERATION, prefix)
    if single.empty:
        return
    spec = _spec_for_bars(grouping.count(single, grouping.axes_but(single, ["repeat"])))
    if len(swept):
        yield chart.sheet(single, replace(spec, y="algbw_gb_s"), f"{prefix}one_size")
    else:
        yield from _time_and_bandwidth(single, spec, prefix)


def _files(rows: pd.DataFrame, prefix: str) -> Iterator[Sheet]:
    """A panel for each state of the cache. The disk's own rate stands among the cold loads."""
    rows = rows.assign(variant=rows["variant"].fillna(rows["operation"]))
    if (rows["operation"] == "file_to_device").any():
        rows = rows.assign(operation="file_to_device")
    x = "variant" if rows["requested_bytes"].nunique() == 1 else None
    yield from _time_and_bandwidth(rows, FigureSpec(x=x, facets=("cache",)), prefix)


def _spec_for_bars(count: int) -> FigureSpec:
    if count > 64:
        return FigureSpec(facets=("operation", "variant"))
    if count > 16:
        return _BY_OPERATION
    return FigureSpec()
