"""Find what a command can name: presets, config groups and their options."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from runner.model import code
from runner.model.job import GROUPS, keys
from runner.operations.collectives import executors
from runner.operations.transfers import modes
from runner.schedules import strategy
from runner.topologies.families import FAMILIES

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent  # a wheel, or a checkout
CONF = _ROOT / "conf"
SHIPPED = _ROOT / "experiments"
HYDRA_GROUPS = ("hydra/launcher", "hydra/sweeper", "hydra/sweeper/sampler")
_PRESET_FOLDERS = ("experiments", "experiment")


def yaml_files(folder: Path) -> dict[str, Path]:
    return {
        path.stem: path
        for path in sorted(folder.glob("*"))
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
    }


def presets(folders: Sequence[Path] = ()) -> dict[str, Path]:
    """Return the presets by name. `folders` hide ./experiments, which hides the shipped presets."""
    searched = [SHIPPED, Path("experiments")]
    for folder in reversed(folders):
        searched += [folder, *(folder / name for name in _PRESET_FOLDERS)]
    return {name: path for folder in searched for name, path in yaml_files(folder).items()}


def is_group(name: str, folders: Sequence[Path]) -> bool:
    """Return whether `name` is a shipped config group, or a subfolder of one of `folders`.

    A subfolder that is named like a key, such as `out`, is no group.
    """
    if name in (*GROUPS, *HYDRA_GROUPS):
        return True
    if name.partition("/")[0] in _reserved_names() or len(name) >= 200:
        return False
    return any((folder / name).is_dir() for folder in folders)


@cache
def _reserved_names() -> frozenset[str]:
    top_level_keys = {key.partition(".")[0] for key in keys()} - set(GROUPS)
    return frozenset({"", ".", "..", "hydra", *_PRESET_FOLDERS, *top_level_keys})


def implemented(group: str) -> dict[str, str]:
    """Return a description of each option that has code. Such an option needs no YAML file."""
    if group == "strategy":
        found = {name: source.load().__doc__ or "" for name, source in strategy.shipped().items()}
        found |= {name: f"from {s.location}" for name, s in code.installed("strategies").items()}
        return {name: text.partition("\n")[0] for name, text in found.items()}
    if group == "transfer":
        return {name: mode.about for name, mode in modes.known().items()}
    if group == "executor":
        return {name: executor.about for name, executor in executors.known().items()}
    if group == "topology":
        return {name: str(family.__doc__) for name, family in FAMILIES.items()}
    return {}


def option_files(group: str, folders: Sequence[Path] = ()) -> dict[str, Path]:
    """Return a group's YAML files by option. A user's file hides a shipped one of the same name."""
    searched = [CONF, *reversed(folders)]
    return {name: path for folder in searched for name, path in yaml_files(folder / group).items()}


def options(group: str, folders: Sequence[Path] = ()) -> dict[str, str]:
    """Return a description of each of a group's options, by name."""
    described = implemented(group)
    for name, path in option_files(group, folders).items():
        if not path.is_relative_to(CONF):
            described[name] = f"from {path}"
        elif not (group == "strategy" and name in code.installed("strategies")):
            described[name] = _first_comment(path)
    return dict(sorted(described.items()))


def _first_comment(path: Path) -> str:
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
