"""A confidence interval for the change at each point, with the run as the unit.

Times are logarithms, so a change of 0.1 is about 10%. A table of `runs` has a row for each run of
each point, with these columns:

    key        the point. Both sides have the same keys, which count up with the size on a curve
    curve      the point's curve
    time       the run's time
    deviation  the standard deviation of the run's samples
    control    the control loop's time, or NaN if the host's speed does not matter to the point

docs/statistics.md describes the method.
"""

import numpy as np
import numpy.typing as npt
import pandas as pd
from scipy import optimize, special, stats

from runner.analysis.table.scatter import QUARTILE

ASSUMED_NOISE = 0.025  # the standard deviation of one run, where no repeats show it
_ALPHA = 0.01  # for all intervals together; real noise has longer tails than the model's
_ALPHA_OF_EQUIVALENCE = 0.05
_LEAST_NOISE = 0.001  # runs that agree better than this do so by luck
_MOST_INFERRED = 0.15  # from one run; a curve that scatters more has changed at many sizes
_TRIM = 0.2  # the share of a point's runs that its mean leaves out at either end
_FEWEST_DEGREES = 5  # of freedom; the assumed noise makes up for any that are missing

Floats = npt.NDArray[np.float64]


def intervals(
    base_runs: pd.DataFrame, new_runs: pd.DataFrame, stated_noise: float | None, tests: int
) -> pd.DataFrame:
    """Return each point's `change` from BASE to NEW and its interval, indexed by `key`.

    The intervals of `tests` changes hold all at once, by Bonferroni's correction.
    """
    slopes = _host_slopes(pd.concat([base_runs.assign(side=0), new_runs.assign(side=1)]))
    base = _point_summaries(base_runs, slopes)
    new = _point_summaries(new_runs, slopes)
    change = new["time"] - base["time"]
    host_change = (new["control"] - base["control"]).fillna(0)

    # Repeated runs show a point's noise. Without repeats, the noise has to be inferred.
    assumed = stated_noise or ASSUMED_NOISE
    noise = _inferred_noise(base, new, change, host_change, assumed)
    degrees = (base["kept"] + new["kept"] - 2).to_numpy(float, copy=True)
    is_repeated = degrees > 0
    if is_repeated.any():
        squares = (base["squares"] + new["squares"]).to_numpy()
        noise[is_repeated], degrees[is_repeated] = _noise_from_repeats(
            squares[is_repeated], degrees[is_repeated], assumed
        )
    degrees[~is_repeated] = np.inf
    noise = np.maximum(noise, stated_noise or 0)

    standard_error = noise * np.sqrt(1 / base["kept"] + 1 / new["kept"])
    margin = standard_error * stats.t.isf(_ALPHA / 2 / tests, degrees)
    # If a point is 30% slower and the control loop 20%, then 20 of the 30 may be due to the host.
    # So the interval reaches that much further towards no change.
    slowdown_by_host = host_change.clip(upper=change).clip(lower=0)
    speedup_by_host = host_change.clip(lower=change).clip(upper=0)
    return pd.DataFrame(
        {
            "base": base["time"],
            "change": change,
            "margin": margin,
            "low": change - margin - slowdown_by_host,
            "high": change + margin - speedup_by_host,
            "one_sided_margin": standard_error * stats.t.isf(_ALPHA_OF_EQUIVALENCE, degrees),
            "noise": noise,
        }
    )


def _host_slopes(runs: pd.DataFrame) -> "pd.Series[float]":
    """Return how far each curve's times follow the control loop from run to run, from 0 to 1.

    This is the least-squares slope of the time against the control loop's time.
    """
    both = runs[["time", "control"]]
    centred = both - both.groupby([runs["key"], runs["side"]]).transform("mean")
    time, control = centred.to_numpy().T
    terms = pd.DataFrame({"products": time * control, "squares": control**2})
    sums = terms.groupby(runs["curve"].to_numpy()).sum()
    return (sums["products"] / sums["squares"]).fillna(0).clip(0, 1)


