"""Draw a schedule's steps, or a topology with its links' load. Nothing is measured."""

from pathlib import Path

from runner.cli import figure_options
from runner.cli.parser import Parser
from runner.cli.terminal import print_line
from runner.commands.draw import DrawOptions, draw
from runner.commands.strategies import OF_THE_TOPOLOGY

_FIGURE_KEYS = ("style", "size", "title", "name")


def main(arguments: list[str]) -> int:
    parser = Parser("draw", __doc__)
    parser.add_argument(
        "strategy", nargs="?", metavar="STRATEGY", help="a name, or your own FILE.py"
    )
    parser.add_argument(
        "settings", nargs="*", metavar="NAME=VALUE", help="its arguments, and topology.NAME=VALUE"
    )
    parser.add_argument(
        "--topology",
        help="a name, a file or a result folder. Without a strategy, its rates are drawn",
    )
    parser.add_argument("--operation", help="default: all_reduce")
    parser.add_argument("--ranks", type=int, help="default: 4, or those of the topology")
    parser.add_argument(
        "--nodes", type=int, help="how many nodes the ranks are spread over (default: 1)"
    )
    parser.add_argument(
        "--root", type=int, help="the root rank, if the collective has one (default: 0)"
    )
    parser.add_argument(
        "--size-bytes",
        metavar="SIZE",
        help="the message's size, on a topology (default: 1GiB) or if the strategy asks for it",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder")
    for key in _FIGURE_KEYS:
        figure_options.add(parser, key)
    options = parser.parse(arguments)
    given = {key: getattr(options, key) for key in _FIGURE_KEYS}
    spec = figure_options.spec(given | {"legend": ["top"]})
    strategy, settings = options.strategy, options.settings
    if strategy and strategy.startswith(OF_THE_TOPOLOGY) and "=" in strategy:
        strategy, settings = None, [strategy, *settings]
    wanted = DrawOptions(
        strategy=strategy,
        settings=settings,
        topology=options.topology,
        operation=options.operation,
        ranks=options.ranks,
        nodes=options.nodes,
        root=options.root,
        size_bytes=options.size_bytes,
    )
    for path in draw(wanted, spec, options.out, say=print_line):
        print(f"Figure: {path}.pdf, .svg and .png")
    return 0
