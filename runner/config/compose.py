"""Have Hydra expand a command line into jobs. All jobs are validated before any of them runs."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from runner.config import (
    catalog,
    conflicts,
    grammar,
    hydra_internals,
    in_memory,
    predict_key,
    presets,
    search_path,
    topology_key,
    validate,
)
from runner.config.grammar import Text
from runner.config.hydra_state import own_state, usage_errors
from runner.config.named_files import FirstRun
from runner.config.overrides import CommandLine, Settings
from runner.config.snapshot import Snapshot
from runner.model import code
from runner.model.errors import UsageError, brief
from runner.model.job import Job

_SAMPLED_VALUES = 20  # of each key that a sweeper searches


@dataclass(frozen=True)
class Part:
    """One sweep. A preset has one or more of these, and a command without a preset has one."""

    number: int  # among the parts of all the command's presets, from 1
    config: DictConfig  # Hydra's config, before the swept keys have their values
    fixed: list[str]  # the overrides of Hydra's settings, and the one that chooses the preset
    overrides: list[str]  # all the others, which may be sweeps
    settings: Settings  # what the preset sets


class _Base:
    """The config for one choice of options, to which each job then adds its values.

    Hydra composes a config slowly, so all jobs that choose the same options share one base.
    """

    def __init__(self, whole: DictConfig) -> None:
        self.whole = Snapshot(whole)  # with the node `hydra`
        self.sweep_and_launcher = _sweep_and_launcher(whole)
        job_config = self.whole.restored()
        with open_dict(job_config):
            del job_config["hydra"]
        self.job_config = Snapshot(job_config)


_Bases = dict[tuple[str, ...], _Base]  # by the overrides that choose options


@lru_cache(maxsize=64)
def _shared_bases(configs_as_text: str) -> _Bases:
    """Return the bases that this process's commands have composed from the same configs."""
    return {}


