"""The `draw` command: a figure of a strategy's schedule. Nothing is measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.commands.strategies import arguments_in, strategy_named
from runner.model import limits
from runner.model.collectives import COLLECTIVES
from runner.model.errors import Unsupported, UsageError, brief, choose
from runner.model.figure.spec import FigureSpec
from runner.model.sizes import parse_sizes
from runner.model.units import counted, format_size
from runner.report.charts import figures
from runner.report.plotting import layout
from runner.report.sections import schedule_diagram
from runner.results import folder as files
from runner.schedules.strategy import Nodes, describe, equal_nodes


@dataclass(frozen=True, kw_only=True)
class DrawOptions:
    strategy: str
    settings: Sequence[str]  # its arguments, as in `group=2`
    operation: str
    ranks: int
    nodes: int | None
    root: int | None
    size_bytes: str | None = None  # of the message, as in `1MiB`


def draw(options: DrawOptions, spec: FigureSpec, out: Path | None) -> list[Path]:
    """Write the figure, in several parts if it needs those. Return each path without a suffix."""
    strategy = strategy_named(options.strategy)
    name = strategy.source.name
    operation = choose("collective", options.operation, COLLECTIVES)
    if operation not in (offered := strategy.functions()):
        raise UsageError(f"{name} has no {operation}. Give --operation one of {', '.join(offered)}")
    keywords = strategy.keywords(operation)
    if options.nodes is not None and "nodes" not in keywords:
        raise UsageError(f"--nodes has no effect: {name}'s {operation} does not take `nodes`")
    if options.root is not None and not COLLECTIVES[operation].rooted:
        raise UsageError(f"--root has no effect: {operation} has none")
    nodes = _nodes(options.ranks, options.nodes)
    root = options.root or 0
    if not 0 <= root < options.ranks:
        raise UsageError(f"--root {root} is not one of {counted(options.ranks, 'rank')}")
    given = arguments_in(options.settings, {*keywords} - {"nodes"}, "draw")
    chosen = strategy.arguments(operation, given)
    size = _size(options, strategy.takes_size(operation, chosen), f"{name}'s {operation}")
    try:
        schedule = strategy.verified(operation, nodes, root, chosen, size)
    except Unsupported as reason:
        raise UsageError(f"{name} declines these ranks: {brief(reason, 300)}") from None

    ranks = counted(options.ranks, "rank")
    if len(nodes) > 1:
        ranks += f" on {len(nodes)} nodes"
    parts = operation, name, describe(chosen), ranks, format_size(size) if size else ""
    subject = ", ".join(filter(None, parts))
    drawings = layout.drawings(
        schedule_diagram.sheet(schedule, subject, spec.name or "steps", len(nodes)), spec
    )
    out = out or files.new_path("draw")
    files.writable(out)
    for drawing in drawings:
        figures.save(drawing, figures.rendered(drawing), out, drawing.name)
    return [out / drawing.name for drawing in drawings]


def _size(options: DrawOptions, is_needed: bool, function: str) -> int | None:
    if options.size_bytes is None:
        if is_needed:
            raise UsageError(f"{function} depends on the message's size. Add --size-bytes 1MiB")
        return None
    if not is_needed:
        raise UsageError(f"--size-bytes has no effect: {function} does not ask for `size_bytes`")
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
