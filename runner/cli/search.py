"""Search for schedules on a topology, and save them as a strategy. Nothing is measured."""

from pathlib import Path

from runner.cli.parser import Listed, Parser
from runner.cli.terminal import print_line
from runner.commands.predict_topology import USUAL_SIZES
from runner.commands.search import SearchOptions, search


def main(arguments: list[str]) -> int:
    parser = Parser("search", __doc__)
    parser.add_argument("--topology", required=True, help="a name, a file or a result folder")
    parser.add_argument(
        "settings", nargs="*", metavar="topology.NAME=VALUE", help="a family's settings"
    )
    parser.add_argument(
        "--operation",
        action=Listed,
        default="all_reduce",
        metavar="NAME,...",
        help="default: all_reduce",
    )
    parser.add_argument("--sizes", action=Listed, help=f"default: {USUAL_SIZES}")
    parser.add_argument("--root", type=int, help="of a broadcast or a reduce (default: 0)")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE.py", help="the strategy's new file"
    )
    options = parser.parse(arguments)
    wanted = SearchOptions(
        topology=options.topology,
        topology_settings=options.settings,
        operation=options.operation,
        sizes=options.sizes,
        root=options.root,
    )
    search(wanted, options.out, say=print_line)
    print_line(f"Strategy: {options.out}")
    return 0
