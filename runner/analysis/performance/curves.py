"""What a curve over sizes comes to: latency, peak, the size at half of it, dips and a fall."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.analysis.table import grouping, pooling

_DIP = 0.8  # of the lower of the best rates on either side
_FALL = 2 / 3  # of the peak; libraries lose up to a quarter where they change their protocol
_WIDEST_GAP = 16  # between two sizes, as a factor, for interpolating the half of the peak
_LATENCY_BYTES = 4096  # above this, moving the bytes is a noticeable part of the time


class Fall(NamedTuple):
    size: int  # the first of the sizes that stay low
    rate: float  # the best among those
    lasting: bool  # whether more than the last size shows it


@dataclass(frozen=True)
class Curve:
    name: str
    rows: pd.Index
    job: int  # the same number for curves of one operation over like groups of nodes
    twin: int  # the same number for a curve in place and out of place
    place: str  # "in place", "out of place", or neither
    through_caches: bool  # no link is measured, so a fall is that of leaving a cache
    smallest: int
    first_time: float
    peak: float
    peak_size: int
    half_size: int | None  # interpolated; None unless two close sizes lie around it
    still_rising: bool
    dips: list[tuple[int, float]]  # size, and its rate as a share of the rates around it
    fall: Fall | None

    @property
    def latency(self) -> float | None:
        return self.first_time if self.smallest <= _LATENCY_BYTES else None


def summarise(table: pd.DataFrame) -> list[Curve]:
    """The curves of two or more sizes among measured rows of one family."""
    table = table[(table["size_bytes"].fillna(0) > 0) & (table["algbw_gb_s"] > 0)]
    own = grouping.of(table)
    table = table.assign(curve=grouping.codes(table, own)).sort_values(["curve", "size_bytes"])
    names = grouping.names(table, own)
    counts, nouns = table.reindex(columns=["members", "member"]).fillna(1).to_numpy(object).T
    jobs = grouping.codes(table, ["operation", "hosts", "group"])
    twins = grouping.codes(table, [axis for axis in own if axis != "in_place"])
    places = grouping.labels(table, ["in_place"])
    through_caches = _through_caches(table).to_numpy(bool)
    all_sizes, times = table["size_bytes"].to_numpy(np.int64), table["time_s"].to_numpy()
    all_rates = table["busbw_gb_s"].where(table["busbw_gb_s"] > 0, table["algbw_gb_s"]).to_numpy()
    upper_rates = all_rates * times / table["time_p25_s"].fillna(table["time_s"]).to_numpy()
    # Many nodes' quartiles are no noise: what half of the nodes show is a finding.
    upper_rates = np.where(counts > 1, all_rates, upper_rates)
    curves = []
    for rows in grouping.groups(table, ["curve"]):
        first, sizes, rates = rows[0], all_sizes[rows], all_rates[rows]
        if sizes[0] == sizes[-1]:
            continue
        top = int(rates.argmax())
        reached = int((rates >= rates[top] / 2).argmax())
        half = None
        if reached and sizes[reached] <= _WIDEST_GAP * sizes[reached - 1]:
            span = slice(reached - 1, reached + 1)
            half = int(
                np.exp(np.interp(np.log(rates[top] / 2), np.log(rates[span]), np.log(sizes[span])))
            )
        around = np.minimum(np.maximum.accumulate(rates), _best_from_here(rates))
        low = np.flatnonzero(upper_rates[rows] < _DIP * around)
        members = pooling.members(counts[rows], nouns[first])
        curves.append(
            Curve(
                names[first] + (f", median of {members}" if members else ""),
                table.index[rows],
                int(jobs[first]),
                int(twins[first]),
                places[first],
                bool(through_caches[first]),
                int(sizes[0]),
                float(times[first]),
                float(rates[top]),
                int(sizes[top]),
                half,
                bool(rates[-1] > 1.15 * rates[:-1].max()),
                [(int(sizes[at]), float(rates[at] / around[at])) for at in low],
                _fall(sizes, rates, upper_rates[rows]),
            )
        )
    return curves


def _through_caches(table: pd.DataFrame) -> "pd.Series[bool]":
    """Rows that stay within one host's or one GPU's memory."""
    one_device = table["placement"].isin(["cpu", "shared"]) | (table["ranks"].fillna(2) == 1)
    to_the_host = (table["src"] == "host") | (table["dst"] == "host")
    local = (one_device & ~to_the_host) | (table["operation"] == "memcpy")
    return local & (table["hosts"].fillna(1) == 1)


def _best_from_here(rates: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
    return np.maximum.accumulate(rates[::-1])[::-1]


def _fall(
    sizes: npt.NDArray[np.int64], rates: npt.NDArray[np.float64], upper: npt.NDArray[np.float64]
) -> Fall | None:
    low = _best_from_here(upper) < _FALL * rates.max()
    if not low.any():
        return None
    return Fall(int(sizes[low][0]), float(rates[low].max()), bool(low.sum() > 1))
