"""The `draw` command: a figure of a strategy's schedule, or of a topology. Nothing is measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.analysis.prediction.on_topology import OnTopology
from runner.commands import draw_topology
from runner.commands.predict_topology import root_of
from runner.commands.strategies import (
    OF_THE_TOPOLOGY,
    one_topology,
    strategy_named,
    swept_arguments,
)
from runner.model import limits
from runner.model.collectives import COLLECTIVES
from runner.model.errors import Unsupported, UsageError, brief, choose
from runner.model.figure.spec import FigureSpec
from runner.model.prediction import PREDICTABLE
from runner.model.sizes import parse_sizes
from runner.model.topology import Topology
from runner.model.units import counted, format_size
from runner.report.charts import figures
from runner.report.plotting import layout
from runner.report.plotting.style import Drawing
from runner.report.sections import schedule_diagram
from runner.results import folder as files
from runner.schedules.cost import Traffic
from runner.schedules.strategy import Nodes, Strategy, describe, equal_nodes

_USUAL_OPERATION, _USUAL_RANKS = "all_reduce", 4
_USUAL_SIZE = 1 << 30  # on a topology. The links then take nearly all of the time


@dataclass(frozen=True, kw_only=True)
class DrawOptions:
    strategy: str | None
    settings: Sequence[str] = ()  # its arguments, as in `group=2`, and `topology.gb_s=25`
    topology: str | None = None
    operation: str | None = None
    ranks: int | None = None
    nodes: int | None = None
    root: int | None = None
    size_bytes: str | None = None  # of the message, as in `1MiB`


def draw(
    options: DrawOptions, spec: FigureSpec, out: Path | None, say: Callable[[str], None]
) -> list[Path]:
    """Write the figures, in several parts if they need those. Return each path without a suffix."""
    if spec.filter:  # which is how a figure reads `--size 1MiB`
        raise UsageError("--size is the figure's size in inches. The message's is --size-bytes")
    of_the_topology = [text for text in options.settings if text.startswith(OF_THE_TOPOLOGY)]
    options = replace(options, settings=[t for t in options.settings if t not in of_the_topology])
    table = None
    if options.topology is None:
        if of_the_topology:
            raise UsageError(f"{brief(of_the_topology[0])} needs --topology")
        drawings = _steps(options, spec)
    elif options.strategy is None:
        _refuse_the_options_for_a_schedule(options)
        drawings = draw_topology.of_the_rates(_topology(options, of_the_topology), spec)
    else:
        drawings, table = _on_a_topology(options, _topology(options, of_the_topology), spec, say)
    out = out or files.new_path("draw")
    files.writable(out)
    for drawing in drawings:
        figures.save(drawing, figures.rendered(drawing), out, drawing.name)
    if table:
        files.replace(out / f"{drawings[0].name}.csv", table)
        say(f"Links: {out / drawings[0].name}.csv")
    return [out / drawing.name for drawing in drawings]


def _steps(options: DrawOptions, spec: FigureSpec) -> list[Drawing]:
    strategy, operation, arguments = _function(options)
    name = strategy.source.name
    if strategy.takes_topology(operation, arguments):
        raise UsageError(f"{name}'s {operation} depends on the topology. Add --topology NAME")
    if options.nodes is not None and not strategy.takes_nodes(operation):
        raise UsageError(f"--nodes has no effect: {name}'s {operation} does not take `nodes`")
    if options.root is not None and not COLLECTIVES[operation].rooted:
        raise UsageError(f"--root has no effect: {operation} has none")
    count = _USUAL_RANKS if options.ranks is None else options.ranks
    nodes = _nodes(count, options.nodes)
    root = options.root or 0
    if not 0 <= root < count:
        raise UsageError(f"--root {root} is not one of {counted(count, 'rank')}")
    size = _size(options)
    function = f"{name}'s {operation}"
    if strategy.takes_size(operation, arguments) and not size:
        raise UsageError(f"{function} depends on the message's size. Add --size-bytes 1MiB")
    if size and not strategy.takes_size(operation, arguments):
        raise UsageError(f"--size-bytes has no effect: {function} does not ask for `size_bytes`")
    try:
        schedule = strategy.verified(operation, nodes, root, arguments, size)
    except Unsupported as reason:
        raise UsageError(f"{name} declines these ranks: {brief(reason, 300)}") from None

    ranks = counted(count, "rank")
    if len(nodes) > 1:
        ranks += f" on {len(nodes)} nodes"
    parts = operation, name, describe(arguments), ranks, format_size(size) if size else ""
    subject = ", ".join(filter(None, parts))
    if reason_not_to := schedule_diagram.why_too_large(schedule):
        raise UsageError(f"{subject} has {reason_not_to}. Try fewer ranks")
    sheet = schedule_diagram.sheet(schedule, subject, spec.name or "steps", len(nodes))
    return layout.drawings(sheet, spec)


def _on_a_topology(
    options: DrawOptions, topology: Topology, spec: FigureSpec, say: Callable[[str], None]
) -> tuple[list[Drawing], bytes]:
    """Return the figures of the links' load and of the steps, and the load as a table."""
    strategy, operation, arguments = _function(options)
    if operation not in PREDICTABLE:
        raise UsageError(f"the load of {operation} depends on its slices. Draw all_to_all")
    case = OnTopology(
        topology=topology,
        strategy=strategy,
        operation=operation,
        arguments=arguments,
        root=root_of(options.root, [operation], [topology]),
    )
    try:
        size = case.rounded(_size(options) or _USUAL_SIZE)
        schedule = case.schedule(size)
    except Unsupported as reason:
        raise UsageError(
            f"{strategy.source.name}'s {operation} cannot be drawn on {topology.name}: "
            f"{brief(reason, 300)}"
        ) from None
    load = draw_topology.Load(case, size, Traffic.of(schedule, topology).cost(size))
    drawings = load.drawings(spec)
    say(f"{load.subject}. {load.summary}.")

    if reason_not_to := schedule_diagram.why_too_large(schedule):
        say(f"The steps are not drawn: the schedule has {reason_not_to}.")
        return drawings, load.table()
    name = f"{spec.name}_steps" if spec.name else "steps"
    sheet = schedule_diagram.sheet(schedule, load.subject, name, _nodes_in_a_row(topology))
    try:
        drawings += layout.drawings(sheet, replace(spec, title=spec.title and None))
    except UsageError as error:
        say(f"The steps are not drawn: {error}.")
    return drawings, load.table()


