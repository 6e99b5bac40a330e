"""One line for each kind of link: what it carried, its nominal rate, and what was expected."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from runner.analysis.table import grouping, members, naming, row_kinds
from runner.model import families
from runner.model.columns import TRACED
from runner.model.rank_map import CAVEATS
from runner.model.units import counted
from runner.results.saved import NODES, to_rows

_RATES = ("algbw_gb_s", "busbw_gb_s")
_OF_COPIES = {
    "host_to_device": "host to GPU",
    "device_to_host": "GPU to host",
    "device_to_device": "GPU to GPU",
}
_WITHIN_A_NODE, _OF_A_PAIR, _OF_MORE = "within a node", "between 2 nodes", "across nodes"
_ROUTES = (*_OF_COPIES.values(), _WITHIN_A_NODE, _OF_A_PAIR, _OF_MORE)


class Link(NamedTuple):
    """Stands for all the GPUs, nodes or pairs on a route. Its rates are those of the slowest."""

    route: str
    hardware: str | None
    operation: str
    test: str  # such as `pinned, 256 MiB`
    is_bus_bandwidth: bool
    measured_gb_s: float
    nominal_gb_s: float | None
    expected_gb_s: float | None  # the least that passes; None without a reference
    slowest: str  # the name of a path, a node or a pair
    places: str  # how many there are, such as `56 paths`; empty for only one
    missed_places: int


def links_of(table: pd.DataFrame, limits: pd.DataFrame) -> list[Link]:
    """Return a line for each route and operation that has a limit, and each route that has none.

    `limits` are those of `limits_of`. Without any limit on a rate, there are no lines.
    """
    if limits.empty:
        return []
    rows = _on_links(table)
    on_rates = limits[limits["column"].isin(_RATES) & (limits["bound"] == "min")]
    on_rates = on_rates[on_rates["row"].isin(rows.index) & (on_rates["limit"] > 0)]
    if on_rates.empty:
        return []
    held = rows.loc[on_rates["row"]].reset_index(drop=True)
    held = held.assign(
        gb_s=on_rates["value"].to_numpy(),
        limit=on_rates["limit"].to_numpy(),
        missed=on_rates["missed"].to_numpy(),
    )
    held["link_gb_s"] = (
        on_rates["nominal"]
        .reset_index(drop=True)
        .astype(float)
        .fillna(held["link_gb_s"].astype(float))
    )
    by_test = grouping.groups(held, ["route", "hardware", "operation"])
    found = [_with_a_limit(held.iloc[positions]) for positions in by_test]
    covered = {(link.route, link.hardware) for link in found}
    for positions in grouping.groups(rows, ["route", "hardware"]):
        first = to_rows(rows[["route", "hardware"]].iloc[positions[:1]])[0]
        if (first["route"], first["hardware"]) not in covered:
            found.append(_without_a_limit(rows.iloc[positions]))
    return sorted(found, key=lambda link: _ROUTES.index(link.route))


def _on_links(table: pd.DataFrame) -> pd.DataFrame:
    """Return the measured rows that crossed a link, with its `route` and their rate `gb_s`."""
    rows = row_kinds.measured(table)
    rows = rows[~rows["placement"].isin(list(CAVEATS)) & (rows["source"] != TRACED)]
    rows = rows[(rows["algbw_gb_s"].fillna(0) > 0) & ~row_kinds.is_total(rows).fillna(False)]
    hosts = rows["hosts"].fillna(1).to_numpy(int)
    has_busbw = (rows["busbw_gb_s"].fillna(0) > 0).to_numpy(bool)
    routes = {
        _OF_MORE: hosts > 2,
        _OF_A_PAIR: hosts == 2,
        **{route: rows["operation"].isin([name]) for name, route in _OF_COPIES.items()},
        _WITHIN_A_NODE: has_busbw,
    }
    rows = rows.assign(
        route=np.select([np.asarray(mask, bool) for mask in routes.values()], list(routes), ""),
        gb_s=rows["busbw_gb_s"].where(has_busbw, rows["algbw_gb_s"]),
    )
    return rows[(rows["route"] != "") & (rows["operation_family"] != families.OFFLOAD)]


def _with_a_limit(rows: pd.DataFrame) -> Link:
    """Show the largest size, or the largest that missed its limit, where it ran worst."""
    missed = rows[rows["missed"]]
    shown = _at_the_largest_size(missed if len(missed) else rows)
    worst = shown.iloc[[int((shown["gb_s"] / shown["limit"]).argmin())]]
    return _link(worst, rows, float(worst["limit"].iloc[0]), _place_count(missed))


def _without_a_limit(rows: pd.DataFrame) -> Link:
    """Show the fastest test at the largest size, where it ran slowest."""
    rows = _at_the_largest_size(rows)
    tests = grouping.codes(rows, ["operation", "variant", "strategy", "transfer", "ranks"])
    rows = rows[tests == rows["gb_s"].groupby(tests).median().idxmax()]
    return _link(rows.iloc[[int(rows["gb_s"].argmin())]], rows, None, 0)


def _at_the_largest_size(rows: pd.DataFrame) -> pd.DataFrame:
    sizes = rows["size_bytes"].fillna(0)
    return rows.iloc[np.flatnonzero(sizes == sizes.max())]


def _link(worst: pd.DataFrame, rows: pd.DataFrame, limit: float | None, missed: int) -> Link:
    row = to_rows(worst)[0]
    if row["route"] in _OF_COPIES.values():
        named = ["variant", "transfer", "size_bytes"]
    else:
        named = ["operation", "strategy", "ranks", "size_bytes"]
    member = members.members_of(worst.assign(host_names=worst[NODES]))[0]
    count = _place_count(rows)
    return Link(
        route=row["route"],
        hardware=row["hardware"],
        operation=row["operation"],
        test=naming.labels(worst, named)[0],
        is_bus_bandwidth=bool(row["busbw_gb_s"]),
        measured_gb_s=row["gb_s"],
        nominal_gb_s=row["link_gb_s"],
        expected_gb_s=limit,
        slowest=member.name,
        places=counted(count, member.noun) if count > 1 else "",
        missed_places=missed,
    )


def _place_count(rows: pd.DataFrame) -> int:
    return len(set(members.members_of(rows.assign(host_names=rows[NODES]))))
