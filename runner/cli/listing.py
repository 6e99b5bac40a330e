"""List the experiments, operations, options and keys, a line each."""

from collections.abc import Mapping
from pathlib import Path

from runner import operations
from runner.cli.parser import Parser
from runner.config import catalog, code_folder, presets
from runner.model import code
from runner.model.job import LISTED_GROUPS, keys


def main(arguments: list[str]) -> int:
    parser = Parser("list", __doc__)
    parser.add_argument(
        "--config-dir",
        "-cd",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="also list the presets and options in DIR",
    )
    folders = parser.parse(arguments).config_dir
    found = catalog.presets(folders)
    _section(
        "Experiments (+experiment=NAME)",
        {name: presets.describe(found[name]) for name in sorted(found)},
    )
    about = {}
    for name, operation in operations.known().items():
        about[name] = operation.about
        if 0 < len(operation.variants) <= 8:
            about[name] += f" (variant={', '.join(operation.variants)})"
    about |= {name: f"from {s.location}" for name, s in code.installed("operations").items()}
    _section("Operations (operation=NAME, or FILE.py)", about)
    for group in LISTED_GROUPS:
        _section(f"{group}=NAME", catalog.options(group, folders))
    helps = {name: key.help for name, key in keys().items()}
    _section("Keys (KEY=VALUE)", helps | {code_folder.KEY: code_folder.HELP})
    return 0


def _section(title: str, entries: Mapping[str, str]) -> None:
    width = max([18, *map(len, entries)])
    print(title, *(f"  {name:<{width}} {about}" for name, about in entries.items()), "", sep="\n")
