"""Lay a rerun's overrides over the first run's, and say which code that command will run.

Nothing here runs any of that code.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.config import catalog, flags, names, overrides, presets, users_code
from runner.config.named_files import PRESET, FirstRun, Reference
from runner.config.overrides import CommandLine
from runner.engine.folder.made_from import WHERE_RESULTS_GO
from runner.engine.rerun import origin as origins
from runner.engine.rerun import saved_jobs
from runner.engine.rerun.origin import Origin
from runner.model import variables
from runner.model.code import Source, forget_edited_modules
from runner.model.errors import UsageError, brief
from runner.model.paths import with_home
from runner.results import folder as files
from runner.results import recipe as recipes
from runner.results import saved

_MOST_FILES_OF_A_FOLDER = 8  # that are listed one by one
_INTO_A_NEW_FOLDER = {"out": "out=null", "resume": "resume=false", "overwrite": "overwrite=false"}


@dataclass(frozen=True)
class Rerun:
    folder: Path  # of the first run
    typed: Sequence[str]  # the arguments after the folder
    overrides: list[str]  # the first run's and the typed ones
    folders: list[Path]
    config_name: str | None
    first_run: FirstRun
    remarks: list[str]  # on what the folder lacks, or what has been edited in it
    lines_on_code: list[str]


@contextmanager
def of_folder(folder: Path, arguments: Sequence[str]) -> Iterator[Rerun]:
    """Yield the command that repeats the folder's run. It can be used until the block ends."""
    forget_edited_modules()
    options = flags.parse(arguments)
    _require_one_run(folder)
    recipe = recipes.read(folder)
    added_folders = [with_home(each).resolve() for each in options.folders]
    saved_folders = [(folder / recipes.FOLDER).resolve()] if recipe else []
    typed = CommandLine.parse(options.overrides, [*added_folders, *saved_folders])
    if PRESET in typed.settings or options.config_name:
        raise UsageError(
            "a rerun keeps its presets. To run another preset, leave out `rerun` and the folder"
        )
    with TemporaryDirectory() as scratch:
        if recipe:
            origin = origins.from_recipe(folder, recipe)
        else:
            jobs = saved.jobs_in(saved.companion(folder / files.CONFIG))
            environment = saved.companion(folder / files.ENVIRONMENT)
            origin = saved_jobs.origin(jobs, environment, typed, into=Path(scratch))
        folders = [*added_folders, *origin.folders]
        inherited, added = _merged(origin.arguments, options.overrides, typed, folders)
        first_run = _first_run(origin, inherited, typed)
        whole = CommandLine.parse([*inherited, *added], folders, first_run)
        _refuse_lacking_code(origin, typed, whole)
        _refuse_lacking_options(origin, typed, added_folders)
        yield Rerun(
            folder=folder,
            typed=arguments,
            overrides=[*inherited, *added],
            folders=folders,
            config_name=origin.config_name,
            first_run=first_run,
            remarks=origin.remarks,
            lines_on_code=_lines_on_code(origin, whole, inherited),
        )


def _require_one_run(folder: Path) -> None:
    if os.path.isfile(folder):
        raise UsageError(f"{folder} is a file. Name a result folder, and unpack an archive first")
    if not os.path.isdir(folder):
        raise UsageError(f"there is no folder {brief(folder, 200)}")
    if (folder / recipes.FOLDER / recipes.FILE).is_file():
        return
    if any("operation" in job for job in saved.jobs_in(saved.companion(folder / files.CONFIG))):
        return
    if (folder / files.RESULTS).is_file():
        raise UsageError(
            f"{folder} has no config of a run. Imported logs and predictions cannot be run again"
        )
    if inner := sorted(folder.glob(f"*/{files.CONFIG}")):
        raise UsageError(f"{folder} holds several folders. Name one, such as {inner[0].parent}")
    raise UsageError(f"{folder} is not the result folder of a run")


def _merged(
    first: Sequence[str], added: Sequence[str], typed: CommandLine, folders: Sequence[Path]
) -> tuple[list[str], list[str]]:
    """Return what stays of the first run's overrides, and the overrides that follow them.

    An override replaces the first run's as it would a preset's, so `sweep=quick` undoes `sizes`.
    """
    by_key = {overrides.key_of(argument, folders): argument for argument in first}
    replaced = [*typed.settings, *typed.deleted, *WHERE_RESULTS_GO]
    if "operation" in typed.settings:
        replaced.append("function")
    # `~key` has done its work once the first run's value is gone.
    given = {key for key, argument in by_key.items() if not overrides.deletes(argument)}
    still_needed = [
        argument
        for argument in added
        if not (overrides.deletes(argument) and overrides.key_of(argument, folders) in given)
    ]
    new_folder = [text for key, text in _INTO_A_NEW_FOLDER.items() if key not in typed.settings]
    return list(presets.without(by_key, replaced).values()), [*new_folder, *still_needed]


