"""Print a topology as a file that you can edit, with its bounds. Nothing is measured."""

from pathlib import Path

from runner.cli.parser import Parser
from runner.commands.topology import topology


def main(arguments: list[str]) -> int:
    parser = Parser("topology", __doc__)
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a name such as dgx1 or torus_8x8, a file, or a result folder",
    )
    parser.add_argument(
        "settings", nargs="*", metavar="topology.NAME=VALUE", help="a family's settings"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the links to this new file")
    options = parser.parse(arguments)
    comments, links = topology(options.source, options.settings, options.out)
    print(comments, end="")
    print(f"Topology: {options.out}\n" if options.out else links, end="")
    return 0
