"""Larger runs predicted from those of up to 8 nodes: median error, against the scaling rule's

It takes every table in ../shared/scaling, or in the folder that SCALING names.
"""

import os
from pathlib import Path

import numpy as np

from benchmarks.common import show, show_share
from tests.helpers.scaling import PUBLIC, outcomes

BANDS = {
    "up to 64 KiB": (0, 1 << 16),
    "128 KiB to 64 MiB": (1 << 17, 1 << 26),
    "from 128 MiB": (1 << 27, np.inf),
}
DRIFTS = np.arange(0.01, 0.5, 0.01)


def errors(what, rows, most=None):
    ours, theirs = rows["error"].median(), rows["rule_error"].median()
    what += f" (90th: {rows['error'].quantile(0.9):.0%} / {rows['rule_error'].quantile(0.9):.0%})"
    show(what, f"{ours:.1%}", f"{theirs:.1%}", round(ours / theirs, 3), most=most)


def main(machine):
    if not (paths := sorted(Path(os.environ.get("SCALING", PUBLIC)).glob("*.csv"))):
        print("  skipped: the public tables are not beside this checkout")
    for path in paths:
        if (rows := outcomes(path)).empty:
            continue
        for operation, own in rows.groupby("operation"):
            errors(f"{path.stem}, {operation}", own, most=1)
            for name, part in own.groupby("series") if own["series"].nunique() == 2 else ():
                errors(f"  {name}", part, most=1)
            for name, ends in BANDS.items() if path.stem == "alps" else ():
                errors(f"  {name}", band := own[own["size"].between(*ends)])
                show_share("  intervals that hold", list(band["held"]))
            show_share("intervals that hold", list(own["held"]), least=0.7, under=0.9)
        if path.stem == "alps":
            middle = rows["error"][rows["size"].between(*BANDS["128 KiB to 64 MiB"])].median()
            show("alps, the middle band", f"{middle:.1%}", "33%", middle / 0.33, most=1)
    carried([path for path in paths if path.stem in ("alps", "marenostrum")])


def carried(paths):
    """The intervals' constant, fitted on one cluster and tried on the other."""
    for fitted, tried in zip(paths, paths[::-1], strict=True) if len(paths) == 2 else ():
        drift = next(d for d in DRIFTS if outcomes(fitted, drift=d)["held"].mean() >= 0.8)
        what = f"{drift:.2f}, fitted on {fitted.stem}, holds on {tried.stem}"
        show_share(what, list(outcomes(tried, drift=drift)["held"]), least=0.7, under=0.9)
