"""Presets: YAML overlays, read by us so that they are data and the command line beats them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from runner import limits
from runner.config import catalog
from runner.config.documents import read_mapping
from runner.config.overrides import Settings, known_key, parse_values
from runner.config.schema import GROUPS
from runner.errors import UsageError, brief, choose

_NESTED = (*GROUPS, "straggler", "env", "figure", "figure.filter")
_HYDRA_NESTED = ("hydra", "hydra.run", "hydra.sweep", "hydra.sweeper", "sweeper")
_LOADS_OR_WRITES = re.compile(r"env\.\w*(PLUGIN|_FILE|_PATH|_DIR|_LIB|_SO|_CMD)")


def find(name: object, folders: Sequence[Path]) -> Path:
    """The preset that a name or a path stands for."""
    text = str(name)
    known = catalog.presets(folders)
    if text in known:
        return known[text]
    for candidate in (text, f"{text}.yaml", f"{text}.yml"):
        if len(candidate) < 255 and (path := Path(candidate).expanduser()).is_file():
            return path
    if "/" in text:
        raise UsageError(f"there is no preset file {brief(text, 200)}")
    return known[choose("experiment", re.sub(r"\.ya?ml$", "", text), known)]


def describe(path: Path) -> str:
    try:
        return brief(read_mapping(path).get("description", ""), 200)
    except UsageError as error:
        return f"(unreadable: {error})"


def load(path: Path, folders: Sequence[Path], within: tuple[Path, ...] = ()) -> list[Settings]:
    """A preset's parts, each a sweep of its own. Most presets have one."""
    if path.resolve() in within or len(within) >= limits.PRESET_DEPTH:
        raise UsageError(f"{path} includes itself, or presets include each other too deeply")
    content = read_mapping(path)
    parts = content.pop("parts", [{}])
    try:
        if not (isinstance(parts, list) and parts and all(isinstance(p, dict) for p in parts)):
            raise UsageError("parts must be a list of mappings")
        common = _settings(content)
        result: list[Settings] = []
        for part in parts:
            own = overlay(common, _settings(part))
            for base in own.pop("experiment", [None]):
                included = _included(base, path, folders, within)
                result += [overlay(settings, own) for settings in included]
                if len(result) > limits.JOBS:
                    raise UsageError(f"more than the limit of {limits.JOBS} parts")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return result


def overlay(under: Settings, over: Settings) -> Settings:
    """`over` wins, also against keys that would undo it from the side."""
    beaten = set(over)
    if "sweep" in over:
        beaten |= {"sizes", "sweep.sizes", "sweep.cpu_sizes", "sweep.factor"}
    if "sweep.sizes" in over:
        beaten |= {"sizes", "sweep.cpu_sizes"}
    if "function" in over:
        beaten |= {"operation"}
    return {key: values for key, values in under.items() if key not in beaten} | over


def _included(
    name: object, path: Path, folders: Sequence[Path], within: tuple[Path, ...]
) -> list[Settings]:
    if name is None:
        return [{}]
    other = find(name, folders if path.parent == catalog.SHIPPED else [path.parent, *folders])
    if other.resolve() == path.resolve():  # a user's `ring` builds on the shipped one, if any
        other = catalog.SHIPPED / f"{path.stem}.yaml"
        if not other.is_file() or other == path.resolve():
            return [{}]
    return load(other, folders, (*within, path.resolve()))


def _settings(content: dict[str, Any]) -> Settings:
    chosen: Settings = {}
    inline: Settings = {}
    swept: Settings = {}
    for name, value in _flatten(content, ""):
        if name == "defaults":
            chosen = {key: [option] for key, option in _defaults(value)}
        elif name in ("sweeper.params", "hydra.sweeper.params"):
            swept |= dict(_sweeps(value))
        elif name not in ("description", "hydra.mode"):
            inline[known_key(name)] = [value]
    settings = chosen | inline | swept
    for key, values in settings.items():
        if key == "function" or _LOADS_OR_WRITES.match(key):
            raise UsageError(f"{key} names code or a file, so it is taken only on the command line")
        if "${" in yaml.safe_dump(values, width=1 << 30):
            raise UsageError(f"{key}: a preset holds plain values, not ${{...}} interpolations")
    return settings


def _flatten(content: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and name in (*_NESTED, *_HYDRA_NESTED):
            yield from _flatten(value, f"{name}.")
        else:
            yield name, value


def _defaults(entries: object) -> Iterator[tuple[str, Any]]:
    if not isinstance(entries, list):
        raise UsageError("defaults must be a list, such as '- override /strategy: ring'")
    for entry in entries:
        if isinstance(entry, dict):
            for name, option in entry.items():
                group = str(name).removeprefix("override").strip(" /")
                yield choose("config group", group, (*GROUPS, "experiment")), option
        elif entry != "_self_":
            yield "experiment", str(entry).removeprefix("/experiment/")


def _sweeps(params: object) -> Iterator[tuple[str, list[Any]]]:
    if not isinstance(params, dict):
        raise UsageError("sweeper.params must map keys to values, such as 'gpus: 2,4,8'")
    for name, values in _flatten(params, ""):
        key = known_key(name.lstrip("+"))
        if values == []:
            raise UsageError(f"sweeper.params.{key} has no value")
        yield key, values if isinstance(values, list) else parse_values(key, str(values))
