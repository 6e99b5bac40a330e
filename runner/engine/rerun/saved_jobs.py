"""Repeat a folder that has no recipe, from the resolved jobs in its config.yaml.

Such a folder holds no code, matrices or traces. A job is left out if its file cannot be found.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from runner.config import catalog, code_folder, grammar, overrides, users_code
from runner.config.named_files import FirstRun
from runner.config.overrides import CommandLine
from runner.engine.folder.made_from import WHERE_RESULTS_GO
from runner.engine.rerun.origin import CodeName, Origin
from runner.model import variables
from runner.model.code import Source
from runner.model.errors import UsageError, brief
from runner.model.job import flattened, keys
from runner.model.paths import with_home
from runner.results import upgrade
from runner.results.environment import OF_A_FILE, file_digest, ran_users_code

Flat = dict[str, Any]
_FILE_KEYS = ("matrix", "trace", "file")
_NOT_IN_A_PART = ("experiment", "jobs", "objective", *WHERE_RESULTS_GO)


def origin(
    saved_jobs: Sequence[Mapping[str, Any]],
    environment: Mapping[str, Any],
    typed: CommandLine,
    into: Path,
) -> Origin:
    """Write a preset for each of the run's experiments `into` a folder, and name them all."""
    jobs = [flattened(upgrade.upgraded_job(job)) for job in saved_jobs]
    first_arguments = _first_arguments(environment)
    digests = {name: digest for job in jobs for name, digest in _code_of(job, environment)}
    code = _unchanged_files(digests, first_arguments)
    remarks = ["the folder is from before runs kept their presets, so config.yaml gives the jobs"]
    if any(job.get("objective") for job in jobs):
        remarks.append("the folder lacks its sweeper's settings, so this samples its space instead")

    runnable = []
    lacking: list[str] = []
    for job in jobs:
        lacks = [*_lacking_code(job, environment, code, typed), *_lacking_files(job, typed)]
        lacking += [text for text in lacks if text not in lacking]
        if not lacks:
            runnable.append(job)
    if not runnable:
        raise UsageError(f"no job can run again, since the folder lacks {'; and '.join(lacking)}")
    remarks += [f"some jobs are left out, since the folder lacks {text}" for text in lacking]

    read_here = {(key, job[key]) for job in runnable for key in ("matrix", "trace") if job.get(key)}
    remarks += [
        f"the folder has no copy of {key}={brief(value, 200)}, so it is read as it is here now"
        for key, value in sorted(read_here)
        if key not in typed.settings
    ]

    presets = ",".join(grammar.spelled(str(path)) for path in _written_presets(runnable, into))
    only_typed = [text for key, text in first_arguments if _is_only_typed(key)]
    if not any(job.get("function") for job in runnable):
        only_typed = [text for text in only_typed if not text.startswith("function=")]
    return Origin(
        arguments=[f"+experiment=choice({presets})", *only_typed],
        first_run=FirstRun(code=code),
        code={name: digests[name] for job in runnable for name, _ in _code_of(job, environment)},
        remarks=remarks,
    )


def _first_arguments(environment: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the overrides in the saved command, each after its key."""
    found = []
    with suppress(ValueError):
        for word in shlex.split(str(environment.get("command"))):
            with suppress(UsageError):  # it is no override, or it chose from a --config-dir
                found.append((overrides.key_of(word, folders=()), word))
    return found


def _is_only_typed(key: str) -> bool:
    """Return whether no preset can hold the setting, so that the saved command must give it."""
    if key.startswith("env."):
        return variables.names_a_file(key.removeprefix("env."))
    return key in ("function", "file", "hydra/launcher") or key.startswith("hydra.launcher.")


def _code_of(job: Flat, environment: Mapping[str, Any]) -> Iterator[tuple[CodeName, str | None]]:
    """Yield the user's code that a job names, with the digest that environment.json has of it."""
    for key, name in (("strategy", job.get("strategy.name")), ("operation", job.get("operation"))):
        if ran_users_code(environment, key, name):
            yield (key, str(name)), file_digest(environment, key, name)
    if job.get("function"):
        given = [text for key, text in _first_arguments(environment) if key == "function"]
        path = given[-1].partition("=")[2] if given else job["function"]
        yield ("function", path), environment.get(f"function{OF_A_FILE}", "")


def _unchanged_files(
    digests: Mapping[CodeName, str | None], first_arguments: Sequence[tuple[str, str]]
) -> dict[CodeName, Source]:
    """Return the files that are still where the saved command named them, with the same content."""
    found = {}
    for key, argument in first_arguments:
        if key not in ("strategy", "operation", "function"):
            continue
        for value in overrides.as_text(key, argument.partition("=")[2]).values(key):
            if users_code.is_file(value) and os.path.isfile(with_home(value)):
                source = Source.of_file(key, value)
                name = key, value if key == "function" else source.name
                if digests.get(name) == source.sha256:
                    found[name] = source
    return found


def _lacking_code(
    job: Flat, environment: Mapping[str, Any], code: Mapping[CodeName, Source], typed: CommandLine
) -> Iterator[str]:
    for (key, name), digest in _code_of(job, environment):
        if key in typed.settings or (key, name) in code or name in typed.users_sources(key):
            continue
        if key == "function":
            yield f"the code of function={brief(name, 200)}. Give function=FILE.py"
        elif digest:
            yield f"the code of {key}={name}. Give {code_folder.KEY}=DIR, with {name}.py in it"
        else:
            yield f"the code of {key}={name}. Install the package that has this entry point"


def _lacking_files(job: Flat, typed: CommandLine) -> Iterator[str]:
    for key in _FILE_KEYS:
        if job.get(key) and key not in typed.settings and not os.path.exists(with_home(job[key])):
            yield f"{key}={brief(job[key], 200)}. Put it there, or give {key}=PATH"


def _written_presets(jobs: Sequence[Flat], into: Path) -> Iterator[Path]:
    """Write each job as a part of its experiment's preset."""
    by_experiment: dict[str, list[Flat]] = {}
    for job in jobs:
        by_experiment.setdefault(str(job.get("experiment")), []).append(_settings(job))
    for name, parts in by_experiment.items():
        # A part's `sweep` would undo the preset's sizes, so these are shared all or not at all.
        sizing = [{key: part[key] for key in part if _is_sizing(key)} for part in parts]
        shared = {
            key: value
            for key, value in parts[0].items()
            if all(key in part and part[key] == value for part in parts)
            and (not _is_sizing(key) or all(each == sizing[0] for each in sizing))
        }
        own = [{key: part[key] for key in part if key not in shared} for part in parts]
        path = into / (re.sub(r"[/\0]", "_", name)[:200] + ".yaml")
        text = yaml.safe_dump(shared | {"parts": own}, sort_keys=False, default_flow_style=None)
        path.write_text(text.replace("${", r"\${"))
        yield path


def _is_sizing(key: str) -> bool:
    return key == "sizes" or key.startswith("sweep.")


def _settings(job: Flat) -> Flat:
    """Return what a preset must set to give this job. Other keys have their defaults."""
    defaults = {name: declared.default for name, declared in keys().items()}
    settings = {}
    for key, value in job.items():
        is_default = key in defaults and defaults[key] == value and not key.startswith("sweep.")
        if not (is_default or key in _NOT_IN_A_PART or _is_only_typed(key)):
            settings[key] = value
    if settings.get("sweep.name") not in catalog.option_files("sweep"):
        settings.pop("sweep.name", None)  # it was the user's option, and its values are all here
    return settings
