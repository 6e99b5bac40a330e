"""Write and read `made_from/`, the part of a result folder from which its run is repeated.

It has copies of the files that the run read, and recipe.json, which says how the run named them.
"""

import codecs
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from runner.model import imports, limits
from runner.model.code import Source
from runner.model.errors import UsageError, brief
from runner.model.text import open_text
from runner.results import folder as files

FOLDER = "made_from"
FILE = "recipe.json"
FORMAT = 1


@dataclass(frozen=True)
class KeptFile:
    """A preset, a file of rules, a matrix, a trace or a topology."""

    key: str  # that named it, such as `matrix`
    value: str  # as it was written
    copy: str  # like every path in a recipe, it is relative to `made_from/`
    named_in: str | None = None  # the copy of the preset that builds on this preset


@dataclass(frozen=True)
class KeptCode:
    """A user's strategy, operation or function."""

    key: str
    name: str
    copy: str | None = None  # None for an installed package's entry point
    imports: tuple[str, ...] = ()  # the top-level modules that were copied beside it


@dataclass
class Recipe:
    arguments: list[str]  # the overrides, without those that say where the results go
    config_name: str | None = None
    parts: list[int] | None = None  # which of the presets' parts ran into this folder; None is all
    files: list[KeptFile] = field(default_factory=list)
    code: list[KeptCode] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # the places of those from --config-dir
    working_folder: str | None = None  # only if a file's name began with it
    variables: dict[str, str] = field(default_factory=dict)  # that `${oc.env:...}` read
    left_out: list[str] = field(default_factory=list)  # a sentence for each file without a copy
    sha256: dict[str, str] = field(default_factory=dict)  # of each copy
    format: int = FORMAT


def write(folder: Path, recipe: Recipe, copies: Mapping[str, bytes]) -> None:
    """Write the recipe and its copies, and remove the copies of the recipe that it replaces."""
    home = folder / FOLDER
    earlier = read(folder)
    recipe.sha256 = {name: hashlib.sha256(content).hexdigest() for name, content in copies.items()}
    text = json.dumps(asdict(recipe), indent=1) + "\n"  # unlike msgspec, it takes any file's name
    # The recipe comes first, since it marks the folder as ours.
    for name, content in {FILE: text.encode(), **copies}.items():
        files.replace_within(folder, Path(FOLDER, name), content)
    if earlier:
        for name in earlier.sha256.keys() - copies.keys():
            (home / name).unlink(missing_ok=True)


def refuse_if_in_the_way(folder: Path) -> None:
    """Refuse a result folder in which the name `made_from` belongs to someone else's files."""
    home = folder / FOLDER
    if os.path.isfile(home / FILE) or not os.path.lexists(home):
        return
    if not home.is_dir() or any(
        path.is_file() for path in home.rglob("*") if path.suffix != ".pyc"
    ):
        raise UsageError(
            f"{home} is in the way: a run keeps its presets and code under that name. Move it, or "
            "name another out="
        )


def read(folder: Path) -> Recipe | None:
    """Return the folder's recipe, or None if it has none."""
    home = folder / FOLDER
    path = home / FILE
    if not os.path.isfile(path):
        return None
    with open_text(path, limits.JSON_VALUE_LENGTH) as file:
        text = file.read(limits.JSON_VALUE_LENGTH)
    try:
        recipe = msgspec.convert(json.loads(text), Recipe)
    except (msgspec.ValidationError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {path}: {brief(error, 200)}") from None
    if recipe.format > FORMAT:
        raise UsageError(f"{path} is from a later release of busbench. Upgrade to read it")
    copies = [*recipe.sha256, *recipe.options, *(each.copy for each in recipe.files)]
    copies += [each.copy for each in recipe.code if each.copy]
    for name in copies:
        if "\0" in name or not (home / name).resolve().is_relative_to(home.resolve()):
            raise UsageError(f"{path} names {brief(name, 200)}, which is outside {home}")
    return recipe


def source_of(folder: Path, recipe: Recipe, kept: KeptCode) -> Source | None:
    """Return saved code without running it, or None if it or a module saved with it is missing."""
    if kept.copy is None:
        return None
    home, place = folder / FOLDER, Path(kept.copy).parent
    starts = tuple(f"{place}/{name}{end}" for name in kept.imports for end in "./")
    needed = [kept.copy, *(name for name in recipe.sha256 if name.startswith(starts))]
    if not all(os.path.isfile(home / name) for name in needed):
        return None
    # All files of one place share its modules, and a user may add one that the run left out.
    neighbours = [each for each in recipe.code if each.copy and Path(each.copy).parent == place]
    pinned = imports.names_in(home / place) - {Path(str(each.copy)).stem for each in neighbours}
    pinned.update(name for each in neighbours for name in each.imports if name.isidentifier())
    file = Source.of_file(kept.key, str(home / kept.copy))
    return Source(file.name, file.location, file.text, frozenset(pinned), is_copy=True)


def saved_strategies(folder: Path) -> dict[str, Source]:
    """Return the user's strategies that the folder holds, by name. None of them is run yet."""
    recipe = read(folder)
    if recipe is None:
        return {}
    sources = [source_of(folder, recipe, kept) for kept in recipe.code if kept.key == "strategy"]
    return {source.name: source for source in sources if source}


def state_of(folder: Path, recipe: Recipe, name: str) -> str | None:
    """Return `missing` or `edited` if a copy is no longer as the run saved it."""
    path = folder / FOLDER / name
    if not path.is_file():
        return "missing"
    return None if is_unedited(path.read_bytes(), recipe.sha256[name]) else "edited"


def is_unedited(content: bytes, sha256: str) -> bool:
    """Git and editors change the ends of lines and add a byte-order mark, and that is no edit."""
    with_lf = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    forms = (content, with_lf, with_lf.replace(b"\n", b"\r\n"))
    return any(hashlib.sha256(form).hexdigest() == sha256 for form in forms)