class Composition:
    """The jobs of one command. For a sweeper that searches, `jobs` are samples of its space."""

    def __init__(
        self,
        overrides: Sequence[str],
        folders: Sequence[Path] = (),
        config_name: str | None = None,
        first_run: FirstRun | None = None,
    ) -> None:
        for folder in folders:
            if not (len(str(folder)) < 4000 and folder.is_dir()):
                raise UsageError(f"--config-dir: there is no folder {brief(folder, 200)}")
        code.forget_edited_modules()
        self.command_line = CommandLine.parse(
            overrides, [folder.resolve() for folder in folders], first_run
        )
        self.named = self.command_line.named
        configs = in_memory.configs_for(self.command_line, config_name)
        self.config_name = configs.config_name
        self.jobs: list[Job] = []
        # Users' folders, and the variables that Hydra's settings can copy, change between commands.
        sets_up_hydra = any(key.startswith("hydra") for key in self.command_line.settings)
        self._bases: _Bases = {} if folders or sets_up_hydra else _shared_bases(repr(configs))
        self._wholes: dict[_Base, DictConfig] = {}
        self._files = validate.InputFiles()
        self._resolver_cache = OmegaConf.create()  # gives all jobs the same ${now:...}

        self.jobs_by_part: dict[int, list[Job]] = {}  # by the part's number
        with own_state(self.named), usage_errors():
            self.loader = search_path.loader(self.command_line, configs.documents)
            self.parts = [self._part(part) for part in configs.parts]
            self._refuse_conflicting_parts()
            for part in self.parts:
                numbered = enumerate(self._expanded(part), start=len(self.jobs))
                jobs = [self._job(part, each, number) for number, each in numbered]
                self.jobs_by_part[part.number] = jobs
                self.jobs += jobs
        self._refuse_conflicting_jobs()
        for jobs in self.jobs_by_part.values():
            conflicts.refuse_indistinguishable_jobs(jobs)

    @property
    def hydra(self) -> DictConfig:
        node: DictConfig = self.parts[0].config.hydra
        return node

    @property
    def has_launcher(self) -> bool:
        return not hydra_internals.is_built_in(self.hydra.launcher)

    @property
    def searches(self) -> bool:
        """Whether a sweeper such as Optuna's chooses the jobs."""
        return not hydra_internals.is_built_in(self.hydra.sweeper)

    def swept(self) -> set[str]:
        """Return the keys whose overrides tell the jobs apart."""
        overrides = [set(job.overrides) for job in self.jobs]
        differing = set.union(*overrides) - set.intersection(*overrides)
        return {override.partition("=")[0] for override in differing}

    def sets(self, key: str) -> bool:
        """Return whether the command line or a preset gives `key`."""
        return key in self.command_line.settings or any(key in part.settings for part in self.parts)

    def ignores_code_folder(self) -> bool:
        """Return whether `code=DIR` is given, and no job runs a file from there."""
        offered = self.command_line.in_code_folder
        used = {source.location for job in self.jobs for source in job.code.values()}
        return bool(offered) and offered.isdisjoint(used)

    def load(self, overrides: Sequence[str]) -> DictConfig:
        """Return Hydra's config for a sweep with these overrides. Call it within `own_state`."""
        config = self.loader.load_configuration(self.config_name, list(overrides), RunMode.MULTIRUN)
        OmegaConf.copy_cache(self._resolver_cache, config)
        return config

    def _part(self, preset: in_memory.PresetPart) -> Part:
        typed_keys = [key for key in self.command_line.settings if key != "experiment"]
        fixed, given = [], []
        for key in typed_keys:
            override = self.command_line.override(key, self.command_line.settings[key])
            if key.startswith("hydra"):
                fixed.append(override)
            else:
                given.append(override)
        if preset.option:
            fixed.append(f"+experiment={grammar.spelled(preset.option)}")
        unswept_choices = [
            override
            for override in given
            if self._is_choice(override) and not grammar.parse(override).is_sweep_override()
        ]
        config = self._whole(self._base([*fixed, *unswept_choices]))
        sweeps = presets.without(self._presets_sweeps(config, [*fixed, *given]), typed_keys)
        swept = [self.command_line.override(key, text) for key, text in sweeps.items()]
        return Part(
            number=preset.number,
            config=config,
            fixed=fixed,
            overrides=swept + given,
            settings=preset.settings,
        )

    def _presets_sweeps(self, config: DictConfig, all_overrides: list[str]) -> dict[str, Text]:
        """Return the sweeps under `hydra.sweeper.params`, by key."""
        params = config.hydra.sweeper.get("params")
        if not params:
            return {}
        if "${" in str(params):  # it may refer to a value on the command line
            whole = self.load(all_overrides)
            hydra_internals.make_current(whole)
            params = whole.hydra.sweeper.params
        return presets.sweeps(OmegaConf.to_container(params, resolve=True), self.command_line)

    def _expanded(self, part: Part) -> list[list[str]]:
        """Return the overrides of each of the part's jobs."""
        if self.searches:
            return _samples_of_search(part)
        parsed = [grammar.parse(override) for override in part.overrides]
        for override in parsed:
            if override.is_interval_sweep():
                raise UsageError(f"{override.input_line}: an interval needs hydra/sweeper=optuna")
        return hydra_internals.sweep_combinations(parsed)

    def _job(self, part: Part, overrides: list[str], number: int) -> Job:
        choices = [override for override in overrides if self._is_choice(override)]
        values = [grammar.parse(override) for override in overrides if override not in choices]
        base = self._base([*part.fixed, *choices])
        if base.sweep_and_launcher != _sweep_and_launcher(part.config):
            raise UsageError(
                f"{' '.join(choices)}: an option that is swept cannot set a sweep or a launcher"
            )
        config = base.job_config.restored()
        hydra_internals.apply_overrides(config, values)
        _describe_job_to_hydra(self._whole(base), [*part.fixed, *overrides], number)
        OmegaConf.copy_cache(self._resolver_cache, config)
        job = validate.validated_job(config, self.command_line, self._files)
        OmegaConf.copy_cache(config, self._resolver_cache)
        preset = [override for override in part.fixed if override.startswith("+experiment")]
        job.overrides = [*preset, *overrides]
        return job

    def _is_choice(self, override: str) -> bool:
        """Return whether the override chooses a group's option, as `strategy=tree` does."""
        return catalog.is_group(override.partition("=")[0].lstrip("+"), self.command_line.folders)

    def _base(self, choices: list[str]) -> _Base:
        key = tuple(choices)
        if key not in self._bases:
            self._bases[key] = _Base(self.load(choices))
        return self._bases[key]

    def _whole(self, base: _Base) -> DictConfig:
        """Return this command's own copy of a base's config, with the node `hydra`."""
        if base not in self._wholes:
            whole = base.whole.restored()
            whole.hydra.runtime.cwd = os.getcwd()
            OmegaConf.copy_cache(self._resolver_cache, whole)
            self._wholes[base] = whole
        return self._wholes[base]

    def _refuse_conflicting_parts(self) -> None:
        first, *others = self.parts
        if any(_plugin_settings(part) != _plugin_settings(first) for part in others):
            raise UsageError(
                "these presets name different launchers or sweepers; run each by itself"
            )
        if self.searches and others:
            raise UsageError("a sweeper that searches takes one preset, of one part")
        count = sum(math.prod(map(len, _values_by_key(part).values())) for part in self.parts)
        if self.searches:
            count = self.hydra.sweeper.get("n_trials", 0)
        in_memory.refuse_too_many_jobs(count)

    def _refuse_conflicting_jobs(self) -> None:
        conflicts.settle_keys_of_presets(self.jobs, self.command_line)
        conflicts.refuse_differing_run_keys(self.jobs, self.searches)
        in_memory.refuse_too_many_jobs(len(self.jobs) * self.jobs[0].repeats)
        conflicts.refuse_unsuited_plugins(self.jobs[0], self.has_launcher, self.searches)
        conflicts.require_trace_with_replay(self.jobs)
        topology_key.require_a_collective(self.jobs)
        predict_key.require_predictable(self.jobs)
        conflicts.refuse_auto_beside_hidden_library(self.jobs)
        conflicts.refuse_unknown_strategy_arguments(self.jobs, self.command_line)
        conflicts.refuse_unknown_operation_arguments(self.jobs, self.command_line)