def _point_summaries(runs: pd.DataFrame, slopes: "pd.Series[float]") -> pd.DataFrame:
    """Return Yuen's trimmed mean of each point's runs, and their scatter.

    Of five runs, the mean leaves out the fastest and the slowest. `kept` counts the other three.
    `squares` is the sum of squared residuals, without the part that the host's speed explains.
    """
    keys = runs["key"]
    control = (runs["control"] - runs["control"].groupby(keys).transform("mean")).fillna(0)
    without_host = runs["time"] - control * runs["curve"].map(slopes)

    rank = without_host.groupby(keys).rank("first")
    count = without_host.groupby(keys).transform("size")
    trimmed = (_TRIM * count).astype(int)
    is_kept = (rank > trimmed) & (rank <= count - trimmed)
    means = runs[is_kept].groupby("key")[["time", "control", "deviation", "curve"]].mean()

    # For the scatter, a trimmed run counts as if it equalled the nearest kept run.
    kept = without_host.where(is_kept).groupby(keys)
    winsorized = without_host.clip(kept.transform("min"), kept.transform("max"))
    residual = winsorized - winsorized.groupby(keys).transform("mean")
    sums = pd.DataFrame({"kept": is_kept, "squares": residual**2}).groupby(keys).sum()
    return means.join(sums)


def _inferred_noise(
    base: pd.DataFrame,
    new: pd.DataFrame,
    change: "pd.Series[float]",
    host_change: "pd.Series[float]",
    assumed: float,
) -> Floats:
    """Return the standard deviation of one run at each point, as far as single runs show it.

    The samples within a run scatter, and so do the changes along a curve. The larger counts.
    """
    along_curve = np.fmin(
        _scatter_along_curves(change, base["curve"]),
        _scatter_along_curves(change - host_change, base["curve"]),
    )
    within_runs = np.hypot(base["deviation"], new["deviation"])
    of_one_run = np.fmax(along_curve, within_runs) / np.sqrt(2)  # a change has two runs' variance
    return np.array(np.fmax(np.minimum(of_one_run, _MOST_INFERRED), assumed))


def _scatter_along_curves(
    change: "pd.Series[float]", curves: "pd.Series[float]"
) -> "pd.Series[float]":
    """Return the standard deviation of the changes on each point's curve, or NaN for under three.

    There are two estimates, and a real change inflates one of them. A change of many neighbouring
    sizes widens the distances from the median. A change of scattered sizes widens the steps between
    neighbours. So the smaller estimate is the noise.
    """
    has_other_sizes = change.groupby(curves).transform("size") > 1
    pools = np.where(has_other_sizes, curves, -1)  # all curves of one size count as one curve
    by_pool = change.groupby(pools)
    distances = (change - by_pool.transform("median")).abs()
    steps = by_pool.diff().abs() / np.sqrt(2)
    median_distance = distances.groupby(pools).transform("median")
    median_step = steps.groupby(pools).transform("median")
    has_enough_points = by_pool.transform("size") > 2
    return median_distance.clip(upper=median_step).where(has_enough_points) / QUARTILE


def _noise_from_repeats(squares: Floats, degrees: Floats, assumed: float) -> tuple[Floats, Floats]:
    """Return the standard deviation of one run at each point, and its degrees of freedom.

    If the repeats give only two degrees of freedom, the `assumed` noise counts for three more.
    """
    variance, degrees = _moderated(squares / degrees, degrees)
    missing = np.maximum(_FEWEST_DEGREES - degrees, 0)
    noise = np.sqrt((degrees * variance + missing * assumed**2) / (degrees + missing))
    return noise, degrees + missing


def _moderated(variance: Floats, degrees: Floats) -> tuple[Floats, Floats]:
    """Shrink each point's variance towards all points' variance, and add degrees of freedom.

    This is the empirical Bayes estimate of limma (Smyth 2004).
    """
    variance = np.maximum(variance, _LEAST_NOISE**2)
    if len(variance) == 1:
        return variance, degrees
    prior_variance, prior_degrees = _prior(variance, degrees)
    total_degrees = degrees + prior_degrees
    shrunk = (degrees * variance + prior_degrees * prior_variance) / total_degrees
    return shrunk, np.minimum(total_degrees, degrees.sum())


def _prior(variance: Floats, degrees: Floats) -> tuple[float, float]:
    """Return the variance that the points have in common, and its weight in degrees of freedom.

    The more alike the points' variances are, the greater the weight.
    """
    all_degrees = degrees.sum()
    unbiased_logs = np.log(variance) - special.digamma(degrees / 2) + np.log(degrees / 2)
    spread_by_chance = special.polygamma(1, degrees / 2).mean()
    excess_spread = unbiased_logs.var(ddof=1) - spread_by_chance
    if excess_spread <= special.polygamma(1, all_degrees / 2):  # the points share one variance
        return np.average(variance, weights=degrees), all_degrees
    half_degrees = optimize.brentq(
        lambda half: special.polygamma(1, half) - excess_spread, 1e-3, all_degrees / 2
    )
    log_variance = unbiased_logs.mean() + special.digamma(half_degrees) - np.log(half_degrees)
    return np.exp(log_variance), 2 * half_degrees
