"""Decide whether each matched point is faster, slower, the same or inconclusive.

Times are logarithms throughout. A point's *direction* is 1 if it is shown to be slower, -1 if it is
shown to be faster, and otherwise 0. docs/statistics.md describes the method.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from runner.analysis.comparison.bimodal import Groups, two_groups
from runner.analysis.comparison.intervals import ASSUMED_NOISE, intervals
from runner.analysis.table import scatter
from runner.model.errors import UsageError, brief

VERDICTS = ("slower", "faster", "inconclusive", "same")
_HOST_BOUND = 1e-4  # seconds; a GPU call this short, on the host's clock, is mostly its launch


@dataclass(frozen=True)
class Criteria:
    """What the user counts as a regression."""

    threshold: float = 0.1
    noise: float | None = None  # the user says that one run's standard deviation is at least this
    strict: bool = False  # a point that NEW lacks is a regression

    @classmethod
    def parse(cls, threshold: object, noise: object, strict: bool) -> "Criteria":
        stated = None if noise is None else _parse_share(str(noise), "--noise")
        return cls(_parse_share(str(threshold), "--threshold"), stated, strict)

    @property
    def limit(self) -> float:
        """The threshold, as a change in the logarithm of the time."""
        return float(np.log1p(self.threshold))


def _parse_share(text: str, option: str) -> float:
    """Return 0.05 for any of `5%`, `5` and `0.05`."""
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = -1
    if not 0 < value < 1000:
        raise UsageError(f"{option} {brief(text)}: write a share above 0, such as 5% or 0.05")
    is_percent = text.endswith("%") or value >= 1
    return value / 100 if is_percent else value


class _Evidence(NamedTuple):
    """What the tests show. Each field has a value for each point."""

    by_means: "pd.Series[int]"  # the direction that the two sides' means show
    by_means_or_best_run: "pd.Series[int]"  # if the means show none, a best run's direction
    by_curve: "pd.Series[int]"  # the direction of the point's whole curve
    has_one_run: "pd.Series[bool]"  # on either side
    may_be_chance: "pd.Series[bool]"  # the direction needs other points to agree, and none do


def judge(
    base_rows: pd.DataFrame,
    new_rows: pd.DataFrame,
    points: pd.DataFrame,
    criteria: Criteria,
    same_host: bool,
) -> dict[str, Any]:
    """Return new columns for `points`, which is indexed by `key` and sorted by `curve` and size."""
    base_runs = _runs(base_rows, points, same_host)
    new_runs = _runs(new_rows, points, same_host)
    base = two_groups(base_runs, criteria.limit, "BASE")
    new = two_groups(new_runs, criteria.limit, "NEW")

    # Each point is a test, and so is each curve of three or more sizes.
    curves = points["curve"]
    long_curves = curves[curves.groupby(curves).transform("size") > 2].unique()
    tests = max(len(points) + len(long_curves), 1)

    def direction_between(before: pd.DataFrame, after: pd.DataFrame) -> "pd.Series[int]":
        return _direction(intervals(before, after, criteria.noise, tests), criteria.limit)

    changes = intervals(base.runs, new.runs, criteria.noise, tests)
    by_means = _direction(changes, criteria.limit)

    # A side that has become unsteady as well as slow would hide behind its own scatter. So the
    # slower side's best run is also tested against the other side's scatter alone.
    new_is_slower_at_best = direction_between(base.runs, _best_runs(new_runs)) > 0
    base_is_slower_at_best = direction_between(_best_runs(base_runs), new.runs) < 0
    by_best_run = new_is_slower_at_best.astype(int) - base_is_slower_at_best.astype(int)
    by_means_or_best_run = by_means.where(by_means != 0, by_best_run)
    by_means_or_best_run = by_means_or_best_run.where(
        by_means_or_best_run == np.sign(changes["change"]), 0
    )

    base_means = base.fast_runs.groupby("key")["time"].mean()
    by_curve = direction_between(
        _curves_as_points(base.fast_runs, long_curves, base_means, changes["noise"]),
        _curves_as_points(new.fast_runs, long_curves, base_means, changes["noise"]),
    )

    # One run proves little, and neither does a change that blips (lone slow runs) could have made.
    has_one_run = (base.counts == 1) | (new.counts == 1)
    needs_agreement = (has_one_run | _is_like_a_blip(changes, base, new)) & (
        by_means_or_best_run != 0
    )
    is_exempt = has_one_run & _is_large_for_a_single_size(changes, curves, criteria)
    evidence = _Evidence(
        by_means=by_means,
        by_means_or_best_run=by_means_or_best_run,
        by_curve=curves.map(by_curve),
        has_one_run=has_one_run,
        may_be_chance=needs_agreement
        & ~(_other_points_agree(by_means_or_best_run, points) | is_exempt),
    )
    return _columns(changes, evidence, base, new, criteria.limit)


def _columns(
    changes: pd.DataFrame, evidence: _Evidence, base: Groups, new: Groups, limit: float
) -> dict[str, Any]:
    erratic = _joined(new.erratic, base.erratic)
    verdicts, reasons = _verdicts_and_reasons(changes, evidence, erratic != "", limit)
    blip_note = (base.had_blip | new.had_blip).map({True: "a blip is left out", False: ""})
    return {
        "base_s": np.exp(changes["base"]),
        "new_s": np.exp(changes["base"] + changes["change"]),
        "ratio": np.exp(changes["change"]),
        "ratio_low": np.exp(changes["low"]),
        "ratio_high": np.exp(changes["high"]),
        "verdict": verdicts,
        "reason": _joined(_joined(reasons, erratic), blip_note.astype(str)),
        "erratic": erratic,
        "base_is_erratic": base.erratic != "",
        "new_is_erratic": new.erratic != "",
        "base_runs": base.counts,
        "new_runs": new.counts,
        "run_noise": changes["noise"],
    }


def _verdicts_and_reasons(
    changes: pd.DataFrame, evidence: _Evidence, is_erratic: "pd.Series[bool]", limit: float
) -> tuple[Any, "pd.Series[str]"]:
    change, may_be_chance = changes["change"], evidence.may_be_chance
    beyond_threshold = change.abs() > limit
    beyond_noise = change.abs() > changes["margin"]
    shown_by_means = (evidence.by_means != 0) & ~may_be_chance
    shown_by_best_run = (evidence.by_means_or_best_run != 0) & ~may_be_chance
    shown_by_curve = beyond_threshold & (evidence.by_curve == np.sign(change))
    # This is an equivalence test (two one-sided tests). A comparison is "the same" only if every
    # point is, so these tests need no correction for their number.
    is_equivalent = change.abs() + changes["one_sided_margin"] <= limit

    changed = np.where(change > 0, "slower", "faster")
    unclear = "inconclusive"
    cases = [  # a point gets the verdict and the reason of the first case that holds
        (shown_by_means, changed, "beyond the threshold and the noise"),
        (shown_by_best_run, changed, "beyond the threshold and the noise even at the best run"),
        (shown_by_curve, changed, "beyond the threshold, as is its whole curve"),
        (may_be_chance & evidence.has_one_run, unclear, "one run, and no other size agrees"),
        (may_be_chance, unclear, "no larger than its curve's blips, and no other size agrees"),
        (is_erratic, unclear, ""),  # the caller adds a description
        (is_equivalent, "same", "shown to be within the threshold"),
        # Only the allowance for the host's speed can have kept this change from being shown.
        (beyond_threshold & beyond_noise, unclear, "the host's speed changed too"),
        (beyond_threshold, unclear, "beyond the threshold, but within the noise"),
    ]
    conditions, verdicts, reasons = (list(column) for column in zip(*cases, strict=True))
    reason = np.select(conditions, reasons, "within the threshold, but the noise could hide more")
    return np.select(conditions, verdicts, unclear), pd.Series(reason, changes.index, str)


def _runs(rows: pd.DataFrame, points: pd.DataFrame, same_host: bool) -> pd.DataFrame:
    """Return one side's rows as the table of `runs` that intervals.py describes."""
    is_mostly_launch = (points["timing"] != "device") & (points["time_s"] < _HOST_BOUND)
    is_host_bound = (points["placement"] == "cpu") | is_mostly_launch
    controlled_keys = points.index[same_host & is_host_bound]
    rows = rows[rows["key"].isin(points.index)].reset_index(drop=True)
    control = rows["control_s"].where(rows["key"].isin(controlled_keys) & (rows["control_s"] > 0))
    return rows[["key", "curve", "run_number"]].assign(
        time=np.log(rows["time_s"]),
        control=np.log(control),
        deviation=scatter.of_samples(rows),
    )


