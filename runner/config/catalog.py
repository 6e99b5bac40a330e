"""What can be named: presets, the options of each group, and keys."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.collectives import strategies
from runner.config.schema import GROUPS, Config

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent  # a wheel, or a checkout
CONF = _ROOT / "conf"
SHIPPED = _ROOT / "experiments"


def options(group: str) -> dict[str, str]:
    """A group's options, each with the comment on the first line of its file."""
    found = {
        path.stem: path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
        for path in sorted((CONF / group).glob("*.yaml"))
    }
    return strategies.describe() | found if group == "strategy" else found


def presets(folders: Sequence[Path] = ()) -> dict[str, Path]:
    """Presets by name. The user's folders, then ./experiments, hide shipped ones of that name."""
    searched = [SHIPPED, Path("experiments")]
    for folder in reversed(folders):
        searched += [folder, folder / "experiments", folder / "experiment"]
    return {
        path.stem: path
        for folder in searched
        for path in sorted(folder.glob("*"))
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
    }


def keys() -> dict[str, str]:
    """Every plain key, dotted, with what it is for."""
    return dict(_fields(Config(), ""))


def _fields(node: object, prefix: str) -> Iterator[tuple[str, str]]:
    assert dataclasses.is_dataclass(node)
    for field in dataclasses.fields(node):
        if "about" in field.metadata:
            yield prefix + field.name, field.metadata["about"]
        elif field.name in (*GROUPS, "straggler"):
            yield from _fields(getattr(node, field.name), f"{field.name}.")
