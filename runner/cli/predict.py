"""Predict collectives' times: on many nodes from runs on a few, or on a described topology."""

import sys
from functools import partial
from pathlib import Path

from runner.cli import terminal
from runner.cli.audience import Printing
from runner.cli.parser import Listed, Parser
from runner.commands.conclude import conclude
from runner.commands.predict import predict
from runner.commands.predict_options import PredictOptions
from runner.commands.strategies import OF_THE_TOPOLOGY, refuse_a_topology
from runner.model.errors import UsageError, brief
from runner.results import traces


def main(arguments: list[str]) -> int:
    parser = Parser("predict", __doc__)
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="DIR",
        help="measured or imported runs. With --strategy, strategy.NAME=2,16 sweeps an argument. "
        "With --topology there are no runs, and topology.NAME=VALUE sets a family's links",
    )
    parser.add_argument(
        "--nodes",
        action=Listed,
        metavar="N,...",
        help="the node counts to predict, such as 16,64,512",
    )
    parser.add_argument(
        "--topology",
        action=Listed,
        metavar="NAME,...",
        help="time schedules on these topologies, without runs: a name, a file or a result folder",
    )
    parser.add_argument(
        "--trace", type=Path, help="a training job's traces; also predict its step time and scaling"
    )
    parser.add_argument(
        "--sizes",
        action=Listed,
        help="default: those of the largest run, or 1KiB to 1GiB on a topology",
    )
    parser.add_argument(
        "--operation",
        action=Listed,
        metavar="NAME,...",
        help="the collectives to predict (default: all that were measured, or all_reduce)",
    )
    parser.add_argument(
        "--strategy",
        action=Listed,
        metavar="NAME,...",
        help="predict these strategies, or your own FILE.py. Runs of sendrecv are enough for that. "
        "On a topology, the default is every strategy",
    )
    parser.add_argument(
        "--code",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder whose Python files become strategies by name; also written code=DIR",
    )
    parser.add_argument("--root", type=int, help="the root rank, with --topology (default: 0)")
    parser.add_argument("--ranks-per-node", type=int, metavar="N", help="default: as measured")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder")
    options = parser.parse(arguments)
    settings = [text for text in options.inputs if text.startswith("strategy.") and "=" in text]
    of_the_topology = [t for t in options.inputs if t.startswith(OF_THE_TOPOLOGY) and "=" in t]
    of_code = [text for text in options.inputs if text.startswith("code=")]
    paths = [
        Path(text) for text in options.inputs if text not in (*settings, *of_the_topology, *of_code)
    ]
    code = [*options.code, *(text.removeprefix("code=") for text in of_code)]
    if len(code) > 1:
        raise UsageError("predict takes one folder of code")
    if options.topology and (keys := [str(path) for path in paths if "=" in str(path)]):
        raise UsageError(
            f"'{brief(keys[0])}' is a key of a run. predict takes options, as in --strategy ring"
        )
    for path in paths:
        refuse_a_topology(str(path))
    trace_files = [path for path in paths if path.is_file() and traces.is_trace(path)]
    runs = [path for path in paths if path not in trace_files]
    if options.trace:
        trace_files.append(options.trace)
    if len(trace_files) > 1:
        raise UsageError("predict takes one job: name the folder of its traces with --trace")
    wanted = PredictOptions(
        nodes=options.nodes,
        topology=options.topology,
        root=options.root,
        sizes=options.sizes,
        operation=options.operation,
        strategy=options.strategy,
        ranks_per_node=options.ranks_per_node,
        trace=trace_files[0] if trace_files else None,
        code=code[0] if code else None,
        settings=settings,
        topology_settings=of_the_topology,
    )
    folder = predict(runs or None, options.out, wanted, warn=partial(print, file=sys.stderr))
    printing = Printing()
    conclude(folder, printing, with_a_report=True)
    terminal.print_line()
    printing.print_paths(folder)
    return 0
