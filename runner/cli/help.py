"""--help and --version."""

import textwrap
from importlib import metadata

from runner.config import catalog
from runner.model.job import LISTED_GROUPS, keys

_TEXT = """\
busbench measures GPU data movement: collectives, copies and offload, checked and timed.
`busbench` and `python -m runner` are the same command.

Run
  busbench +experiment=ring gpus=8
  busbench -m +experiment=ring gpus=2,4,8 strategy=naive,ring,all2all
  busbench +experiment=acceptance            measure and judge a new machine
  srun -N16 --ntasks-per-node=8 busbench +experiment=cluster
  busbench +experiment=replay trace=FILE     a training job's collectives, alone
  busbench +experiment=path/to/mine.yaml     a preset of your own
  busbench +experiment=paper.yaml code=DIR   a preset that names your strategies
  busbench strategy=mine.py strategy.group=2,4 tags.driver=580
  busbench +experiment=scaling hydra/launcher=submitit_slurm

Look
  busbench list                              experiments, operations, options and keys
  busbench info                              devices, links, versions, what can run here
  busbench draw STRATEGY [--ranks N]         a drawing of a schedule's steps
  busbench draw [STRATEGY] --topology dgx1   a topology, with each link's load
  busbench topology SOURCE [--out FILE]      a machine's links as a file, and its bounds

Use saved results (each has a --help)
  busbench rerun DIR [KEY=VALUE...]          run it again, and compare
  busbench report DIR... [--out DIR]         figures, tables and report.html
  busbench compare BASE NEW                  faster, slower, same or inconclusive
  busbench import LOG... --out DIR           logs of nccl-tests and others; PyTorch's traces
  busbench diagnose DIR... [--json]          name the slow GPU, node or link
  busbench check DIR... [--expect FILE]      pass or fail, by your limits or the hardware's
  busbench predict DIR... --nodes 16,64      times on more nodes, with intervals
  busbench predict --topology dgx1           every schedule's time there, and the bound

Experiments
  {experiments}

Config groups
{groups}

Common keys (`list` shows them all; several values, as in gpus=2,4, make a sweep)
{keys}

Options
  -m, --multirun           Hydra's flag for a sweep; busbench does not need it
  --config-dir DIR         also look for presets and group options in DIR
  --config-name NAME       start from NAME.yaml, here or under --config-dir
  --cfg job|hydra|all      print the config and stop; -p KEY prints a part of it
  --info [WHAT]            Hydra's defaults list, search path and plug-ins
  --completion SHELL       bash, zsh or fish: eval "$(busbench --completion bash)"
  --version

Exit codes
  0    something was measured, and nothing failed
  1    a point failed, nothing was measured, or a check, comparison or diagnosis found a fault
       or could not give a pass
  2    the command or its input was wrong
  130  stopped by Ctrl-C"""
_COMMON = (
    "operation",
    "gpus",
    "sizes",
    "dtype",
    "reduce_op",
    "streams",
    "timeout",
    "out",
    "resume",
)


def version() -> str:
    try:
        return metadata.version("busbench")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def main(arguments: list[str]) -> int:
    if "--version" in arguments:
        print(f"busbench {version()}")
        return 0
    groups = "\n".join(
        f"  {group + '=':<11}{', '.join(catalog.options(group))}" for group in LISTED_GROUPS
    )
    common = "\n".join(f"  {key + '=':<11}{keys()[key].help}" for key in _COMMON)
    names = textwrap.fill(", ".join(sorted(catalog.presets())), 96, subsequent_indent="  ")
    print(_TEXT.format(experiments=names, groups=groups, keys=common))
    return 0
