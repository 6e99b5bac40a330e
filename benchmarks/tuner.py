"""NCCL with the file that `tune` writes / NCCL by itself (8 ranks on one GPU; no interconnect)

The two variables load the file, as in a job, in a run that had no part in choosing its rules.
"""

import tempfile
from pathlib import Path

import runner
from benchmarks.common import MIB, measured, on_first_gpu, show
from runner.model.nccl_rules import PLUGIN_FILE, PLUGIN_VARIABLE, RULES_FILE, RULES_VARIABLE
from runner.model.units import format_size, format_time
from runner.operations.libraries import why_one_rank_a_gpu

EIGHT_RANKS = ("operation=all_reduce", "executor=local", "gpus=8")
SWEEP = ("sizes=4KiB..256MiB", "NCCL_ALGO=null,Tree")  # one GPU has no NVLS and no CollNet
# The sweep's sizes, and DDP's bucket of 25 MiB, which `tune` does not measure.
SIZES = sorted([25 * MIB, *(4096 * 4**power for power in range(9))])
CHOICE = ["nccl_algo", "nccl_proto", "nccl_channels"]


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
    table = measured(
        "strategy=nccl",
        *EIGHT_RANKS,
        f"sizes={SIZES}".replace(" ", ""),
        f"{PLUGIN_VARIABLE}=none,'{folder / PLUGIN_FILE}'",
        f"{RULES_VARIABLE}='{folder / RULES_FILE}'",
        "repeats=3",
    )
    for size, rows in table.groupby("requested_bytes"):
        is_loaded = rows["library_env"].str.contains(PLUGIN_FILE, regex=False)
        sides = rows[is_loaded], rows[~is_loaded]
        ours, theirs = (side["time_s"].median() for side in sides)
        choices = " / ".join(" ".join(map(str, side.iloc[0][CHOICE])) for side in sides)
        most = 0.8 if size == 16 * MIB else 1.05
        what = f"{format_size(size)}: {choices}"
        show(what, format_time(ours), format_time(theirs), ours / theirs, most=most)