def _best_runs(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.loc[runs.groupby("key")["time"].idxmin()]


def _curves_as_points(
    runs: pd.DataFrame, curves: Any, base_means: "pd.Series[float]", noise: "pd.Series[float]"
) -> pd.DataFrame:
    """Return a table of `runs` in which each of `curves` is a single point.

    A run's time there is its median change against `base_means`, over all sizes of the curve.
    """
    runs = runs[runs["curve"].isin(curves)]
    changes = runs.assign(
        time=runs["time"] - runs["key"].map(base_means), deviation=runs["key"].map(noise)
    )
    by_run = changes.groupby(["curve", "run_number"])
    medians = by_run[["time", "deviation"]].median().assign(control=by_run["control"].mean())
    medians["deviation"] *= np.sqrt(np.pi / 2 / by_run.size())  # a median's standard error
    medians = medians.reset_index()
    return medians.assign(key=medians["curve"])


def _direction(changes: pd.DataFrame, limit: float) -> "pd.Series[int]":
    """Return 1 or -1 where a change is beyond the threshold and its interval excludes 0."""
    slower = (changes["change"] > limit) & (changes["low"] > 0)
    faster = (changes["change"] < -limit) & (changes["high"] < 0)
    return slower.astype(int) - faster.astype(int)


def _is_like_a_blip(changes: pd.DataFrame, base: Groups, new: Groups) -> "pd.Series[bool]":
    """Return True where a change may be no larger than the common blips of the slower side."""
    blip_of_slower_side = new.largest_blip.where(changes["change"] > 0, base.largest_blip)
    return changes["change"].abs() - changes["margin"] < blip_of_slower_side


def _is_large_for_a_single_size(
    changes: pd.DataFrame, curves: "pd.Series[int]", criteria: Criteria
) -> "pd.Series[bool]":
    """Return True where a curve has only one size, and the change there is large.

    No other size can agree with such a point. Instead its change must exceed twice the margin that
    it would have at the assumed noise.
    """
    doubled_margin = 2 * changes["margin"] * (criteria.noise or ASSUMED_NOISE) / changes["noise"]
    is_only_size = curves.groupby(curves).transform("size") == 1
    return is_only_size & (changes["change"].abs() > doubled_margin)


def _other_points_agree(direction: "pd.Series[int]", points: pd.DataFrame) -> "pd.Series[bool]":
    """Return True where a point's direction also shows elsewhere.

    It may show at a neighbouring size, at any two other sizes, or at this size on most curves.
    """
    curves, sizes = points["curve"], points["size"]
    by_curve = direction.groupby(curves)
    at_a_neighbour = (by_curve.shift(1) == direction) | (by_curve.shift(-1) == direction)
    at_two_other_sizes = direction.groupby([curves, direction]).transform("size") > 2
    curves_with_size = direction.groupby(sizes).transform("size")
    curves_that_agree = direction.groupby([sizes, direction]).transform("size")
    on_most_curves = (curves_that_agree > curves_with_size / 2) & (curves_that_agree > 2)
    return at_a_neighbour | at_two_other_sizes | on_most_curves.fillna(False)


def _joined(first: "pd.Series[str]", second: "pd.Series[str]") -> "pd.Series[str]":
    """Join two texts for each point with a semicolon. Either text may be empty."""
    return (first + "; " + second).str.strip("; ")