def _first_run(origin: Origin, inherited: Sequence[str], typed: CommandLine) -> FirstRun:
    """A file that the user names again is read from this machine, if it is here."""
    first_run = origin.first_run
    copies = dict(_moved_copies(origin, typed)) | first_run.copies

    def is_replaced(key: str, value: str) -> bool:
        return key in typed.settings and os.path.exists(with_home(value))

    return replace(
        first_run,
        copies={
            named: copy for named, copy in copies.items() if not is_replaced(named.key, named.value)
        },
        code={
            (key, name): source
            for (key, name), source in first_run.code.items()
            if not (key == "function" and is_replaced(key, name))
        },
        inherited=frozenset(overrides.key_of(each, typed.folders) for each in inherited),
    )


def _moved_copies(origin: Origin, typed: CommandLine) -> Iterator[tuple[Reference, Path]]:
    """Yield the names that `${oc.env:HOME}/rules.yaml` and the like have on this machine."""
    for named, copy in origin.first_run.copies.items():
        for before, now in origin.moves:
            if named.key not in typed.settings and named.value.startswith(f"{before}/"):
                yield named._replace(value=now + named.value.removeprefix(before)), copy


def _lines_on_code(origin: Origin, whole: CommandLine, inherited: Sequence[str]) -> list[str]:
    sources = whole.offered | whole.files
    # A package on this machine may have an entry point that hides a shipped name.
    shipped = [
        (key, name)
        for key in users_code.ENTRY_POINT_GROUPS
        for name in users_code.shipped_names(key)
    ]
    for key, name in (*origin.code, *shipped):
        if source := whole.users_sources(key).get(name):
            sources[key, name] = source
    listed = [
        f"{key}={name}: {_described(source, origin.code.get((key, name)))}"
        for (key, name), source in sources.items()
    ]
    listed += _lines_on_modules(list(sources.values()))
    for argument in inherited:
        if _can_run_code(overrides.key_of(argument, whole.folders), argument):
            listed.append(f"the first run's setting {shlex.quote(argument)}")
    for folder in origin.folders:
        for group in catalog.HYDRA_GROUPS:
            paths = catalog.yaml_files(folder / group).values()
            listed += [f"the commands, if any, in {path}" for path in paths]
    if not listed:
        return ["the rerun runs no code but busbench's own"]
    return ["besides busbench, the rerun can run this code:", *(f"  {line}" for line in listed)]


def _lines_on_modules(sources: Sequence[Source]) -> Iterator[str]:
    """Name the modules that the sources import, whether from the result folder or from here."""
    imported = {file for source in sources for file in source.importable_files()}
    imported -= {Path(source.location) for source in sources}
    in_order = sorted(imported, key=lambda file: (file.parent, file.name))
    for folder, in_folder in groupby(in_order, key=lambda file: file.parent):
        modules = list(in_folder)
        if len(modules) > _MOST_FILES_OF_A_FOLDER:
            yield f"{len(modules):,} modules in {folder}"
        else:
            yield from (f"the module {module}" for module in modules)


def _refuse_lacking_options(origin: Origin, typed: CommandLine, added: Sequence[Path]) -> None:
    """A shipped option of the same name must not be taken in place of the user's."""
    for option in origin.lacking_options:
        group = str(option.parent)
        is_given = any(option.stem in catalog.yaml_files(folder / group) for folder in added)
        if not (is_given or group in typed.settings):
            raise UsageError(
                f"the first run read {group}={option.stem}, and {origin.folders[0] / option} is "
                "missing. Put the file there, or give --config-dir"
            )


def _refuse_lacking_code(origin: Origin, typed: CommandLine, whole: CommandLine) -> None:
    """A shipped strategy or operation of the same name must not run in place of the user's."""
    for (key, name), digest in origin.code.items():
        if name in whole.users_sources(key):
            continue
        if key in typed.settings and name not in whole.values(key, typed.settings[key]):
            continue
        if key == "function" and key not in whole.settings:
            continue
        raise UsageError(_lacking(key, name, is_file=digest is not None))


def _described(source: Source, first_digest: str | None) -> str:
    if source.text is None:
        return f"the installed module {source.location}"
    text = source.location
    if first_digest and not recipes.is_unedited(source.text, first_digest):
        text += " (it differs from the first run's)"
    return text


def _lacking(key: str, name: str, is_file: bool) -> str:
    if key == "function":
        return f"the folder has no whole copy of function={brief(name, 200)}. Give function=FILE.py"
    if is_file:
        return f"the folder has no whole copy of {key}={name}. Give code=DIR, with {name}.py in it"
    return f"the first run took {key}={name} from a package's entry point. Install that package"


def _can_run_code(key: str, argument: str) -> bool:
    """Return whether the setting is one that a preset may not hold, such as a plug-in's path."""
    if key.partition(".")[0] == "env":
        return variables.names_a_file(argument.partition("=")[0 if "." in key else 2])
    try:
        names.known_key(key, folders=(), trusted=False)
    except UsageError:
        return key.startswith("hydra")
    return False
