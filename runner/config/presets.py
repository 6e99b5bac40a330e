"""Turn a preset into configs for Hydra, one for each of its parts.

Hydra's own rules would not do here: an inline value would beat `strategy=tree`, and a sweep would
beat a value that a later preset sets. So presets are first laid over each other, key by key.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import MISSING

from runner.config import catalog, documents, names, topology_key
from runner.config.grammar import Text
from runner.config.named_files import PRESET, Reference
from runner.config.overrides import (
    CommandLine,
    Settings,
    as_text,
    int_if_whole,
    with_hydra_resolver,
)
from runner.model import limits
from runner.model.errors import UsageError, brief, choose, named_option
from runner.model.job import GROUPS, LISTED_GROUPS
from runner.model.job import keys as declared_keys
from runner.model.paths import with_home

_NESTED = (
    *GROUPS,
    *("operation", "operation_params", "topology_params"),
    *("straggler", "predict", "env", "tags", "figure", "figure.filter", "sweeper"),
)
_SWEEPS = ("sweeper.params", "hydra.sweeper.params")
_INCLUDE = "/"  # marks a key that is a config path from a defaults list, such as /site/lab
_NO_EFFECT = ("description", "hydra.mode")


def find(name: object, folders: Sequence[Path]) -> Path:
    """Return the preset that a name or a path stands for."""
    text = str(name)
    known = catalog.presets(folders)
    if text in known:
        return known[text]
    for candidate in (text, f"{text}.yaml", f"{text}.yml"):
        for folder in (Path(), *(folder / "experiment" for folder in folders), *folders):
            if len(candidate) < 255 and (path := folder / with_home(candidate)).is_file():
                return path
    if "/" in text:
        raise UsageError(f"there is no preset file {brief(text, 200)}")
    stem = re.sub(r"\.ya?ml$", "", text)
    if stem != text and named_option(stem, known) is None:
        raise UsageError(f"there is no preset file {brief(text, 200)} in this folder")
    return known[choose("experiment", stem, known)]


def describe(path: Path) -> str:
    try:
        return brief(documents.read(path).content.get("description", ""), 200)
    except UsageError as error:
        return f"(unreadable: {error})"


def load(
    path: Path, command_line: CommandLine, within: tuple[Path, ...] = (), primary: bool = False
) -> list[Settings]:
    """Return a preset's parts, each of which is a sweep. Most presets have one part.

    `within` holds the presets that include this one. `primary` is for the file of --config-name.
    """
    if path.resolve() in within or len(within) >= limits.PRESET_DEPTH:
        raise UsageError(f"{path} includes itself, or presets include each other too deeply")
    content = documents.read(path).content
    parts = content.pop("parts", [{}])
    try:
        if not (isinstance(parts, list) and parts and all(isinstance(p, dict) for p in parts)):
            raise UsageError("parts must be a list of mappings")
        result: list[Settings] = []
        for part in parts:
            overlaid: list[Settings] = [{}]  # several, once a layer has brought several parts
            for layer in _layers_of_part(content, part, path, command_line, primary):
                if isinstance(layer, _Base):
                    above = _included(layer, path, command_line, within, primary)
                else:
                    above = [layer]
                if len(result) + len(overlaid) * len(above) > limits.JOBS:
                    raise UsageError(f"more than the limit of {limits.JOBS} parts")
                overlaid = [overlay(under, over) for under in overlaid for over in above]
            result += overlaid
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return result


def overlay(under: Settings, over: Settings) -> Settings:
    return without(under, list(over)) | over


def without(settings: Settings, keys: Sequence[str]) -> Settings:
    """Return `settings` without `keys`, and without the keys that would defeat them.

    For example, `sweep=quick` would have no effect if a preset's `sizes` stayed.
    """
    dropped = set(keys)
    if "sweep" in keys:
        dropped |= {"sweep.sizes", "sweep.factor", "sweep.few_n"}
    if "sweep.sizes" in dropped:
        dropped |= {"sizes", "sweep.cpu_sizes", "sweep.shared_sizes"}
    if "function" in keys:
        dropped |= {"operation"}
    # A launcher, a sweeper or a topology that is replaced takes its settings with it.
    dropped_prefixes = tuple(
        f"{group.replace('/', '.')}."
        for group in catalog.HYDRA_GROUPS
        if group in keys and group in settings
    )
    if "topology" in keys and "topology" in settings:
        dropped_prefixes += ("topology_params.",)
    return {
        key: value
        for key, value in settings.items()
        if key not in dropped and not key.startswith(dropped_prefixes)
    }


def plain_settings(
    content: dict[str, Any], command_line: CommandLine, trusted: bool = False
) -> Settings:
    """Return what a preset or a `# @package _global_` file sets, apart from its defaults list."""
    inline: Settings = {}
    swept: Settings = {}
    content = {name: value for name, value in content.items() if name != "defaults"}
    for name, value in _flatten(content, ""):
        if name in _SWEEPS:
            swept |= sweeps(value, command_line)
        elif name not in _NO_EFFECT and (name, value) != ("hydra.job.chdir", False):
            is_empty = value in (None, {}, [])  # an empty value runs no code under any key
            key = names.known_key(name, command_line.folders, trusted or is_empty)
            if key == "out" and isinstance(value, str):
                value = with_hydra_resolver(value)
            _refuse_the_wrong_container(key, value)
            inline[key] = command_line.option(key, int_if_whole(key, value))
    return inline | swept


def _refuse_the_wrong_container(key: str, value: Any) -> None:
    """Hydra's own error for these names no key."""
    if key in ("figures", "tables") and isinstance(value, dict):
        raise UsageError(f"{key} is a list. Start each entry with `- `")
    declared = declared_keys().get(key)
    if declared and declared.default is dict and isinstance(value, list):
        raise UsageError(f"{key} maps names to values, and is no list")


