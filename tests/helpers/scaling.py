"""Predict public clusters' larger runs from those of a few nodes, and set them side by side."""

from dataclasses import replace

import numpy as np
import pandas as pd

from runner.analysis.prediction import choosing, series
from runner.analysis.prediction.estimate import DRIFT
from runner.results import saved
from tests.helpers.support import ROOT

PUBLIC = ROOT.parent / "shared" / "scaling"


def outcomes(path, most_nodes=8, drift=DRIFT):
    """A row for each measured point on more than `most_nodes`."""
    frames = []
    for predictor in choosing.predictors(
        series.series_in(saved.load([path]).table), choosing.Schedules()
    ):
        whole = predictor.series
        few = replace(whole, curves=[c for c in whole.curves if c.hosts <= most_nodes])
        if len(few.below(most_nodes + 1)) < 2:
            continue
        for curve in whole.curves[len(few.curves) :]:
            estimate = replace(predictor, series=few, drift=drift)(curve.hosts, curve.sizes)
            own = {"series": whole.name, "operation": whole.operation, "size": curve.sizes}
            own["error"] = np.abs(estimate.seconds / curve.seconds - 1)
            own["held"] = (estimate.low <= curve.seconds) & (curve.seconds <= estimate.high)
            own["rule_error"] = np.abs(scaling_rule(few, curve) / curve.seconds - 1)
            frames.append(pd.DataFrame(own))
    return pd.concat(frames) if frames else pd.DataFrame()


def scaling_rule(few, wanted):
    """The baseline: the lesser of a ring and, for all-reduce, a tree that rises as it last did.

    It is told which series was held to a ring.
    """

    def at(curve, sizes):
        within = np.exp(np.interp(*map(np.log, (sizes, curve.sizes, curve.seconds))))
        return within * np.maximum(1, sizes / curve.sizes[-1])

    (before, last), sizes = few.curves[-2:], wanted.sizes
    ring = at(last, sizes * last.ranks / wanted.ranks) * (wanted.ranks - 1) / (last.ranks - 1)
    if few.operation != "all_reduce" or few.columns.get("experiment") == "ring":
        return ring
    rise = np.maximum(0, at(last, sizes) - at(before, sizes)) / np.log2(last.ranks / before.ranks)
    return np.minimum(ring, at(last, sizes) + rise * np.log2(wanted.ranks / last.ranks))
