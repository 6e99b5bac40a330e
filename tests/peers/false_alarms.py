"""How often `compare` is wrong about identical runs, and about ones made 30% slower

It takes some minutes, so `make bench` runs it only as SECTIONS=false_alarms.
"""

import tempfile

import runner
from runner.analysis.compare import compare
from runner.results.saved import Saved

RUNS = 40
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
    other = "operation=host_to_device gpus=1" if machine.gpus else "executor=mapped gpus=2"
    for workload in ("+experiment=ring gpus=4 sizes=1KiB..16MiB", f"{other} sweep=quick"):
        with tempfile.TemporaryDirectory() as folder:
            table = runner.run(*workload.split(), repeats=RUNS, report=False, out=f"{folder}/out")
        print(f"  {workload} (placement {table['placement'][0]})")
        for each in (1, 3):
            count, alarms, misses = error_rates(table, each)
            print(
                f"    {each} against {each}, {count} comparisons: "
                f"{alarms} false alarms, {count - misses} slowdowns caught"
            )