def as_config(settings: Settings, command_line: CommandLine) -> dict[str, Any]:
    """Return the settings as the content of a Hydra config in the global package."""
    config: dict[str, Any] = {}
    entries: list[Any] = ["_self_"]
    overrides = []
    params = {}
    for key, value in settings.items():
        place = entries.index("_self_")
        if isinstance(value, _AfterSelf):
            place = len(entries)
            value = value.value
        if value == MISSING:
            raise UsageError(f"the config leaves {key} open with ???. Give {key}=VALUE")
        if isinstance(value, Text):
            name, _, text = command_line.override(key, value).partition("=")
            params[name] = text
        elif key.startswith(_INCLUDE):
            entries.insert(place, value)
        elif _is_users_group(key, command_line):
            entries.insert(place, {f"/{key}": value})
        elif key in (*GROUPS, *catalog.HYDRA_GROUPS):
            overrides.append({f"override /{key}": value})
        else:
            _set_nested(config, key, value)
    if params:
        _set_nested(config, "hydra.sweeper.params", params)
    return {"defaults": [*entries, *overrides], **config}


def sweeps(params: object, command_line: CommandLine) -> dict[str, Text]:
    """Return the sweeps that a config's `sweeper.params` holds, by key."""
    if not isinstance(params, dict):
        raise UsageError("sweeper.params must map keys to values, such as 'gpus: 2,4,8'")
    found = {}
    for name, values in _flatten(params, ""):
        key = names.known_key(name.lstrip("+"), command_line.folders, trusted=False)
        if key.startswith("hydra"):
            raise UsageError(f"{key}: Hydra's own settings cannot be swept")
        if values == []:
            raise UsageError(f"sweeper.params.{key} has no value")
        if isinstance(values, list):
            found[key] = Text.from_values(*values)
        else:
            found[key] = as_text(key, str(values))
        # This refuses bad values now, while the file's name is known.
        command_line.values(key, found[key])
    return found


class _Base(NamedTuple):
    """A layer that is another preset, or several that are swept."""

    names: Sequence[Any]
    is_experiment: bool  # named as `experiment: NAME`, and not as a bare NAME in a defaults list
    # A defaults list asks for another file. The key `experiment` may only repeat the preset's name.
    is_required: bool = False


