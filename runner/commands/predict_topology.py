"""`predict --topology`: from topologies and strategies to a folder of predictions."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

from runner.analysis.prediction.on_topology import OnTopology
from runner.commands.new_folder import NewFolder
from runner.commands.predict_code import strategies_in
from runner.commands.predict_options import PredictOptions, listed
from runner.commands.strategies import strategy_named, swept_arguments, topologies_named
from runner.model import limits
from runner.model.collectives import COLLECTIVES
from runner.model.columns import COLUMNS, PREDICTED, Row
from runner.model.errors import UsageError, brief, choose
from runner.model.prediction import PREDICTABLE
from runner.model.sizes import parse_sizes
from runner.model.topology import Topology
from runner.model.units import counted
from runner.model.wording import joined
from runner.schedules.strategy import Strategy, shipped

USUAL_SIZES = "1KiB,16KiB,256KiB,4MiB,64MiB,1GiB"
_MOST_CAUSES = 3  # in the message of a command that predicts nothing


def predict(out: Path | None, options: PredictOptions, warn: Callable[[str], None]) -> Path:
    """Write the predictions, and return their folder."""
    _refuse_the_options_for_runs(options)
    folder = NewFolder(out, PREDICTED)
    sizes = parse_sizes(USUAL_SIZES if options.sizes is None else options.sizes, key="--sizes")
    topologies = topologies_named(listed(options.topology), options.topology_settings, "predict")
    strategies = _strategies(options)
    operations = _operations(options, strategies, warn)
    root = root_of(options.root, operations, topologies)
    keywords = {
        name
        for strategy, operation in product(strategies, operations)
        if operation in strategy.functions()
        for name in strategy.settable(operation)
    }
    combinations = swept_arguments(options.settings, keywords, "predict")
    cases = {}  # a sweep repeats a strategy that lacks its argument
    for topology, operation, strategy in product(topologies, operations, strategies):
        for given in combinations if operation in strategy.functions() else ():
            case = OnTopology(
                topology=topology,
                strategy=strategy,
                operation=operation,
                arguments=strategy.arguments(operation, given),
                root=root,
            )
            cases[repr(case.columns)] = case
    if len(cases) * len(sizes) > limits.POINTS:
        raise UsageError(f"that is more than {limits.POINTS:,} predictions; ask for fewer")

    rows = [row for case in cases.values() for row in case.rows(sizes)]
    if not any(row["status"] == "ok" for row in rows):
        raise UsageError(f"nothing can be predicted. {_causes(rows)}")
    with folder.written(rows, COLUMNS, {"command": options.command([])}) as path:
        return path


def root_of(given: int | None, operations: Sequence[str], topologies: Sequence[Topology]) -> int:
    if given is None:
        return 0
    if not any(COLLECTIVES[operation].rooted for operation in operations):
        raise UsageError(f"--root has no effect: there is none in {joined(operations)}")
    for topology in topologies:
        if not 0 <= given < topology.gpus:
            ranks = counted(topology.gpus, "rank")
            raise UsageError(f"--root {given} is not one of the {ranks} of {topology.name}")
    return given


def _refuse_the_options_for_runs(options: PredictOptions) -> None:
    for option, value in (("--nodes", options.nodes), ("--ranks-per-node", options.ranks_per_node)):
        if value is not None:
            raise UsageError(f"{option} has no effect with --topology, which has its own ranks")
    if options.trace:
        raise UsageError("--trace needs measured runs and --nodes; it does not take --topology")


def _strategies(options: PredictOptions) -> list[Strategy]:
    """The default is every shipped strategy, and those of `code=DIR`."""
    given = strategies_in(options.code)
    if options.settings and options.strategy is None:
        raise UsageError(f"{options.settings[0]} needs --strategy")
    by_name: dict[str, Strategy] = {}
    for text in listed(options.strategy) or shipped() | given:
        strategy = Strategy(given[text]) if text in given else strategy_named(text)
        name = strategy.source.name
        if by_name.setdefault(name, strategy) != strategy:
            raise UsageError(f"two of the strategies are named {name}. Rename a file")
    return list(by_name.values())


def _operations(
    options: PredictOptions, strategies: Sequence[Strategy], warn: Callable[[str], None]
) -> list[str]:
    """The default is all_reduce, or else the first collective that all named strategies have."""
    named = strategies if options.strategy is not None else []
    if options.operation is None:
        shared = [name for name in PREDICTABLE if all(name in each.functions() for each in named)]
        if not shared:
            raise UsageError("these strategies have no collective in common. Give --operation")
        return shared[:1]
    chosen = [choose("collective", name, PREDICTABLE) for name in listed(options.operation)]
    operations = list(dict.fromkeys(chosen))
    for strategy in named:
        name, offered = strategy.source.name, strategy.functions()
        lacking = [operation for operation in operations if operation not in offered]
        if lacking == operations:
            raise UsageError(f"{name} has no {lacking[0]}; it has {', '.join(offered)}")
        if lacking:
            warn(f"{name} has no {' or '.join(lacking)} to predict")
    return operations


def _causes(rows: Sequence[Row]) -> str:
    """Give each reason once, with the first strategy and topology that it holds for."""
    firsts: dict[str, Row] = {}
    for row in rows:
        firsts.setdefault(row["reason"], row)
    causes = [
        f"{row['strategy']}'s {row['operation']} on {row['topology']}: {brief(reason, 300)}"
        for reason, row in firsts.items()
    ]
    return "; ".join(causes[:_MOST_CAUSES])
