"""The configs that Hydra gets from memory: the parts of presets, and options without a file."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

from runner.config import catalog, presets
from runner.config.documents import GLOBAL, Document
from runner.config.named_files import PRESET, PRIMARY, Reference
from runner.config.overrides import CommandLine, Settings
from runner.model import limits
from runner.model.errors import UsageError, brief
from runner.model.job import GROUPS


class PresetPart(NamedTuple):
    number: int  # among the parts of all the command's presets, from 1
    settings: Settings
    option: str | None  # its name in the group `experiment`; None if the command has no preset


class Configs(NamedTuple):
    config_name: str  # of the primary config
    documents: dict[str, Document]  # by config path, such as `experiment/ring`
    parts: list[PresetPart]


def configs_for(command_line: CommandLine, config_name: str | None) -> Configs:
    documents = _options_without_files(command_line)
    primary = None
    if config_name:
        search = partial(_primary_file, config_name, command_line)
        primary = command_line.named.find(Reference(PRIMARY, config_name), search)
    primary_name = _option_name(primary.stem) if primary else "config"
    if primary_name != "config":  # the file's keys reach Hydra through the parts
        documents[primary_name] = Document({"defaults": ["config", "_self_"]}, package=None)

    overlaid = _overlaid_parts(command_line, primary)
    parts = []
    for number, part in enumerate(overlaid, 1):
        label = brief(part.pop("experiment"), 200)
        option = _option_name(label)
        if len(overlaid) > 1:
            option += f"-{number}"
        settings = presets.without(part, [*command_line.settings, *command_line.deleted])
        content = presets.as_config(settings, command_line) | {
            "experiment": label.replace("${", r"\${")
        }
        documents[f"experiment/{option}"] = Document(content, package=GLOBAL)
        parts.append(PresetPart(number, settings, option))
    if not parts:
        parts.append(PresetPart(number=1, settings={}, option=None))
    if wanted := command_line.named.first_run.parts:
        parts = [part for part in parts if part.number in wanted]
        if len(parts) < len(wanted):
            raise UsageError("the saved presets no longer have the parts that the first run had")
    return Configs(primary_name, documents, parts)


def refuse_too_many_jobs(count: int) -> None:
    if count > limits.JOBS:
        raise UsageError(f"the sweep has more jobs than the limit of {limits.JOBS}; split it")


def _options_without_files(command_line: CommandLine) -> dict[str, Document]:
    """Return a config for each option that has code but no YAML file, such as a user's strategy."""
    documents = {}
    for group in GROUPS:
        files = catalog.option_files(group, command_line.folders)
        users = command_line.users_sources(group)
        for name in command_line.options(group):
            # A user's hierarchical.py must not get the arguments in the shipped hierarchical.yaml.
            if name not in files or (name in users and files[name].is_relative_to(catalog.CONF)):
                documents[f"{group}/{name}"] = Document({"name": name}, package=None)
    return documents


def _overlaid_parts(command_line: CommandLine, primary: Path | None) -> list[Settings]:
    """Return the parts of the chosen presets, each laid over each part of the primary config.

    The key `experiment` of a part holds the name of its preset.
    """
    under: list[Settings] = []
    if primary:
        for part in presets.load(primary, command_line, primary=True):
            under.append({"experiment": primary.stem} | part)
    over: list[Settings] = []
    if "experiment" in command_line.settings:
        for name in filter(
            None, command_line.values("experiment", command_line.settings["experiment"])
        ):
            search = partial(presets.find, name, command_line.folders)
            path = command_line.named.find(Reference(PRESET, str(name)), search)
            over += [part | {"experiment": path.stem} for part in presets.load(path, command_line)]
            refuse_too_many_jobs(len(over) * max(len(under), 1))
    if under and over:
        parts = [presets.overlay(lower, upper) for lower in under for upper in over]
    else:
        parts = under + over
    for key in command_line.deleted:
        if not any(key in part for part in parts):
            raise UsageError(f"~{key}: no preset sets it, so there is nothing to take back")
    return parts


def _primary_file(name: str, command_line: CommandLine) -> Path | None:
    """Return the file that --config-name names, or None for the shipped config."""
    stem = re.sub(r"\.ya?ml$", "", name)
    folders = list(command_line.folders)
    if stem != "config":
        folders.append(Path())
    for folder in folders:
        if path := catalog.yaml_files((folder / stem).parent).get(Path(stem).name):
            return path
    if stem != "config":
        raise UsageError(
            f"--config-name: there is no {brief(stem)}.yaml here or under --config-dir"
        )
    return None


def _option_name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)