class _AfterSelf(NamedTuple):
    """An entry that comes after `_self_` in a defaults list, and so overrides the file's keys."""

    value: Any


def _layers_of_part(
    content: dict[str, Any],
    part: dict[str, Any],
    path: Path,
    command_line: CommandLine,
    primary: bool,
) -> list[Settings | _Base]:
    """Return the layers of a preset's common `content` and of one of its parts, lowest first."""
    layers = _layers(content, path, command_line)
    part_layers = _layers(part, path, command_line)
    if part_bases := [layer for layer in part_layers if isinstance(layer, _Base)]:
        # The part's base replaces the preset's base, and lies under the common keys.
        layers = [*part_bases, *(layer for layer in layers if not isinstance(layer, _Base))]
    layers += [layer for layer in part_layers if not isinstance(layer, _Base)]
    if primary and "experiment" in command_line.settings:
        # The command line's experiment replaces the one that the primary config chose.
        return [layer for layer in layers if not (isinstance(layer, _Base) and layer.is_experiment)]
    return layers


def _layers(
    content: dict[str, Any], path: Path, command_line: CommandLine
) -> list[Settings | _Base]:
    """Return a file's layers, lowest first. `_self_` marks the place of the file's keys."""
    settings = plain_settings(content, command_line)
    entries = content.get("defaults", [])
    if not isinstance(entries, list):
        raise UsageError("defaults must be a list, such as '- override /strategy: ring'")
    below: list[Settings | _Base] = []
    above: list[Settings | _Base] = []
    choices: Settings = {}
    after_self = False
    for entry in entries:
        if entry == "_self_":
            after_self = True
            continue
        for layer in _layers_of_entry(entry, path, command_line):
            if not isinstance(layer, _Base):
                for key, value in layer.items():
                    is_file = key.startswith(_INCLUDE) or _is_users_group(key, command_line)
                    choices[key] = _AfterSelf(value) if is_file and after_self else value
            elif after_self:
                above.append(layer)
            else:
                below.append(layer)
    if base := settings.pop("experiment", None):
        base_names = command_line.values("experiment", base) if isinstance(base, Text) else [base]
        below.append(_Base(base_names, is_experiment=True))
    own = choices | settings
    if "topology" in own:
        own["topology"] = topology_key.beside_the_preset(own["topology"], path, command_line)
    return [*below, own, *above]


def _layers_of_entry(
    entry: Any, path: Path, command_line: CommandLine
) -> Iterator[Settings | _Base]:
    """Yield the layers that one entry of the defaults list in `path` stands for."""
    if "@" in str(entry):
        raise UsageError(f"defaults: {brief(entry)}: a group has one place; leave out `@`")
    if isinstance(entry, dict):
        for name, option in entry.items():
            yield _choice(str(name), option, path, command_line)
        return
    name = str(entry).strip("/")
    if catalog.is_group(name.rpartition("/")[0], command_line.folders):
        if name.startswith("hydra"):
            raise UsageError(f"defaults: write {brief(entry)} as `override /GROUP: OPTION`")
        yield {_INCLUDE + name: _INCLUDE + name}
        return
    # Every run builds on the shipped `config` anyway. But a user's preset may have that name.
    if name == "config" and (
        name not in catalog.presets([path.parent, *command_line.folders])
        or command_line.named.did_without(name, path)
    ):
        return
    yield _Base([re.sub(r"^/?experiment/", "", str(entry))], is_experiment=False, is_required=True)


