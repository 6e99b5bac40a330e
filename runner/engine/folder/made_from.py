"""Gather all that makes a run, so that its result folder can run it again."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from pathlib import Path, PurePosixPath

from runner.config import catalog, code_folder, overrides, topologies
from runner.config.compose import Composition
from runner.config.grammar import Text
from runner.config.named_files import PRESET, PRIMARY, Reference
from runner.model import limits, secrets
from runner.model.code import Source
from runner.model.imports import Module
from runner.model.job import Job
from runner.model.text import open_text
from runner.results import kept_traces
from runner.results.recipe import KeptCode, KeptFile, Recipe
from runner.topologies.writing import as_yaml

WHERE_RESULTS_GO = ("out", "resume", "overwrite")
_HOLDS_A_SECRET = "it seems to hold a secret"


@dataclass
class MadeFrom:
    recipe: Recipe
    # By their paths under made_from/. A file that is left out is None, and still has its place.
    files: dict[str, bytes | None] = field(default_factory=dict)

    @property
    def copies(self) -> dict[str, bytes]:
        return {path: content for path, content in self.files.items() if content is not None}

    def add(self, folders: Iterable[str], files: Mapping[str, bytes | None]) -> str:
        """Put the files into the first of the folders that has no others of their names."""
        for folder in folders:
            placed = {str(PurePosixPath(folder, name)): text for name, text in files.items()}
            if all(self.files.get(path, text) == text for path, text in placed.items()):
                self.files |= placed
                return folder
        raise AssertionError("there is always another folder")

    def add_apart(self, folders: Iterable[str], name: str, content: bytes | None) -> str:
        """Give a file a path of its own. Two equal presets may each build on their neighbour."""
        paths = (str(PurePosixPath(folder, name)) for folder in folders)
        path = next(path for path in paths if path not in self.files)
        self.files[path] = content
        return path

    def leave_out(self, file: object, reason: str) -> None:
        sentence = f"the result folder has no copy of {file}, since {reason}"
        if sentence not in self.recipe.left_out:
            self.recipe.left_out.append(sentence)


def gathered(composition: Composition, typed: Sequence[str], jobs: Sequence[Job]) -> MadeFrom:
    """Return the recipe for the folder of `jobs`, which may be only some of the command's jobs."""
    parts = _parts_of(composition, jobs)
    is_narrowed = len(parts) < len(composition.parts)
    recipe = Recipe(
        arguments=[*_arguments(composition, typed), *_narrowing(composition, parts, jobs)],
        parts=parts if is_narrowed else composition.named.first_run.parts,
        variables=composition.named.variables,
    )
    made_from = MadeFrom(recipe)
    _add_options(made_from, composition)
    _add_named_files(made_from, composition, jobs)
    _add_code(made_from, composition, jobs)
    return made_from


def _arguments(composition: Composition, typed: Sequence[str]) -> Iterator[str]:
    """Yield the typed overrides, with names in place of Python files and of `glob()`."""
    command_line = composition.command_line
    for argument in typed:
        key = overrides.key_of(argument, command_line.folders)
        if key in (*WHERE_RESULTS_GO, code_folder.KEY):
            continue
        text = None if overrides.deletes(argument) else command_line.settings[key]
        if text and text.text.startswith("glob("):  # another machine has other options
            yield f"{key}={Text.from_values(*command_line.values(key, text)).text}"
        elif text and key in ("strategy", "operation"):
            yield f"{key}={text.text}"
        else:
            yield argument


def _parts_of(composition: Composition, jobs: Sequence[Job]) -> list[int]:
    by_part = composition.jobs_by_part
    return [number for number in by_part if any(job.out == jobs[0].out for job in by_part[number])]


def _narrowing(composition: Composition, parts: list[int], jobs: Sequence[Job]) -> Iterator[str]:
    """Yield `gpus=2` for the folder res/2 of a sweep with `out=res/${gpus}`."""
    if composition.searches:
        return
    everywhere = _swept_values(job for part in parts for job in composition.jobs_by_part[part])
    for key, values in _swept_values(jobs).items():
        if len(values) < len(everywhere[key]):
            yield f"{key}={values[0]}" if len(values) == 1 else f"{key}=choice({','.join(values)})"


def _swept_values(jobs: Iterable[Job]) -> dict[str, list[str]]:
    values: dict[str, dict[str, None]] = {}
    for job in jobs:
        for override in job.overrides:
            key, _, value = override.lstrip("+").partition("=")
            if key not in (PRESET, *WHERE_RESULTS_GO):
                values.setdefault(key, {})[value] = None
    return {key: list(distinct) for key, distinct in values.items()}


