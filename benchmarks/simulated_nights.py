"""How often `diagnose` is wrong about seeded soaks and nights, and how well it dates a fault

Each trial has 4 to 32 nodes and 28 passes or nights. Readings scatter by 1 to 5%, or by 8%.
"""

import numpy as np
import pandas as pd

from benchmarks.common import on_all_cores, show_share
from runner.commands.diagnose import diagnose
from tests.helpers.simulated_nights import FIRST, nights, soak, with_one

TRIALS = 200
COUNT = 28
STEPS = np.arange(COUNT)


def from_then_on(random, start):
    return np.where(start <= STEPS, random.uniform(0.3, 0.7), 1)


def declining(random, start):
    return random.uniform(0.3, 0.6) ** (np.maximum(STEPS - start + 1, 0) / (COUNT - start))


def now_and_then(random, start):
    return np.where(np.isin(STEPS, random.choice(COUNT, 9, False)), random.uniform(0.3, 0.6), 1)


def repaired(random, start):
    return np.where((start - 5 <= STEPS) & (start > STEPS), random.uniform(0.3, 0.7), 1)


FAULTS = {  # how to make it, the fault, and how many readings `since` may be off
    "a soak, slow from some pass on": (soak, from_then_on, 0),
    "a soak, slow in a third of the passes": (soak, now_and_then, None),
    "nights, slow from some night on": (nights, from_then_on, 0),
    "nights, declining": (nights, declining, 3),
}


def faults_in(saved):
    return diagnose(saved).diagnosis.slow_findings()


def faulty(seed, name):
    make, fault, leeway = FAULTS[name]
    random = np.random.default_rng([seed, list(FAULTS).index(name)])
    start, noise = int(random.integers(3, COUNT - 4)), random.uniform(0.01, 0.05)
    shares = with_one(fault(random, start), random.integers(4, 33))
    found = faults_in(make(random, shares, noise))
    own = [finding for finding in found if finding.nodes == ("n1",)]
    step = pd.Timedelta("5min" if make is soak else "1D")
    is_dated = bool(own and own[0].since and leeway is not None) and (
        abs((pd.Timestamp(own[0].since) - FIRST) / step - start) <= leeway
    )
    return bool(own), len(found) > len(own), is_dated


def all_slowed(seed):
    random = np.random.default_rng(seed)
    shares = np.tile(from_then_on(random, random.integers(3, COUNT)), (random.integers(4, 33), 1))
    return bool(faults_in(nights(random, shares, random.uniform(0.01, 0.05))))


def healthy(seed, make, noise, was_slow):
    random = np.random.default_rng([seed, was_slow])
    own = repaired(random, random.integers(5, COUNT)) if was_slow else np.ones(COUNT)
    shares = with_one(own, random.integers(4, 33))
    return bool(faults_in(make(random, shares, noise or random.uniform(0.01, 0.05))))


def main(machine):
    seeds = range(TRIALS)
    for name, (*_, leeway) in FAULTS.items():
        caught, blamed, dated = zip(*on_all_cores(faulty, [(s, name) for s in seeds]), strict=True)
        show_share(f"{name}: caught", caught, least=0.99)
        show_share("  with a healthy node named", blamed, under=0.01)
        if leeway is not None:
            show_share(
                f"  dated to within {leeway} readings" if leeway else "  dated exactly", dated
            )
    show_share("nights, all slow from some night on", on_all_cores(all_slowed, [*zip(seeds)]), 0.99)
    for name, *how in (
        ("healthy soaks", soak, None, False),
        ("healthy soaks, 8% scatter", soak, 0.08, False),
        ("healthy nights", nights, None, False),
        ("healthy nights, 8% scatter", nights, 0.08, False),
        ("nights with a repaired node", nights, None, True),
    ):
        alarms = on_all_cores(healthy, [(seed, *how) for seed in seeds])
        show_share(f"{name}: with a finding", alarms, under=0.01)
