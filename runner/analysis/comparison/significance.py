"""Is a matched point faster, slower, the same or inconclusive? Times are logarithms throughout."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.comparison.bimodal import two_groups
from runner.analysis.comparison.intervals import ASSUMED_NOISE, intervals
from runner.analysis.table import scatter
from runner.model.errors import UsageError, brief

VERDICTS = ("slower", "faster", "inconclusive", "same")
_HOST_BOUND = 1e-4  # seconds; a GPU call this short, on the host's clock, is mostly its launch


@dataclass(frozen=True)
class Rules:
    threshold: float = 0.1
    noise: float | None = None  # the user says that one run's standard deviation is at least this
    strict: bool = False  # a point that NEW lacks is a regression

    @classmethod
    def parse(cls, threshold: object, noise: object, strict: bool) -> "Rules":
        stated = None if noise is None else _share(str(noise), "--noise")
        return cls(_share(str(threshold), "--threshold"), stated, strict)


def _share(text: str, option: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = -1
    if not 0 < value < 1000:
        raise UsageError(f"{option} {brief(text)}: write a share above 0, such as 5% or 0.05")
    return value / 100 if text.endswith("%") or value >= 1 else value


def judge(
    base_rows: pd.DataFrame,
    new_rows: pd.DataFrame,
    points: pd.DataFrame,
    rules: Rules,
    same_host: bool,
) -> dict[str, Any]:
    """Columns for `points`, which is indexed by `key` and sorted by `curve` and size."""
    base, new = (_runs(rows, points, same_host) for rows in (base_rows, new_rows))
    curves, limit = points["curve"], np.log1p(rules.threshold)
    long = curves[curves.groupby(curves).transform("size") > 2].unique()
    tests = max(len(points) + len(long), 1)
    before, after = two_groups(base, limit, "BASE"), two_groups(new, limit, "NEW")
    found = intervals(before.runs, after.runs, rules.noise, tests)
    base_curves, new_curves = _whole_curves(before.fast_runs, after.fast_runs, found["noise"], long)
    whole = intervals(base_curves, new_curves, rules.noise, tests)
    change, by_means = found["change"], _direction(found, limit)
    # A side that has become unsteady as well as slow would hide behind its own scatter.
    worse = _direction(intervals(before.runs, _best(new), rules.noise, tests), limit) > 0
    better = _direction(intervals(_best(base), after.runs, rules.noise, tests), limit) < 0
    way = by_means.where(by_means != 0, worse.astype(int) - better.astype(int))
    way = way.where(way == np.sign(change), 0)
    beyond = change.abs() > limit
    one_run = (before.counts == 1) | (after.counts == 1)
    like_a_blip = change.abs() - found["margin"] < after.reach.where(change > 0, before.reach)
    doubled = 2 * found["margin"] * (rules.noise or ASSUMED_NOISE) / found["noise"]
    lone = (one_run | like_a_blip) & (way != 0)
    lone &= ~_confirmed(way, curves, points["size"], one_run & (change.abs() > doubled))
    with_curve = beyond & (curves.map(_direction(whole, limit)) == np.sign(change))
    # Two one-sided tests. All points must pass for the whole to, so they need no correction.
    equivalent = change.abs() + found["one_sided_margin"] <= limit
    erratic = _joined(after.erratic, before.erratic)
    changed = np.where(change > 0, "slower", "faster")
    cases = [
        ((by_means != 0) & ~lone, changed, "beyond the threshold and the noise"),
        ((way != 0) & ~lone, changed, "beyond the threshold and the noise even at the best run"),
        (with_curve, changed, "beyond the threshold, as is its whole curve"),
        (lone & one_run, "inconclusive", "one run, and no other size agrees"),
        (lone, "inconclusive", "no larger than its curve's blips, and no other size agrees"),
        (erratic != "", "inconclusive", ""),
        (equivalent, "same", "shown to be within the threshold"),
        (beyond & (change.abs() > found["margin"]), "inconclusive", "the host's speed changed too"),
        (beyond, "inconclusive", "beyond the threshold, but within the noise"),
    ]
    holds, verdicts, reasons = (list(column) for column in zip(*cases, strict=True))
    reason = np.select(holds, reasons, "within the threshold, but the noise could hide more")
    blip = (before.had_blip | after.had_blip).map({True: "a blip is left out", False: ""})
    return {
        "base_s": np.exp(found["base"]),
        "new_s": np.exp(found["base"] + change),
        "ratio": np.exp(change),
        "ratio_low": np.exp(found["low"]),
        "ratio_high": np.exp(found["high"]),
        "verdict": np.select(holds, verdicts, "inconclusive"),
        "reason": _joined(_joined(pd.Series(reason, points.index, str), erratic), blip.astype(str)),
        "erratic": erratic,
        "base_runs": before.counts,
        "new_runs": after.counts,
        "run_noise": found["noise"],
    }


def _runs(rows: pd.DataFrame, points: pd.DataFrame, same_host: bool) -> pd.DataFrame:
    short = (points["timing"] != "device") & (points["time_s"] < _HOST_BOUND)
    host_bound = points.index[same_host & ((points["placement"] == "cpu") | short)]
    rows = rows[rows["key"].isin(points.index)].reset_index(drop=True)
    control = rows["control_s"].where(rows["key"].isin(host_bound) & (rows["control_s"] > 0))
    return rows[["key", "curve", "run_number"]].assign(
        time=np.log(rows["time_s"]),
        control=np.log(control),
        deviation=scatter.of_samples(rows),
    )


def _best(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.loc[runs.groupby("key")["time"].idxmin()]


def _whole_curves(
    base: pd.DataFrame, new: pd.DataFrame, noise: "pd.Series[float]", curves: Any
) -> Iterator[pd.DataFrame]:
    """For each side, each run of a curve as one point: the median of its changes against BASE."""
    centres = base.groupby("key")["time"].mean()
    for side in (base, new):
        runs = side[side["curve"].isin(curves)]
        by_run = runs.assign(
            time=runs["time"] - runs["key"].map(centres), deviation=runs["key"].map(noise)
        ).groupby(["curve", "run_number"])
        whole = by_run[["time", "deviation"]].median().assign(control=by_run["control"].mean())
        whole["deviation"] *= np.sqrt(np.pi / 2 / by_run.size())  # a median's standard error
        yield whole.reset_index().assign(key=lambda table: table["curve"])


def _direction(found: pd.DataFrame, limit: float) -> "pd.Series[int]":
    slower = (found["change"] > limit) & (found["low"] > 0)
    faster = (found["change"] < -limit) & (found["high"] < 0)
    return slower.astype(int) - faster.astype(int)


def _confirmed(way: "pd.Series[int]", curves: Any, sizes: Any, large: Any) -> Any:
    """By a neighbouring size, any two others, or the same size on most curves and three or more."""
    by_curve = way.groupby(curves)
    neighbour = (by_curve.shift(1) == way) | (by_curve.shift(-1) == way)
    several = way.groupby([curves, way]).transform("size") > 2
    across = way.groupby([sizes, way]).transform("size")
    most = across > (way.groupby(sizes).transform("size") / 2).clip(lower=2)
    return neighbour | several | most.fillna(False) | ((by_curve.transform("size") == 1) & large)


def _joined(first: "pd.Series[str]", second: "pd.Series[str]") -> "pd.Series[str]":
    return (first + "; " + second).str.strip("; ")
