"""Draw the steps of a strategy's schedule. Nothing is measured."""

from pathlib import Path

from runner.cli import figure_options, strategies
from runner.cli.parser import Parser
from runner.model import limits
from runner.model.collectives import COLLECTIVES
from runner.model.errors import Unsupported, UsageError, brief, choose
from runner.model.units import counted
from runner.report.charts import figures
from runner.report.plotting import layout
from runner.report.sections import schedule_diagram
from runner.results import folder as files
from runner.schedules.strategy import describe

_FIGURE_KEYS = ("style", "size", "title", "name")


def main(arguments: list[str]) -> int:
    parser = Parser("draw", __doc__)
    parser.add_argument("strategy", metavar="STRATEGY", help="a name, or your own FILE.py")
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE", help="its arguments")
    parser.add_argument("--operation", default="all_reduce", help="default: all_reduce")
    parser.add_argument("--ranks", type=int, default=4, help="default: 4")
    parser.add_argument("--nodes", type=int, help="that the ranks are spread over (default: 1)")
    parser.add_argument("--root", type=int, help="of a collective that has one (default: 0)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder")
    for key in _FIGURE_KEYS:
        figure_options.add(parser, key)
    options = parser.parse(arguments)
    given = {key: getattr(options, key) for key in _FIGURE_KEYS}
    spec = figure_options.spec(given | {"legend": ["top"]})

    strategy = strategies.named(options.strategy)
    name, operation = strategy.source.name, choose("collective", options.operation, COLLECTIVES)
    if operation not in (offered := strategy.functions()):
        raise UsageError(f"{name} has no {operation}. Give --operation one of {', '.join(offered)}")
    keywords = strategy.keywords(operation)
    if options.nodes is not None and "nodes" not in keywords:
        raise UsageError(f"--nodes has no effect: {name}'s {operation} does not take `nodes`")
    if options.root is not None and not COLLECTIVES[operation].rooted:
        raise UsageError(f"--root has no effect: {operation} has none")
    nodes, root = _nodes(options.ranks, options.nodes), options.root or 0
    if not 0 <= root < options.ranks:
        raise UsageError(f"--root {root} is not one of {counted(options.ranks, 'rank')}")
    given = strategies.settings(options.settings, {*keywords} - {"nodes"}, "draw")
    chosen = strategy.arguments(operation, given)
    try:
        schedule = strategy.verified(operation, nodes, root, chosen)
    except Unsupported as reason:
        raise UsageError(f"{name} declines these ranks: {brief(reason, 300)}") from None

    ranks = counted(options.ranks, "rank") + f" on {len(nodes)} nodes" * (len(nodes) > 1)
    subject = ", ".join(filter(None, [operation, name, describe(chosen), ranks]))
    drawings = layout.drawings(
        schedule_diagram.sheet(schedule, subject, spec.name or "steps"), spec
    )
    files.writable(out := options.out or files.new_path("draw"))
    for drawing in drawings:
        figures.save(drawing, out, drawing.name)
        print(f"Figure: {out / drawing.name}.pdf, .svg and .png")
    return 0


def _nodes(ranks: int, count: int | None) -> list[range]:
    if not 2 <= ranks <= limits.RANKS_IN_A_SCHEDULE:
        raise UsageError(f"--ranks must be from 2 to {limits.RANKS_IN_A_SCHEDULE}")
    if count is not None and (count < 1 or ranks % count):
        raise UsageError(f"--nodes {count} does not divide {counted(ranks, 'rank')}")
    each = ranks // (count or 1)
    return [range(first, first + each) for first in range(0, ranks, each)]
