"""An interval for the change at each point, with the run as the unit. Times are logarithms.

A table of `runs` has a row for each run of each point: its `key`, `curve`, `time`, the standard
`deviation` of its samples, and the `control` loop's time if the host's speed matters to it.
"""

from typing import Any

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
_TRIM = 0.2
_FEWEST_DEGREES = 5  # of freedom; the assumed noise makes up for those that are missing

Floats = npt.NDArray[np.float64]


def intervals(
    base_runs: pd.DataFrame, new_runs: pd.DataFrame, stated: float | None, tests: int
) -> pd.DataFrame:
    """By `key`, which both sides share and which counts up with the size along a curve."""
    assumed = stated or ASSUMED_NOISE
    slopes = _host_slopes(pd.concat([base_runs.assign(side=0), new_runs.assign(side=1)]))
    base, new = (_summary(runs, slopes) for runs in (base_runs, new_runs))
    change, host = new["time"] - base["time"], (new["control"] - base["control"]).fillna(0)
    scatter = np.fmin(*(_along_curves(each, base["curve"]) for each in (change, change - host)))
    samples = np.hypot(base["deviation"], new["deviation"])
    noise = np.fmax(
        np.minimum(np.fmax(scatter, samples) / np.sqrt(2), _MOST_INFERRED), assumed
    ).to_numpy(copy=True)
    degrees = (base["kept"] + new["kept"] - 2).to_numpy(float, copy=True)
    if (repeated := degrees > 0).any():
        squares = (base["squares"] + new["squares"]).to_numpy()[repeated]
        variance, own = _moderated(squares / degrees[repeated], degrees[repeated])
        lacking = np.maximum(_FEWEST_DEGREES - own, 0)
        noise[repeated] = np.sqrt((own * variance + lacking * assumed**2) / (own + lacking))
        degrees[repeated] = own + lacking
    degrees[~repeated] = np.inf
    noise = np.maximum(noise, stated or 0)
    error = noise * np.sqrt(1 / base["kept"] + 1 / new["kept"])
    margin = error * stats.t.isf(_ALPHA / 2 / tests, degrees)  # Bonferroni's correction
    return pd.DataFrame(
        {
            "base": base["time"],
            "change": change,
            "margin": margin,
            # As much of the change as the host shows too may be the host's.
            "low": change - margin - host.clip(upper=change).clip(lower=0),
            "high": change + margin - host.clip(lower=change).clip(upper=0),
            "one_sided_margin": error * stats.t.isf(_ALPHA_OF_EQUIVALENCE, degrees),
            "noise": noise,
        }
    )


def _host_slopes(runs: pd.DataFrame) -> "pd.Series[float]":
    """For each curve, how far its times follow the control loop from run to run: 0 to 1."""
    own = runs[["time", "control"]]
    time, control = (own - own.groupby([runs["key"], runs["side"]]).transform("mean")).to_numpy().T
    sums = (
        pd.DataFrame({"both": time * control, "own": control**2})
        .groupby(runs["curve"].to_numpy())
        .sum()
    )
    return (sums["both"] / sums["own"]).fillna(0).clip(0, 1)


def _summary(runs: pd.DataFrame, slopes: "pd.Series[float]") -> pd.DataFrame:
    """Yuen's trimmed mean of each point's runs, and the scatter that the host does not explain."""
    keys = runs["key"]
    control = (runs["control"] - runs["control"].groupby(keys).transform("mean")).fillna(0)
    rest = runs["time"] - control * runs["curve"].map(slopes)
    place, count = rest.groupby(keys).rank("first"), rest.groupby(keys).transform("size")
    cut = (_TRIM * count).astype(int)
    inner = (place > cut) & (place <= count - cut)
    winsorized = rest.clip(
        *(rest.where(inner).groupby(keys).transform(end) for end in ("min", "max"))
    )
    residual = winsorized - winsorized.groupby(keys).transform("mean")
    sums = {"kept": inner, "squares": residual**2}
    means = runs[inner].groupby("key")[["time", "control", "deviation", "curve"]].mean()
    return means.join(pd.DataFrame(sums).groupby(keys).sum())


def _moderated(variance: Floats, degrees: Floats) -> tuple[Floats, Floats]:
    """Shrink each point's variance towards all points', as far as they are alike.

    This is the empirical Bayes estimate of limma (Smyth 2004), which also adds degrees of freedom.
    """
    variance = np.maximum(variance, _LEAST_NOISE**2)
    if len(variance) == 1:
        return variance, degrees
    logs = np.log(variance) - special.digamma(degrees / 2) + np.log(degrees / 2)
    excess = logs.var(ddof=1) - special.polygamma(1, degrees / 2).mean()
    if excess <= special.polygamma(1, (most := degrees.sum()) / 2):
        prior_degrees, prior = most, np.average(variance, weights=degrees)
    else:
        half = optimize.brentq(lambda half: special.polygamma(1, half) - excess, 1e-3, most / 2)
        prior_degrees, prior = 2 * half, np.exp(logs.mean() + special.digamma(half) - np.log(half))
    total = degrees + prior_degrees
    return (degrees * variance + prior_degrees * prior) / total, np.minimum(total, most)


def _along_curves(change: "pd.Series[float]", curves: Any) -> Any:
    """The scatter of the changes on each curve. Curves of one size are taken together.

    A real change of many sizes widens the deviations from the median, and one of scattered sizes
    the steps between neighbours, so the smaller of the two is the noise.
    """
    curves = np.where(change.groupby(curves).transform("size") > 1, curves, -1)
    around = (change - change.groupby(curves).transform("median")).abs()
    steps = change.groupby(curves).diff().abs() / np.sqrt(2)
    around, steps = (each.groupby(curves).transform("median") for each in (around, steps))
    enough = change.groupby(curves).transform("size") > 2
    return around.clip(upper=steps).where(enough) / QUARTILE
