"""NCCL with the file that `tune` writes / NCCL by itself (8 ranks on one GPU; no interconnect)

The file is loaded as a job loads it, by the two variables, in runs that had no part in choosing it.
"""

import os
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import runner
from benchmarks.common import MIB, in_turns, measured, on_first_gpu, show
from runner.model.nccl_rules import PLUGIN_FILE, PLUGIN_VARIABLE, RULES_FILE, RULES_VARIABLE
from runner.model.units import format_size, format_time
from runner.operations.libraries import why_one_rank_a_gpu

EIGHT_RANKS = ("operation=all_reduce", "executor=local", "gpus=8")
SWEEP = ("sizes=4KiB..256MiB", "NCCL_ALGO=null,Tree")  # one GPU has no NVLS and no CollNet
# The sweep's sizes, and DDP's bucket of 25 MiB, which `tune` does not measure.
SIZES = sorted([25 * MIB, *(4096 * 4**power for power in range(9))])


def main(machine):
    if reason := why_one_rank_a_gpu(machine):
        print(f"  skipped: {reason}")
        return
    with on_first_gpu(), tempfile.TemporaryDirectory() as folder:
        runner.run("tune", *EIGHT_RANKS, *SWEEP, "report=false", f"out={folder}")
        show_gains(Path(folder))


def show_gains(folder):
    if not (folder / RULES_FILE).exists():
        print("  no rule gained")
        return
    for line in (folder / RULES_FILE).read_text().splitlines():
        print(f"  {line}")
    loaded = {PLUGIN_VARIABLE: str(folder / PLUGIN_FILE), RULES_VARIABLE: str(folder / RULES_FILE)}
    choices = {}

    def side(name, variables):
        with patch.dict(os.environ, variables):
            table = measured("strategy=nccl", *EIGHT_RANKS, f"sizes={SIZES}".replace(" ", ""))
        for row in table.itertuples():
            choice = f"{row.nccl_algo} {row.nccl_proto} {row.nccl_channels}"
            choices[name, row.requested_bytes] = choice
        return {(name, row.requested_bytes): row.time_s for row in table.itertuples()}

    times = in_turns(partial(side, "with", loaded), partial(side, "without", {}))
    for size in SIZES:
        ours, theirs = times["with", size], times["without", size]
        what = f"{format_size(size)}: {choices['with', size]} / {choices['without', size]}"
        most = 0.8 if size == 16 * MIB else 1.05
        show(what, format_time(ours), format_time(theirs), ours / theirs, most=most)
