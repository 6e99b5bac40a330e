"""Which figures a table gets by itself: comparisons over whichever axes varied."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from runner.analysis import axes, pairs
from runner.analysis.ranks import RankTimes
from runner.report import charts, heat_maps, stories
from runner.report.declared import Declared
from runner.report.style import Drawing
from runner.results.columns import AXES

_PAIRS_AS_LINES = 12


def drawings(table: pd.DataFrame, per_rank: list[RankTimes]) -> Iterator[Drawing]:
    parts = axes.families(axes.measured(table))
    for family, rows in parts.items():
        prefix = f"{family}_" if len(parts) > 1 else ""
        if family == "offload":
            yield stories.offload(rows)
        elif family in ("tour", "latency"):
            yield charts.draw(rows, Declared(x="variant", facets=("operation",)), family)
        else:
            rows = rows[
                (rows["requested_bytes"].fillna(0) > 0) & (rows["size_bytes"].fillna(0) > 0)
            ]
            rows = rows[rows["algbw_gb_s"].notna()]
            if len(rows):
                yield from (_collectives if family == "collectives" else _copies)(rows, prefix)
    if per_rank:
        yield stories.per_rank(per_rank)


def _time_and_bandwidth(rows: pd.DataFrame, wish: Declared, prefix: str) -> Iterator[Drawing]:
    yield charts.draw(rows, replace(wish, y=axes.rate_column(rows)), f"{prefix}bandwidth")
    yield charts.draw(rows, wish, f"{prefix}time")


def _collectives(rows: pd.DataFrame, prefix: str) -> Iterator[Drawing]:
    nodes = pairs.of_hosts(rows)
    likes = axes.codes(nodes, pairs.alike(hosts=True))
    counts = nodes["host_names"].groupby(likes).transform("nunique")
    if (counts > 2).any():
        yield heat_maps.rates(nodes[counts > 2], hosts=True)
        rows = rows.drop(nodes.index[counts > _PAIRS_AS_LINES])
    if rows.empty:
        return
    strategies = list(rows["strategy"].dropna().unique())
    wish = Declared(facets=("operation", "ranks") if len(strategies) > 1 else ("operation",))
    yield from _time_and_bandwidth(rows, wish, prefix)
    fair = rows[~axes.over_sockets(rows)]
    if fair["strategy"].nunique() > 1:
        baseline = (
            "library"
            if (fair["strategy"] == "library").any()
            else fair["strategy"].dropna().iloc[0]
        )
        yield charts.draw(
            fair, replace(wish, baseline={"strategy": [baseline]}), f"{prefix}speedup"
        )
    if axes.telling(rows, ["ranks"], given=["operation", "source", "hardware"]):
        sizes = np.unique(rows["requested_bytes"].to_numpy(np.int64))
        picked = [int(sizes[at]) for at in sorted({0, len(sizes) // 2, len(sizes) - 1})]
        scaling = Declared(
            "ranks", facets=("operation", "requested_bytes"), filter={"requested_bytes": picked}
        )
        yield charts.draw(rows, scaling, f"{prefix}scaling")


def _copies(rows: pd.DataFrame, prefix: str) -> Iterator[Drawing]:
    curve = axes.codes(rows, AXES)
    rows = rows.assign(alone=np.bincount(curve)[curve] == 1)
    between = pairs.of_devices(rows)
    if len(between):
        yield heat_maps.rates(between, hosts=False)
        if axes.count(between, ["a", "b"]) > _PAIRS_AS_LINES:
            rows = rows.drop(between.index)
    swept, single = rows[~rows["alone"]], rows[rows["alone"]]
    if len(swept):
        yield from _time_and_bandwidth(swept, Declared(facets=("operation",)), prefix)
    if len(single):
        wish = Declared(facets=("operation",) if len(single) > 16 else ())
        if len(single) > 64:
            wish = Declared(facets=("operation", "variant"))
        if len(swept):
            yield charts.draw(single, replace(wish, y="algbw_gb_s"), f"{prefix}one_size")
        else:
            yield from _time_and_bandwidth(single, wish, prefix)
