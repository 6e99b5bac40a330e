"""What a curve of rates against sizes comes to: latency, peak, dips and a lasting fall."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.analysis.table import grouping, members, naming, nodes
from runner.model import families
from runner.model.figure.names import Names
from runner.results.saved import NODES

_DIP = 0.8  # of the lower of the best rates on either side
_FALL = 2 / 3  # of the peak; libraries lose up to a quarter where they change their protocol
_STILL_RISING = 1.15  # the last size's rate, over the best rate before it
_WIDEST_GAP = 16  # between two sizes, as a factor, for interpolating the half of the peak
_LATENCY_BYTES = 4096  # above this, moving the bytes is a noticeable part of the time

Sizes = npt.NDArray[np.int64]
Rates = npt.NDArray[np.float64]


class Fall(NamedTuple):
    first_size: int  # of the sizes that stay low
    last_size: int  # the curve's largest size
    rate: float  # at the largest size


class Dip(NamedTuple):
    size: int
    share: float  # of the rates around it


@dataclass(frozen=True, kw_only=True)
class Curve:
    name: str
    rows: pd.Index
    nodes: tuple[str, ...]
    workload: int  # the same number for curves of one operation over like groups of nodes
    twin: int  # the same number for a curve in place and the same curve out of place
    place: str  # "in place", "out of place", or neither
    through_caches: bool  # memory sets the rate, so a fall only shows that a cache was left
    is_bus_bandwidth: bool
    smallest: int
    first_time: float
    peak: float
    peak_size: int
    half_size: int | None  # where the rate reaches half of the peak
    still_rising: bool
    dips: list[Dip]
    fall: Fall | None

    @property
    def latency(self) -> float | None:
        return self.first_time if self.smallest <= _LATENCY_BYTES else None


def curves_of(family: pd.DataFrame, users: Names | None = None) -> list[Curve]:
    """Return the curves of two or more sizes among one family's pooled rows."""
    table = family[(family["size_bytes"].fillna(0) > 0) & (family["algbw_gb_s"] > 0)]
    axes = grouping.axes_of(table)
    table = table.assign(curve=grouping.codes(table, axes)).sort_values(["curve", "size_bytes"])

    # There can be thousands of curves, so the loop below works on plain arrays.
    names = naming.names(table, axes, users=users)
    hosts = table[NODES].to_numpy(object)
    counts = table["members"].to_numpy(int)
    nouns = table["member"].to_numpy(object)
    workloads = grouping.codes(table, ["operation", "hosts", "group"])
    twins = grouping.codes(table, [axis for axis in axes if axis != "in_place"])
    places = grouping.labels(table, ["in_place"])
    through_caches = (_stays_in_one_memory(table) | _is_pageable(table)).to_numpy(bool)
    has_busbw = (table["busbw_gb_s"].fillna(0) > 0).to_numpy(bool)
    all_sizes = table["size_bytes"].to_numpy(np.int64)
    times = table["time_s"].to_numpy()
    all_rates = table["busbw_gb_s"].where(table["busbw_gb_s"] > 0, table["algbw_gb_s"]).to_numpy()
    # A size counts as low only if even its better quartile is. The quartiles of many nodes are
    # no noise, though: what half of the nodes show is a finding.
    at_better_quartile = all_rates * times / table["time_p25_s"].fillna(table["time_s"]).to_numpy()
    generous_rates = np.where(counts > 1, all_rates, at_better_quartile)

    curves = []
    for rows in grouping.groups(table, ["curve"]):
        first = rows[0]
        sizes = all_sizes[rows]
        rates = all_rates[rows]
        if sizes[0] == sizes[-1]:
            continue
        name = names[first]
        if pooled := members.how_many(counts[rows], nouns[first]):
            name += f", median of {pooled}"
        curves.append(
            Curve(
                name=name,
                rows=table.index[rows],
                nodes=nodes.split(hosts[first]),
                workload=int(workloads[first]),
                twin=int(twins[first]),
                place=places[first],
                through_caches=bool(through_caches[first]),
                is_bus_bandwidth=bool(has_busbw[first]),
                smallest=int(sizes[0]),
                first_time=float(times[first]),
                peak=float(rates.max()),
                peak_size=int(sizes[rates.argmax()]),
                half_size=_size_at_half_the_peak(sizes, rates),
                still_rising=bool(rates[-1] > _STILL_RISING * rates[:-1].max()),
                dips=_dips(sizes, rates, generous_rates[rows]),
                fall=_fall(sizes, rates, generous_rates[rows]),
            )
        )
    return curves


def _stays_in_one_memory(table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows that stay within one host's or one GPU's memory."""
    one_device = table["placement"].isin(["cpu", "shared"]) | (table["ranks"].fillna(2) == 1)
    to_the_host = (table["src"] == "host") | (table["dst"] == "host")
    to_the_host &= table["placement"] != "cpu"  # there, blocks move within host memory
    local = (one_device & ~to_the_host) | (table["operation_family"] == families.MEMCPY)
    return local & (table["hosts"].fillna(1) == 1)


def _is_pageable(table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the copies whose host memory is not pinned, so that the CPU must copy or pin it."""
    with_the_host = table["operation"].isin(["host_to_device", "device_to_host"])
    return with_the_host & table["transfer"].isin(["pageable", "staged", "registered"])


def _size_at_half_the_peak(sizes: Sizes, rates: Rates) -> int | None:
    """Interpolate on log scales. Return None unless two close sizes lie around the answer."""
    half = rates.max() / 2
    reached = int((rates >= half).argmax())
    if reached == 0 or sizes[reached] > _WIDEST_GAP * sizes[reached - 1]:
        return None
    around = slice(reached - 1, reached + 1)
    return int(np.exp(np.interp(np.log(half), np.log(rates[around]), np.log(sizes[around]))))


def _dips(sizes: Sizes, rates: Rates, generous_rates: Rates) -> list[Dip]:
    best_up_to_here = np.maximum.accumulate(rates)
    around = np.minimum(best_up_to_here, _best_from_here_on(rates))
    low = np.flatnonzero(generous_rates < _DIP * around)
    return [Dip(int(sizes[at]), float(rates[at] / around[at])) for at in low]


def _fall(sizes: Sizes, rates: Rates, generous_rates: Rates) -> Fall | None:
    low = _best_from_here_on(generous_rates) < _FALL * rates.max()
    if not low.any():
        return None
    return Fall(first_size=int(sizes[low][0]), last_size=int(sizes[-1]), rate=float(rates[-1]))


def _best_from_here_on(rates: Rates) -> Rates:
    return np.maximum.accumulate(rates[::-1])[::-1]