def _add_options(made_from: MadeFrom, composition: Composition) -> None:
    """Copy the options from `--config-dir`, so that made_from/ can stand in for it."""
    for config_path, file in composition.named.options.items():
        if not file.is_relative_to(catalog.CONF):
            made_from.files[f"{config_path}.yaml"] = _content(made_from, file)
            made_from.recipe.options.append(f"{config_path}.yaml")


def _add_named_files(made_from: MadeFrom, composition: Composition, jobs: Sequence[Job]) -> None:
    """Copy the presets, the shipped ones too, and the rules, matrices, traces and topologies."""
    traces = {job.trace: job.traced for job in jobs if job.traced}
    matrices = {job.matrix for job in jobs}
    found = composition.named.found
    wirings = {
        found.get(Reference("topology", str(job.topology))): job.wiring
        for job in jobs
        if job.wiring
    }
    copy_of: dict[Path | None, str] = {}
    for (key, value, named_in), file in found.items():
        if (key == "trace" and value not in traces) or (key == "matrix" and value not in matrices):
            continue  # another folder's jobs read it
        if key == "topology" and file not in wirings:
            continue
        if file not in copy_of:
            if key == "trace":
                name = f"{traces[value].name}{kept_traces.SUFFIX}"
                content: bytes | None = kept_traces.encoded(traces[value])
            elif key == "topology" and topologies.holds_results(file):
                name, content = f"{topologies.stem_of(file)}.yaml", as_yaml(wirings[file]).encode()
            else:
                name, content = file.name, _content(made_from, file)
            # A preset is named after its file, and another folder's preset may have that name too.
            is_preset = key in (PRESET, PRIMARY) and file.suffix.lower() in (".yaml", ".yml")
            folders = _numbered("files", first="." if is_preset else "files")
            copy_of[file] = made_from.add_apart(folders, name, content)
        made_from.recipe.files.append(KeptFile(key, value, copy_of[file], copy_of.get(named_in)))
        if key == PRIMARY:
            made_from.recipe.config_name = value
        if value.startswith(f"{os.getcwd()}/"):
            made_from.recipe.working_folder = os.getcwd()


def _add_code(made_from: MadeFrom, composition: Composition, jobs: Sequence[Job]) -> None:
    command_line = composition.command_line
    used = {(key, source) for job in jobs for key, source in job.code.items()}
    for key in ("strategy", "operation", "function"):
        for name, source in command_line.users_sources(key).items():
            is_named = key == "strategy" and name in composition.named.strategies
            if is_named or (key, source) in used:
                made_from.recipe.code.append(_kept_code(made_from, key, name, source))


def _kept_code(made_from: MadeFrom, key: str, name: str, source: Source) -> KeptCode:
    """Copy a file with its local imports. Each module lies beside it under its own name."""
    if source.text is None:
        return KeptCode(key, name)
    file = f"{source.name}.py"
    files: dict[str, bytes | None] = {}
    imports = []
    local = [module for module in source.imported_modules() if not module.is_installed]
    for outermost, modules in groupby(local, key=lambda module: module.name.partition(".")[0]):
        contents = {_path_of(each): _code(made_from, each.files[0]) for each in modules}
        whole = {path: content for path, content in contents.items() if content is not None}
        if whole.get(file, source.text) != source.text:
            made_from.leave_out(f"the module {outermost}", f"{source.location} has its name")
        elif len(whole) == len(contents):  # a part of a package would hide the rest of it
            files |= whole
            imports.append(outermost)
    files[file] = source.text
    if secrets.is_in_file(source.text.decode(errors="replace")):
        made_from.leave_out(source.location, _HOLDS_A_SECRET)
        files[file] = None
    folder = made_from.add(_numbered("code", first="code"), files)
    return KeptCode(key, name, copy=f"{folder}/{file}", imports=tuple(imports))


def _path_of(module: Module) -> str:
    names = module.name.split(".")
    folders = names if module.is_package else names[:-1]
    return "/".join([*folders, module.files[0].name])


def _numbered(stem: str, first: str) -> Iterator[str]:
    yield first
    yield from (f"{stem}_{number}" for number in count(2))


def _code(made_from: MadeFrom, file: Path) -> bytes | None:
    if file.is_file() and file.stat().st_size > limits.CODE_BYTES:
        made_from.leave_out(file, f"it is larger than {limits.CODE_BYTES >> 20} MiB")
        return None
    return _content(made_from, file)


def _content(made_from: MadeFrom, file: Path) -> bytes | None:
    """Return a file's bytes, or None if the result folder must do without it."""
    if not file.is_file():
        made_from.leave_out(file, "it is not a plain file")
        return None
    content = file.read_bytes()
    if file.suffix in (".py", ".pyc", ".so"):
        text = content.decode(errors="replace")
    else:
        with open_text(file) as opened:
            text = opened.read()
    if secrets.is_in_file(text):
        made_from.leave_out(file, _HOLDS_A_SECRET)
        return None
    return content
