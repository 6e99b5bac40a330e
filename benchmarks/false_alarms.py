"""How often `compare` is wrong about real repeats, as they are and made 30% slower

Each stretch of runs is held against the next. It takes some minutes.
"""

import tempfile

import runner
from benchmarks.common import on_all_cores, show_share
from benchmarks.simulated_runs import regressed
from runner.results.saved import Saved
from tests.helpers.simulated import TIMES

RUNS = 60


def outcomes(table, each, start):
    sizes = table["size_bytes"].unique()
    size = sizes[start % len(sizes)]
    base, new = (table[table["repeat"].between(at, at + each - 1)] for at in (start, start + each))
    both = table[table["repeat"].between(start, start + 2 * each - 1)]

    def slowed(rows):
        return new.assign(**{name: new[name].mask(rows, 1.3 * new[name]) for name in TIMES})

    sides = [
        (base, new),
        (base[base["size_bytes"] == size], new[new["size_bytes"] == size]),
        (both[both["repeat"] % 2 == start % 2], both[both["repeat"] % 2 != start % 2]),
        (base, slowed(new["size_bytes"] > 0)),
        (base, slowed(new["size_bytes"] == size)),
    ]
    return [regressed(Saved(old, {}), Saved(now, {})) for old, now in sides]


def show_error_rates(table):
    for each in (1, 3, 10):
        starts = range(table["repeat"].max() + 2 - 2 * each)
        results = on_all_cores(outcomes, [(table, each, start) for start in starts])
        curves, singles, in_turns, all_sizes, one_size = zip(*results, strict=True)
        show_share(f"{each} a side: false alarms, whole curves", curves, under=0.05)
        show_share(f"{each} a side: false alarms, single sizes", singles, under=0.05)
        show_share(f"{each} a side: false alarms, sides measured in turns", in_turns, under=0.05)
        show_share(f"{each} a side: all sizes slower, caught", all_sizes)
        show_share(f"{each} a side: one size slower, caught", one_size)


def main(machine):
    other = "operation=host_to_device gpus=1" if machine.gpus else "executor=mapped gpus=2"
    for workload in ("+experiment=ring gpus=4 sizes=1KiB..16MiB", f"{other} sweep=quick"):
        with tempfile.TemporaryDirectory() as folder:
            table = runner.run(*workload.split(), repeats=RUNS, report=False, out=f"{folder}/out")
        print(f"  {workload} (placement {table['placement'][0]})")
        show_error_rates(table)
