"""Parse Hydra's flags, for the command line and the Python API."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from runner.model.errors import UsageError, brief, hint

_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


@dataclass(frozen=True)
class Flags:
    overrides: list[str]
    folders: list[Path]
    config_name: str | None
    cfg: str | None
    package: str | None
    resolve: bool
    info: str | None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{brief(message, 300)}. See --help")


def parse(arguments: Sequence[str]) -> Flags:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    # These are accepted and ignored: a comma in a value is enough to make a sweep.
    parser.add_argument("--multirun", "-m", "--run", "-r", action="store_true")
    parser.add_argument("--config-dir", "-cd", type=Path, action="append", default=[])
    parser.add_argument("--config-path", "-cp", type=Path)
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--out", action="append", default=[])
    parser.add_argument("--package", "-p")
    parser.add_argument("--resolve", action="store_true")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--cfg", "-c", choices=("job", "hydra", "all"))
    instead.add_argument("--info", "-i", nargs="?", const="all", choices=_INFO)
    options, unknown = parser.parse_known_intermixed_args(list(arguments))
    if unknown:
        advice = hint(
            unknown[0], ["--multirun", "--config-dir", "--config-name", "--cfg", "--info", "--help"]
        )
        raise UsageError(
            f"unknown option {brief(unknown[0])}; settings are written key=value. {advice}"
        )
    if options.package and not options.cfg:
        raise UsageError("--package picks a part of what --cfg prints; add --cfg job")
    folders, config_name = options.config_dir, options.config_name
    if options.config_path:
        folders = [options.config_path, *folders]
        config_name = config_name or "config"
    return Flags(
        overrides=[*options.overrides, *(f"out={name}" for name in options.out)],
        folders=folders,
        config_name=config_name or None,
        cfg=options.cfg,
        package=options.package,
        resolve=options.resolve,
        info=options.info,
    )
