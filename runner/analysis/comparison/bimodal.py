"""Find the points at which a side's runs fall into a fast and a slow group.

Runs of 1, 1, 1, 5, 5 and 5 ms make the side *erratic* at that point. In runs of 1, 1, 1, 1 and
5 ms, the slow run is a *blip*, which the comparison leaves out. Times are logarithms, and
intervals.py describes the table of `runs`.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_APART = 6  # standard deviations within the groups; one normal group rarely has such a gap
_CHANCE = 0.005  # for each side, that blips hit every run of some point
_NEARLY_ALL = 0.75  # of a curve's sizes


class Groups(NamedTuple):
    """One side's groups. Each series is indexed by `key`."""

    erratic: "pd.Series[str]"  # a description, or an empty text where the side is not erratic
    counts: "pd.Series[int]"  # of runs
    had_blip: "pd.Series[bool]"
    runs: pd.DataFrame  # without blips
    fast_runs: pd.DataFrame  # without any slow group
    largest_blip: "pd.Series[float]"  # on the point's curve; NaN if blips are rare there


class _Split(NamedTuple):
    """Each point's runs, cut at their widest gap. All but `is_slow_run` are indexed by `key`."""

    is_slow_run: "pd.Series[bool]"  # for each run: whether it lies above the gap
    is_clear: "pd.Series[bool]"  # the gap is wide enough to part two groups
    run_count: "pd.Series[int]"
    slow_count: "pd.Series[int]"
    factor: "pd.Series[float]"  # the slow group's time over the fast group's; not a logarithm
    curve: "pd.Series[int]"


def two_groups(runs: pd.DataFrame, limit: float, side: str) -> Groups:
    """Return the groups of `side`, which is BASE or NEW. A gap must exceed `limit` to count."""
    ordered = runs.sort_values(["key", "time"])
    split = _split_at_widest_gap(ordered, limit)
    is_erratic = _is_erratic(split, limit)
    descriptions = {
        key: f"{side} is erratic: {split.slow_count[key]} of {split.run_count[key]} runs "
        f"at {split.factor[key]:.2f}× the time"
        for key in is_erratic.index[is_erratic]
    }
    has_blip = split.is_clear & (split.slow_count == 1)
    is_blip = split.is_slow_run & ordered["key"].map(has_blip)
    is_in_slow_group = split.is_slow_run & ordered["key"].map(split.is_clear)
    has_common_blip = has_blip & _blips_are_common(ordered, is_blip, split)
    blip_sizes: Any = np.log(split.factor.where(has_common_blip))
    return Groups(
        erratic=pd.Series(descriptions, split.curve.index, str).fillna(""),
        counts=split.run_count,
        had_blip=has_blip & ~is_erratic,
        runs=runs[~is_blip.reindex(runs.index)],
        fast_runs=runs[~is_in_slow_group.reindex(runs.index)],
        largest_blip=blip_sizes.groupby(split.curve).transform("max"),
    )


def _split_at_widest_gap(ordered: pd.DataFrame, limit: float) -> _Split:
    """Cut each point's runs in two. `ordered` has each point's runs from fastest to slowest."""
    keys, times = ordered["key"], ordered["time"]
    gap_below = times.groupby(keys).diff().fillna(0)
    follows_widest_gap = gap_below == gap_below.groupby(keys).transform("max")
    is_slow_run = follows_widest_gap.groupby(keys).cummax()
    group_mean = times.groupby([keys, is_slow_run]).transform("mean")
    count = keys.groupby(keys).size()
    curve = ordered["curve"].groupby(keys).first()

    squares = ((times - group_mean) ** 2).groupby(keys).sum()
    degrees_of_freedom = (count - 2).where(count > 2)
    deviation = (squares / degrees_of_freedom) ** 0.5
    # A few runs may agree by luck, so no point counts as steadier than its curve's median point.
    deviation = deviation.clip(lower=deviation.groupby(curve).transform("median"))
    least_gap = (_APART * deviation).clip(lower=limit)
    return _Split(
        is_slow_run=is_slow_run,
        is_clear=gap_below.groupby(keys).max() > least_gap,
        run_count=count,
        slow_count=is_slow_run.astype(int).groupby(keys).sum(),
        factor=np.exp(group_mean.groupby(keys).max() - group_mean.groupby(keys).min()),
        curve=curve,
    )


def _is_erratic(split: _Split, limit: float) -> "pd.Series[bool]":
    """Return True for the points whose two groups are not due to chance.

    Three runs in each group are enough. Chance often sets a run or two apart, but not by twice the
    threshold. A single slow run also needs two groups at a neighbouring size, if there is one.
    """
    both_have_three = np.minimum(split.slow_count, split.run_count - split.slow_count) > 2
    are_far_apart = np.log(split.factor) > 2 * limit
    by_curve = split.is_clear.groupby(split.curve)
    neighbour_is_split = by_curve.shift(1, fill_value=False) | by_curve.shift(-1, fill_value=False)
    is_only_size = ~split.curve.duplicated(keep=False)
    is_more_than_a_blip = (split.slow_count > 1) | neighbour_is_split | is_only_size
    return split.is_clear & (both_have_three | (is_more_than_a_blip & are_far_apart))


def _blips_are_common(
    ordered: pd.DataFrame, is_blip: "pd.Series[bool]", split: _Split
) -> "pd.Series[bool]":
    """Return True for the points whose curve has so many blips that they could hit every run.

    If blips hit one run in ten, they hit both runs of one point in a hundred. That point then looks
    like a real change.
    """
    # A run that is slow at nearly all sizes says nothing of how often single points are hit.
    share_of_its_run = is_blip.groupby([ordered["curve"], ordered["run_number"]]).transform("mean")
    is_by_chance = is_blip & (share_of_its_run < _NEARLY_ALL)
    blip_rate = split.curve.map(is_by_chance.groupby(ordered["curve"]).mean())
    chance_at_one_point = blip_rate**split.run_count
    return chance_at_one_point * len(split.run_count) > _CHANCE