def _samples_of_search(part: Part) -> list[list[str]]:
    """Return overrides that try each value of a key once, with the first values of the others."""
    candidates = {
        key: [f"{key}={grammar.spelled(value)}" for value in values[:_SAMPLED_VALUES]]
        for key, values in _values_by_key(part).items()
    }
    first = {key: overrides[0] for key, overrides in candidates.items()}
    samples = [list(first.values())]
    for key, overrides in candidates.items():
        for override in overrides:
            sample = list((first | {key: override}).values())
            if sample not in samples:
                samples.append(sample)
    return samples


def _values_by_key(part: Part) -> dict[str, list[Any]]:
    pairs = (override.partition("=") for override in part.overrides)
    return {key: Text(text).values(key) for key, _, text in pairs}


def _describe_job_to_hydra(whole: DictConfig, overrides: list[str], number: int) -> None:
    """Give `${hydra:job.num}` and `${hydra:job.override_dirname}` their values for one job."""
    job = whole.hydra.job
    style = job.config.override_dirname
    shown = [
        grammar.parse(override.removeprefix("++"))
        for override in overrides
        if not override.startswith("hydra")
    ]
    left_out = [*style.exclude_keys, "out", "resume", "overwrite"]
    name = hydra_internals.override_dirname(shown, left_out, style.item_sep, style.kv_sep)
    job.override_dirname = name.replace("'", "")
    job.num = number
    hydra_internals.make_current(whole)


def _plugin_settings(part: Part) -> tuple[Any, Any]:
    """Return the settings of the part's launcher and sweeper, without the sweep itself."""
    launcher = OmegaConf.to_container(part.config.hydra.launcher)
    sweeper = OmegaConf.to_container(part.config.hydra.sweeper)
    assert isinstance(sweeper, dict)
    return launcher, sweeper | {"params": None}


def _sweep_and_launcher(config: DictConfig) -> str:
    return str((config.hydra.sweeper.get("params"), config.hydra.launcher))