def _choice(name: str, option: Any, path: Path, command_line: CommandLine) -> Settings | _Base:
    """Return the layer for an entry `name: option`, such as `override /strategy: ring`."""
    words = re.sub(r"^override/", "override /", name).split()
    *keywords, group = words or [""]
    group = group.strip("/")
    if isinstance(option, list | dict) and (group == "hydra" or "optional" in keywords):
        raise UsageError(f"defaults: {brief(name)} takes one option, not {brief(option)}")
    if group == "experiment":
        missing = "optional" in keywords and (
            option not in command_line.options(group)
            or command_line.named.did_without(option, path)
        )
        is_required = "optional" not in keywords
        return _Base([None if missing else option], is_experiment=True, is_required=is_required)
    if "optional" in keywords and option not in catalog.options(group, command_line.folders):
        return {}
    if group == "hydra" and (file := catalog.option_files(group, command_line.folders).get(option)):
        command_line.named.options[f"{group}/{option}"] = file
        return plain_settings(
            {"hydra": documents.read(file, may_be_empty=True).content}, command_line
        )
    if group == "topology":
        return {group: option}
    if not catalog.is_group(group, command_line.folders):
        group = choose("config group", group, (*LISTED_GROUPS, "experiment", *catalog.HYDRA_GROUPS))
        return _choice(group, option, path, command_line)
    return {group: command_line.option(group, option)}


def _is_users_group(key: str, command_line: CommandLine) -> bool:
    return key not in (*GROUPS, *catalog.HYDRA_GROUPS) and catalog.is_group(
        key, command_line.folders
    )


def _included(
    base: _Base, path: Path, command_line: CommandLine, within: tuple[Path, ...], primary: bool
) -> list[Settings]:
    """Return the parts of the presets that the preset in `path` builds on."""
    folders = (
        command_line.folders
        if path.parent == catalog.SHIPPED
        else [path.parent, *command_line.folders]
    )
    parts: list[Settings] = []
    for name in base.names:
        if name == MISSING:
            raise UsageError("it leaves experiment open with ???. Give experiment=NAME")
        other = None
        if name is not None:
            reference = Reference(PRESET, str(name), named_in=path)
            other = command_line.named.find(reference, partial(_base_file, name, path, folders))
            if (
                other is None
                and base.is_required
                and not _may_name_itself(name, path, command_line)
            ):
                raise UsageError(
                    f"defaults: {brief(name)} is this file, and a preset cannot include itself. "
                    "Name the preset that it builds on, or remove the entry"
                )
        if other is None:
            parts.append({})
            continue
        # The primary config's experiment names the run. A file that it only includes is part of it.
        label = {"experiment": other.stem} if primary and base.is_experiment else {}
        loaded = load(
            other,
            command_line,
            (*within, path.resolve()),
            primary=primary and not base.is_experiment,
        )
        parts += [part | label for part in loaded]
    return parts


def _may_name_itself(name: object, path: Path, command_line: CommandLine) -> bool:
    """A config.yaml may name the shipped `config`, and a saved preset reruns as it first ran."""
    return name == "config" or command_line.named.did_without(name, path)


def _base_file(name: object, path: Path, folders: Sequence[Path]) -> Path | None:
    """Return the preset that the preset in `path` means by `name`, or None if that is itself."""
    other = find(name, folders)
    if other.resolve() == path.resolve():  # a user's ring.yaml may build on the shipped `ring`
        other = catalog.SHIPPED / f"{path.stem}.yaml"
    if other.is_file() and other.resolve() != path.resolve():
        return other
    return None


def _flatten(content: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield each dotted key with its value. Sweeps, and mappings that are values, stay whole."""
    for key, value in content.items():
        name = f"{prefix}{key}"
        nested = name.lstrip("+") in _NESTED or name.startswith("hydra")
        if name == "topology" and isinstance(value, dict):
            nested = "name" in value  # with settings; any other mapping is a whole topology
        if isinstance(value, dict) and nested and name not in _SWEEPS:
            yield from _flatten(value, f"{name}.")
        else:
            yield name, value


def _set_nested(config: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key, and add the mappings that lead to it."""
    *parents, leaf = key.split(".")
    for name in parents:
        config = config.setdefault(name, {})
        if not isinstance(config, dict):
            raise UsageError(f"{key} is set, and so is {name} as a whole")
    config[leaf] = value
