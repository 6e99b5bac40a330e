"""Find the points at which a side's runs fall into a fast and a slow group."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_APART = 6  # standard deviations within the groups; one normal group rarely has such a gap
_CHANCE = 0.005  # for each side


class Groups(NamedTuple):
    erratic: "pd.Series[str]"  # by `key`: a description, or else an empty text
    counts: "pd.Series[int]"  # of runs, by `key`
    had_blip: "pd.Series[bool]"  # by `key`
    runs: pd.DataFrame  # without blips: single runs far slower than the others at their point
    fast_runs: pd.DataFrame  # without any slow group
    reach: "pd.Series[float]"  # by `key`: its curve's largest blip, if blips could hit all its runs


def two_groups(runs: pd.DataFrame, limit: float, side: str) -> Groups:
    """Split each point's runs at their widest gap. Times are logarithms."""
    ordered = runs.sort_values(["key", "time"])
    keys, times = ordered["key"], ordered["time"]
    gaps = times.groupby(keys).diff().fillna(0)
    is_slow = (gaps == gaps.groupby(keys).transform("max")).groupby(keys).cummax()
    centres = times.groupby([keys, is_slow]).transform("mean")
    count, slow = keys.groupby(keys).size(), is_slow.groupby(keys).sum()
    curves = ordered["curve"].groupby(keys).first()
    within = (((times - centres) ** 2).groupby(keys).sum() / (count - 2).where(count > 2)) ** 0.5
    within = within.clip(lower=within.groupby(curves).transform("median"))
    split = gaps.groupby(keys).max() > (_APART * within).clip(lower=limit)
    factor = np.exp(centres.groupby(keys).max() - centres.groupby(keys).min())
    by_curve = split.groupby(curves)
    neighbour = by_curve.shift(1, fill_value=False) | by_curve.shift(-1, fill_value=False)
    no_blip = (slow > 1) | neighbour | ~curves.duplicated(False)
    # Chance often sets a run or two apart, but not by twice the threshold.
    erratic = split & (
        (np.minimum(slow, count - slow) > 2) | (no_blip & (np.log(factor) > 2 * limit))
    )
    texts = {
        key: f"{side} is erratic: {slow[key]} of {count[key]} runs at {factor[key]:.2f}× the time"
        for key in erratic.index[erratic]
    }
    blip = split & (slow == 1)
    is_blip = is_slow & keys.map(blip)
    # A run that is slow nearly throughout says nothing of how often single points are hit.
    by_chance = is_blip & (
        is_blip.groupby([ordered["curve"], ordered["run_number"]]).transform("mean") < 0.75
    )
    rate = curves.map(by_chance.groupby(ordered["curve"]).mean())
    could_fill_a_point = rate**count * len(count) > _CHANCE
    return Groups(
        pd.Series(texts, curves.index, str).fillna(""),
        count,
        blip & ~erratic,
        runs[~is_blip.reindex(runs.index)],
        runs[~(is_slow & keys.map(split)).reindex(runs.index)],
        np.log(factor).where(blip & could_fill_a_point).groupby(curves).transform("max"),
    )