def _function(options: DrawOptions) -> tuple[Strategy, str, dict[str, Any]]:
    """Return the strategy, its collective, and the arguments of that function."""
    if options.strategy is None:
        raise UsageError("draw needs a strategy, --topology, or both. See `busbench draw --help`")
    strategy = strategy_named(options.strategy)
    operation = choose("collective", options.operation or _USUAL_OPERATION, COLLECTIVES)
    if operation not in strategy.functions():
        offered = ", ".join(strategy.functions())
        raise UsageError(
            f"{strategy.source.name} has no {operation}. Give --operation one of {offered}"
        )
    given, *others = swept_arguments(options.settings, strategy.settable(operation), "draw")
    if others:
        raise UsageError("draw takes one value for each argument. A list is written [2,4]")
    return strategy, operation, strategy.arguments(operation, given)


def _topology(options: DrawOptions, settings: Sequence[str]) -> Topology:
    if options.nodes is not None:
        raise UsageError("--nodes has no effect with --topology, whose links say what a node is")
    topology = one_topology(str(options.topology), settings, "draw", options.ranks)
    if options.ranks not in (None, topology.gpus):
        ranks = counted(topology.gpus, "rank")
        raise UsageError(f"{topology.name} has {ranks}, not {options.ranks}. Leave --ranks out")
    return topology


def _refuse_the_options_for_a_schedule(options: DrawOptions) -> None:
    given = {
        "--operation": options.operation,
        "--root": options.root,
        "--size-bytes": options.size_bytes,
        **dict.fromkeys(options.settings, True),
    }
    for option, value in given.items():
        if value is not None:
            raise UsageError(f"{brief(option)} has no effect without a strategy, such as ring")


def _size(options: DrawOptions) -> int | None:
    if options.size_bytes is None:
        return None
    size, *others = parse_sizes(options.size_bytes, key="--size-bytes")
    if others:
        raise UsageError("--size-bytes takes one size")
    return size


def _nodes(ranks: int, count: int | None) -> Nodes:
    if not 2 <= ranks <= limits.RANKS_IN_A_SCHEDULE:
        raise UsageError(f"--ranks must be from 2 to {limits.RANKS_IN_A_SCHEDULE}")
    if count is not None and (count < 1 or ranks % count):
        raise UsageError(f"--nodes {count} does not divide {counted(ranks, 'rank')}")
    return equal_nodes(ranks, count or 1)


def _nodes_in_a_row(topology: Topology) -> int:
    """The diagram of steps can mark only nodes of equal size, whose ranks are neighbours."""
    count = len(topology.nodes)
    are_equal = topology.nodes == tuple(map(tuple, equal_nodes(topology.gpus, count)))
    return count if are_equal else 1
