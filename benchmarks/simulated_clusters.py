"""How often `diagnose` is wrong about seeded clusters with all pairs, and how long it takes

Pairs scatter by 1 to 5% and nodes by half that. From one node to 60% of them run at 30 to 70%.
"""

import tempfile
import time

import numpy as np

from benchmarks.common import on_all_cores, show, show_share
from runner.commands.diagnose import diagnose
from runner.results.saved import to_rows
from tests.helpers.simulated import cluster
from tests.helpers.support import busbench, save

TRIALS = {8: 400, 16: 200, 64: 100, 512: 20}


def trial(seed, nodes):
    random = np.random.default_rng([seed, nodes])
    noise, shares = random.uniform(0.01, 0.05), np.ones(nodes)
    alarm = diagnose(cluster(random, shares, noise)).has_fault
    bad = random.choice(nodes, int(np.exp(random.uniform(0, np.log(0.6 * nodes + 1)))), False)
    shares[bad] = 0.7 if seed % 2 else random.uniform(0.3, 0.7, len(bad))
    named = set(diagnose(cluster(random, shares, noise)).as_json()["slow"])
    planted = {f"n{node}" for node in bad}
    return alarm, bool(named - planted), [node in named for node in planted]


def main(machine):
    for nodes, trials in TRIALS.items():
        results = on_all_cores(trial, [(seed, nodes) for seed in range(trials)])
        alarms, blamed, found = zip(*results, strict=True)
        show_share(f"{nodes} nodes: healthy clusters with a finding", alarms, under=0.01)
        show_share(f"{nodes} nodes: slow nodes found", [f for each in found for f in each], 0.99)
        show_share(f"{nodes} nodes: faulty clusters with a healthy node named", blamed)
    with tempfile.TemporaryDirectory() as folder:
        table = cluster(np.random.default_rng(0), [0.5] * 100 + [1] * 156).table
        save(f"{folder}/pairs", to_rows(table))
        start = time.perf_counter()
        assert " and 97 more are slow" in busbench("diagnose", "pairs", cwd=folder).out
        seconds = time.perf_counter() - start
    show(f"the command on {len(table):,} pairs", f"{seconds:.1f} s", "10 s", seconds / 10, most=1)
