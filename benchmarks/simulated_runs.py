"""How often `compare` is wrong about seeded runs with 5% noise, and one size 30% slower"""

import numpy as np

from benchmarks.common import on_all_cores, show_share
from runner.analysis.comparison.matching import compare
from runner.analysis.comparison.significance import Criteria
from tests.helpers.simulated import runs

TRIALS = 200
CURVES = {"8 sizes": (8, 0), "8 sizes, half the noise shared": (8, 0.5), "1 size": (1, 0)}
LEAST_CAUGHT = {1: None, 2: None, 3: 0.8, 10: 0.99}


def regressed(base, new):
    return compare(base, new, Criteria()).regressed


def trial(seed, count, sizes, shared):
    random = np.random.default_rng([seed, count, sizes])
    base, same = (runs(random, count, [1] * sizes, shared=shared) for _ in range(2))
    slower = runs(random, count, np.roll([1.3] + [1] * (sizes - 1), seed), shared=shared)
    return regressed(base, same), regressed(base, slower)


def main(machine):
    for name, curve in CURVES.items():
        print(f"  {name}")
        for count, least in LEAST_CAUGHT.items():
            results = on_all_cores(trial, [(seed, count, *curve) for seed in range(TRIALS)])
            alarms, caught = zip(*results, strict=True)
            show_share(f"{count} a side: false alarms", alarms, under=0.05)
            show_share(f"{count} a side: caught", caught, least=least)
