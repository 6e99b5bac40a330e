"""Which way of doing a job is fastest at each size."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from runner.analysis import axes
from runner.model.axes import METHOD

_TIE = 1.03  # closer than this is a tie, however tight the samples
_ALSO_METHOD = {
    "collectives": ("variant",),
    "copies": (),
    "operations": ("variant",),
    "memcpy": ("variant", "ranks", "placement", "hardware"),
}


@dataclass(frozen=True)
class Ranking:
    job: str
    size: int
    winners: tuple[str, ...]  # several are a tie within noise
    margin: float | None  # how many times slower the best of the rest is
    rows: list[int]  # the winners' index labels


def rankings(table: pd.DataFrame, family: str) -> list[Ranking]:
    if family not in _ALSO_METHOD:
        return []
    table = table[~axes.over_sockets(table) & (table["requested_bytes"].fillna(0) > 0)]
    table = table.assign(place=axes.codes(table, ["operation"]))
    table = table.sort_values(["place", "requested_bytes", "time_s"], kind="stable")
    method = [axis for axis in axes.of(table) if axis in (*METHOD, *_ALSO_METHOD[family])]
    job = axes.comparable(table, but=method)
    differing = axes.distinguishing(table, method, given=job)
    if differing in ([], ["in_place"]):
        return []
    names = axes.labels(table, differing)
    jobs = axes.names(table, job)
    sizes, times = table["requested_bytes"].to_numpy(np.int64), table["time_s"].to_numpy()
    low, high = (
        table[name].fillna(table["time_s"]).to_numpy() for name in ("time_p25_s", "time_p75_s")
    )
    result = []
    for rows in axes.groups(table, [*job, "requested_bytes"]):
        if len(rows) > 1:
            best = rows[0]
            tied = (low[rows] <= high[best]) | (times[rows] <= _TIE * times[best])
            margin = float(times[rows[~tied][0]] / times[best]) if not tied.all() else None
            winners = tuple(sorted(names[rows[tied]]))
            result.append(
                Ranking(
                    jobs[best], int(sizes[best]), winners, margin, list(table.index[rows[tied]])
                )
            )
    return result
