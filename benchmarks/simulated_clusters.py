"""How often `diagnose` is wrong about seeded clusters and machines, and how long it takes

Readings scatter by 1 to 5% or by 8%, and nodes by half that. From one node to 60% of them run at 30
to 70%. planted_faults.py has the other kinds of fault.
"""

import tempfile
import time

import numpy as np

from benchmarks.common import on_all_cores, show, show_share
from benchmarks.planted_faults import CLUSTERS, MACHINES, answer_of
from runner.commands.diagnose import diagnose
from runner.model.groups import pairings
from runner.results.saved import to_rows
from tests.helpers.simulated import SINGLE_NODE_TESTS, cluster
from tests.helpers.support import busbench, save

# Each has the numbers of healthy and of faulty clusters, by their nodes.
TRIALS = {
    ("all pairs", "1 to 5%"): {8: (400, 400), 16: (200, 200), 64: (100, 100), 512: (8, 8)},
    ("all pairs", "8%"): {8: (200, 40), 16: (200, 30), 64: (200, 15), 512: (8, 2)},
    ("the preset", "1 to 5%"): {8: (0, 40), 16: (0, 30), 64: (0, 15), 512: (0, 5)},
    ("the preset", "8%"): {8: (200, 30), 16: (120, 20), 64: (120, 10), 512: (30, 5)},
    ("one test alone", "1 to 5%"): {8: (0, 50), 16: (0, 30), 64: (0, 15), 512: (0, 5)},
    ("one test alone", "8%"): {8: (0, 50), 16: (0, 30), 64: (0, 15), 512: (0, 5)},
}
TRIALS_OF_A_KIND = 30
KINDS = CLUSTERS | MACHINES


def measured(random, shares, noise, layout):
    """The preset has five tests of single nodes, and 31 rounds of pairs.

    Its slow nodes are slow in pairs only, as with a bad network card. In "one test alone" they are
    slow in one of the five tests, and no pairs run.
    """
    if layout == "all pairs":
        return cluster(random, shares, noise)
    alone = np.ones((len(SINGLE_NODE_TESTS), len(shares)))
    if layout == "one test alone":
        alone[0] = shares
        return cluster(random, shares, noise, pairs=[], alone=alone)
    rounds = pairings([str(node) for node in range(len(shares))], 31)
    pairs = [(int(a), int(b)) for together in rounds for a, b in together]
    return cluster(random, shares, noise, pairs, alone=alone)


def drawn_scatter(random, scatter):
    return 0.08 if scatter == "8%" else random.uniform(0.01, 0.05)


def has_a_false_alarm(seed, nodes, layout, scatter):
    random = np.random.default_rng([seed, nodes])
    noise = drawn_scatter(random, scatter)
    return diagnose(measured(random, np.ones(nodes), noise, layout)).diagnosis.has_fault


def faulty_trial(seed, nodes, layout, scatter):
    """Return whether a healthy node is named, and for each slow node whether it is."""
    random = np.random.default_rng([seed, nodes, 1])
    noise, shares = drawn_scatter(random, scatter), np.ones(nodes)
    bad = random.choice(nodes, int(np.exp(random.uniform(0, np.log(0.6 * nodes + 1)))), False)
    shares[bad] = 0.7 if seed % 2 else random.uniform(0.3, 0.7, len(bad))
    named = answer_of(diagnose(measured(random, shares, noise, layout)).diagnosis).slow
    return bool(named - set(bad)), [node in named for node in bad]


def is_exactly_right(seed, kind):
    random = np.random.default_rng(seed)
    saved, answer = KINDS[kind](random, drawn_scatter(random, "1 to 5%"))
    return answer_of(diagnose(saved).diagnosis) == answer


def show_error_rates(layout, scatter):
    print(f"  {layout}, with a scatter of {scatter}")
    blamed = []
    for nodes, (healthy, faulty) in TRIALS[layout, scatter].items():
        trials = [(seed, nodes, layout, scatter) for seed in range(max(healthy, faulty))]
        if alarms := on_all_cores(has_a_false_alarm, trials[:healthy]):
            show_share(f"{nodes} nodes: healthy clusters with a finding", alarms, under=0.01)
        results = on_all_cores(faulty_trial, trials[:faulty])
        blamed += [is_blamed for is_blamed, _ in results]
        found = [is_found for _, each in results for is_found in each]
        show_share(f"{nodes} nodes: slow nodes found", found, None if scatter == "8%" else 0.99)
    show_share("faulty clusters with a healthy node named", blamed)


def show_time_of_the_command():
    with tempfile.TemporaryDirectory() as folder:
        table = cluster(np.random.default_rng(0), [0.5] * 100 + [1] * 156).table
        save(f"{folder}/pairs", to_rows(table))
        start = time.perf_counter()
        assert " and 97 more are slow" in busbench("diagnose", "pairs", cwd=folder).out
        seconds = time.perf_counter() - start
    show(f"the command on {len(table):,} pairs", f"{seconds:.1f} s", "10 s", seconds / 10, most=1)


def main(machine):
    is_exactly_right(0, "two sockets")  # loads SciPy once, and not in every pool of processes
    for layout, scatter in TRIALS:
        show_error_rates(layout, scatter)
    print("  diagnoses that are right in every part, with a scatter of 1 to 5% (GPUs: half that)")
    for kind in KINDS:
        trials = [(seed, kind) for seed in range(TRIALS_OF_A_KIND)]
        show_share(kind, on_all_cores(is_exactly_right, trials))
    show_time_of_the_command()
