"""Predict collectives' times on more nodes, with 80% intervals, from runs on a few."""

import shlex
import sys
from functools import partial
from pathlib import Path

from runner.analysis.prediction.choosing import Schedules
from runner.cli import strategies, summary, terminal
from runner.cli.parser import Parser
from runner.commands import predict
from runner.model import limits
from runner.model.collectives import COLLECTIVES
from runner.model.errors import UsageError, choose
from runner.model.sizes import parse_counts, parse_sizes
from runner.results import traces

_EVEN = [name for name, collective in COLLECTIVES.items() if not collective.uneven]


def main(arguments: list[str]) -> int:
    parser = Parser("predict", __doc__)
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="DIR",
        help="measured or imported runs; also strategy.NAME=VALUE, for --strategy",
    )
    parser.add_argument("--nodes", required=True, metavar="N,...", help="such as 16,64,512")
    parser.add_argument("--trace", type=Path, help="also predict this job's time in collectives")
    parser.add_argument("--sizes", help="default: those of the largest run")
    parser.add_argument("--operation", metavar="NAME,...", help="default: all that were measured")
    parser.add_argument(
        "--strategy",
        metavar="NAME,...",
        help="predict these schedules, or your own FILE.py, from their steps and runs of sendrecv",
    )
    parser.add_argument("--ranks-per-node", type=int, metavar="N", help="default: as measured")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder")
    options = parser.parse(arguments)
    settings = [text for text in options.inputs if text.startswith("strategy.") and "=" in text]
    paths = [Path(text) for text in options.inputs if text not in settings]
    given = [path for path in paths if path.is_file() and traces.is_trace(path)]
    named = [*given, *filter(None, [options.trace])]
    if named[1:]:
        raise UsageError("predict takes one job: name the folder of its traces with --trace")
    if not (runs := [path for path in paths if path not in given]):
        raise UsageError("predict needs measured runs on a few counts of nodes")
    nodes = parse_counts(options.nodes, 2, "--nodes")
    per_node = options.ranks_per_node
    if not 2 <= nodes[0] <= nodes[-1] <= limits.PREDICTED_NODES:
        raise UsageError(f"--nodes takes counts from 2 to {limits.PREDICTED_NODES:,}")
    if per_node is not None and not 1 <= per_node <= limits.RANKS_ON_ONE_MACHINE:
        raise UsageError(f"--ranks-per-node must be from 1 to {limits.RANKS_ON_ONE_MACHINE}")
    chosen = [strategies.named(name) for name in _listed(options.strategy)]
    if settings and not chosen:
        raise UsageError(f"{settings[0]} needs --strategy")
    keywords = {name for strategy in chosen for name in strategy.all_keywords()}
    operations = [choose("collective", name, _EVEN) for name in _listed(options.operation)]
    wanted = predict.Options(
        nodes,
        None if options.sizes is None else parse_sizes(options.sizes, key="--sizes"),
        next(iter(named), None),
        Schedules(chosen, operations, strategies.settings(settings, keywords, "predict"), per_node),
    )
    command = f"python -m runner predict {shlex.join(arguments)}"
    warn = partial(print, file=sys.stderr)
    folder = predict.predict(runs, options.out, wanted, command, warn)
    summary.summarise(folder)
    terminal.print_line()
    terminal.print_line(f"Results: {folder}")
    return 0


def _listed(text: str | None) -> list[str]:
    return [] if text is None else list(dict.fromkeys(name.strip() for name in text.split(",")))
