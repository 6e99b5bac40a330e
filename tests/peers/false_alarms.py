"""How often `compare` is wrong about identical runs, and about ones made 30% slower

It takes some minutes, so `make bench` runs it only as SECTIONS=false_alarms.
"""

import tempfile
from pathlib import Path

import runner
from runner.analysis.compare import compare
from runner.results.saved import Saved, load

RUNS = 60
TIMES = ["time_s", "time_min_s", "time_p25_s", "time_p75_s"]


def error_rates(table, each):
    """Every stretch of `each` runs against the next: (comparisons, false alarms, misses)."""
    starts, alarms, misses = range(table["repeat"].max() + 2 - 2 * each), 0, 0
    for start in starts:
        base, new = (
            table[table["repeat"].between(at, at + each - 1)] for at in (start, start + each)
        )
        slowed = new.assign(**{name: 1.3 * new[name] for name in TIMES})
        alarms += compare(Saved(base, {}), Saved(new, {})).regressed
        misses += not compare(Saved(base, {}), Saved(slowed, {})).regressed
    return len(starts), alarms, misses


def main(machine):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        runner.run("ring", gpus=4, sizes="1KiB..16MiB", repeats=RUNS, report=False, out=out)
        table = load([out]).table
    for each in (1, 3):
        count, alarms, misses = error_rates(table, each)
        print(
            f"  placement {table['placement'][0]}, {each} against {each}, {count} comparisons: "
            f"{alarms} false alarms ({alarms / count:.0%}), {count - misses} slowdowns caught"
        )
