"""Is a matched point faster, slower, the same or inconclusive? Times are logarithms throughout."""

from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.axes import Positions

VERDICTS = ("slower", "faster", "inconclusive", "same")
_HOST_BOUND = 1e-4  # seconds; a GPU call this short, on the host's clock, is mostly its launch
_BURST = np.log(2.5)  # how far a neighbour or a move to another core throws single CPU points
_QUIET = 0.005
_MOST_OF_A_CURVE = 0.6


def side(rows: pd.DataFrame) -> pd.DataFrame:
    """For each `key`: the middle run's time, and how samples and runs scatter."""
    logs = {
        "time": np.log(rows["time_s"]),
        "within": np.log(rows["time_p75_s"] / rows["time_p25_s"]).fillna(0).clip(0, 10),
        "control": np.log(rows["control_s"].where(rows["control_s"] > 0)),
    }
    grouped = pd.DataFrame(logs).groupby(rows["key"])
    times = grouped["time"]
    return grouped.median().assign(least=times.min(), most=times.max(), runs=grouped.size())


def judge(
    base: pd.DataFrame,
    new: pd.DataFrame,
    points: pd.DataFrame,
    curves: Positions,
    threshold: float,
    same_host: bool,
) -> dict[str, Any]:
    change, limit = new["time"] - base["time"], np.log1p(threshold)
    way = np.sign(change)
    # The runs of the two sides must not overlap, and neither may the bulk of their samples.
    gap = np.where(change > 0, new["least"] - base["most"], base["least"] - new["most"])
    noise = np.maximum(np.hypot(base["within"], new["within"]), change.abs() - gap)
    on_cpu = (points["placement"] == "cpu").to_numpy()
    host_bound = on_cpu | ((points["timing"] != "device") & (points["time_s"] < _HOST_BOUND))
    excused = (way * (new["control"] - base["control"])).fillna(0).clip(lower=0)
    excused = excused.where(host_bound & same_host, 0)
    # Noise only ever adds time, so the best runs must show the change as well as the middle ones.
    size = np.minimum(change.abs(), way * (new["least"] - base["least"])) - excused
    changed = (size > limit) & (change.abs() > noise)
    # On a restless host, a change at a few sizes of a curve is more often a burst than software.
    by_curve = change.groupby(curves)
    restless = (change - by_curve.transform("median")).abs().median() > _QUIET
    agreeing = ((size > limit) * way).groupby(curves).transform("mean") * way
    few_runs = np.minimum(base["runs"], new["runs"]) < 3
    changed &= ~(on_cpu & few_runs & restless & (agreeing < _MOST_OF_A_CURVE) & (size < _BURST))
    noise = np.maximum(noise, excused)
    same = (change.abs() <= limit) & (noise <= 2 * limit)
    return {
        "base_s": np.exp(base["time"]),
        "new_s": np.exp(new["time"]),
        "ratio": np.exp(change),
        "ratio_low": np.exp(change - noise),
        "ratio_high": np.exp(change + noise),
        "verdict": np.select(
            [changed & (change > 0), changed, same], ["slower", "faster", "same"], "inconclusive"
        ),
    }
