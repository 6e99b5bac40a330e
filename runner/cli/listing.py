"""List the experiments, operations, options and keys, a line each."""

from collections.abc import Mapping
from pathlib import Path

from runner import operations
from runner.cli.parser import Parser
from runner.config import catalog, presets
from runner.config.schema import GROUPS


def main(arguments: list[str]) -> int:
    parser = Parser("list", __doc__)
    parser.add_argument(
        "--config-dir",
        "-cd",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="also list the presets in DIR",
    )
    found = catalog.presets(parser.parse(arguments).config_dir)
    _section(
        "Experiments (+experiment=NAME)",
        {name: presets.describe(found[name]) for name in sorted(found)},
    )
    about = {
        name: operation.about
        + (f" (variant={', '.join(operation.variants)})" if 0 < len(operation.variants) < 8 else "")
        for name, operation in operations.known().items()
    }
    _section("Operations (operation=NAME)", about)
    for group in GROUPS:
        _section(f"{group}=NAME", catalog.options(group))
    _section("Keys (KEY=VALUE)", catalog.keys())
    return 0


def _section(title: str, entries: Mapping[str, str]) -> None:
    print(title, *(f"  {name:<18} {about}" for name, about in entries.items()), "", sep="\n")
