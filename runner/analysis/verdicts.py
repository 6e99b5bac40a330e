"""Is a matched point faster, slower, the same or inconclusive? Times are logarithms throughout."""

from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.axes import Positions

VERDICTS = ("slower", "faster", "inconclusive", "same")
_HOST_BOUND = 1e-4  # seconds; a GPU call this short, on the host's clock, is mostly its launch
_BURST = np.log(4)  # how far a neighbour or a move to another core throws single CPU points
_QUIET = 0.005
_CONTROL_NOISE = 0.15
_PART_OF_A_CURVE = 0.5


def side(rows: pd.DataFrame) -> pd.DataFrame:
    """For each `key`: the middle run's time, and how samples and runs scatter."""
    logs = {
        "time": np.log(rows["time_s"]),
        "within": np.log(rows["time_p75_s"] / rows["time_p25_s"]).fillna(0).clip(0, 10),
    }
    grouped = pd.DataFrame(logs).groupby(rows["key"])
    times = grouped["time"]
    control = rows["control_s"].loc[times.idxmin()]  # during the best run
    return grouped.median().assign(
        least=times.min(),
        most=times.max(),
        runs=grouped.size(),
        control=np.log(control.where(control > 0).to_numpy()),
    )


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
    gap = np.where(change > 0, new["least"] - _top(base), base["least"] - _top(new))
    noise = np.maximum(np.hypot(base["within"], new["within"]), change.abs() - gap)
    on_cpu = (points["placement"] == "cpu").to_numpy()
    host_bound = on_cpu | ((points["timing"] != "device") & (points["time_s"] < _HOST_BOUND))
    excused = way * (new["control"] - base["control"])
    excused = excused.where(host_bound & same_host & (excused > _CONTROL_NOISE), 0)
    # Noise only ever adds time, so the best runs must show the change as well as the middle ones.
    best = way * (new["least"] - base["least"]) - excused
    size = np.minimum(change.abs() - excused, best)
    changed = (size > limit) & (change.abs() > noise)
    agreeing = ((best > limit) * way).groupby(curves).transform("mean") * way
    changed &= (agreeing >= _PART_OF_A_CURVE) | (size > _burst(base, new, curves, on_cpu))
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


def _top(side: pd.DataFrame) -> Any:
    """The slowest run, unless it lies so far above the rest that it must have met a burst."""
    return np.minimum(side["most"], side["time"] + 3 * (side["time"] - side["least"]))


def _burst(base: pd.DataFrame, new: pd.DataFrame, curves: Positions, on_cpu: Any) -> Any:
    """How far noise can throw a few sizes of a curve while the others stay.

    Repeated runs show it. Without them it is assumed, for a CPU whose points are seen to scatter.
    """
    change = new["time"] - base["time"]
    restless = (change - change.groupby(curves).transform("median")).abs().median() > _QUIET
    assumed = _BURST * (on_cpu & restless & (np.minimum(base["runs"], new["runs"]) < 3))
    ranges = pd.concat([side["most"] - side["least"] for side in (base, new)], axis=1).max(axis=1)
    return np.maximum(assumed, 2 * ranges.groupby(curves).transform("max"))
