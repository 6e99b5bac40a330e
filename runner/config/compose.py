"""Have Hydra expand a command line into jobs, all composed and checked before any runs."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from runner.config import catalog, grammar, made, presets, search_path, validate
from runner.config.grammar import Text
from runner.config.hydra_state import own_state, usage_errors
from runner.config.overrides import CommandLine, Settings
from runner.model.errors import UsageError, brief, hint
from runner.model.job import Job, keys
from runner.model.trace import NEEDS_A_TRACE, REPLAY
from runner.schedules.strategy import Strategy

_ONE_FOR_THE_RUN = ("resume", "report", "repeats", "duration", "objective")
_BUILT_IN = "hydra._internal."  # the basic launcher's and the basic sweeper's targets


@dataclass(frozen=True)
class Part:
    """One sweep: Hydra's config with the swept keys left open, and the overrides that fill it."""

    config: DictConfig
    fixed: list[str]  # Hydra's own settings, and the choice of the preset
    overrides: list[str]
    settings: Settings  # the preset's


class Composition:
    """`jobs` are the jobs to run. For a sweeper that searches, they are samples of its space."""

    def __init__(
        self, overrides: Sequence[str], folders: Sequence[Path] = (), config_name: str | None = None
    ) -> None:
        for folder in folders:
            if not (len(str(folder)) < 4000 and folder.is_dir()):
                raise UsageError(f"--config-dir: there is no folder {brief(folder, 200)}")
        self.typed = CommandLine.parse(overrides, [folder.resolve() for folder in folders])
        self.config_name, documents, parts = made.make(self.typed, config_name)
        self._composed: dict[tuple[str, ...], tuple[DictConfig, DictConfig]] = {}
        self._files = validate.InputFiles()
        self._resolved = OmegaConf.create()  # its cache gives all jobs the same ${now:...}
        with own_state(), usage_errors():
            self.loader: ConfigLoaderImpl = search_path.loader(self.typed, documents)
            self.parts = [self._part(*each) for each in parts]
            self._check_parts()
            batch = [(part, each) for part in self.parts for each in self._expand(part)]
            self.jobs = [self._job(part, each, number) for number, (part, each) in enumerate(batch)]
        self._check_jobs()
        for part in self.parts:
            _check_told_apart(
                [job for job, (own, _) in zip(self.jobs, batch, strict=True) if own is part]
            )

    @property
    def hydra(self) -> DictConfig:
        node: DictConfig = self.parts[0].config.hydra
        return node

    @property
    def has_launcher(self) -> bool:
        return not self.hydra.launcher._target_.startswith(_BUILT_IN)

    @property
    def searches(self) -> bool:
        return not self.hydra.sweeper._target_.startswith(_BUILT_IN)

    def swept(self) -> set[str]:
        """The keys whose overrides tell the jobs apart."""
        each = [set(job.overrides) for job in self.jobs]
        return {text.partition("=")[0] for text in set.union(*each) - set.intersection(*each)}

    def sets(self, key: str) -> bool:
        """Whether the command line or a preset gives `key`."""
        return key in self.typed.settings or any(key in part.settings for part in self.parts)

    def load(self, overrides: Sequence[str]) -> DictConfig:
        """Hydra's config for a sweep with these overrides. Needs `own_state`."""
        config = self.loader.load_configuration(self.config_name, list(overrides), RunMode.MULTIRUN)
        OmegaConf.copy_cache(self._resolved, config)
        return config

    def _part(self, settings: Settings, option: str | None) -> Part:
        typed = {key: text for key, text in self.typed.settings.items() if key != "experiment"}
        spelled = {key: self.typed.override(key, text) for key, text in typed.items()}
        fixed = [override for key, override in spelled.items() if key.startswith("hydra")]
        fixed += [f"+experiment={Text.of(option).text}"] if option else []
        own = [override for key, override in spelled.items() if not key.startswith("hydra")]
        single = [
            each
            for each in own
            if self._is_choice(each) and not grammar.parse(each).is_sweep_override()
        ]
        config = self._with_choices([*fixed, *single])[0]
        swept = {}
        if params := config.hydra.sweeper.get("params"):
            if "${" in str(params):  # it may refer to a value on the command line
                whole = HydraConfig.instance().cfg = self.load([*fixed, *own])  # type: ignore[assignment]
                params = whole.hydra.sweeper.params
            swept = presets.sweeps(OmegaConf.to_container(params, resolve=True), self.typed)
        swept = presets.without(swept, list(typed))
        overrides = [*(self.typed.override(key, text) for key, text in swept.items()), *own]
        return Part(config, fixed, overrides, settings)

    def _check_parts(self) -> None:
        def plugins(part: Part) -> tuple[Any, Any]:
            launcher, sweeper = (
                OmegaConf.to_container(part.config.hydra[name]) for name in ("launcher", "sweeper")
            )
            assert isinstance(sweeper, dict)
            return launcher, sweeper | {"params": None}

        if any(plugins(part) != plugins(self.parts[0]) for part in self.parts):
            raise UsageError(
                "these presets name different launchers or sweepers; run each by itself"
            )
        if self.searches and len(self.parts) > 1:
            raise UsageError("a sweeper that searches takes one preset, of one part")
        count = 0
        for part in self.parts:
            count += math.prod(map(len, _values(part).values()))
        made.check_job_count(self.hydra.sweeper.get("n_trials", 0) if self.searches else count)

    def _expand(self, part: Part) -> list[list[str]]:
        if self.searches:  # each value once, beside the first values of the other keys
            spelled = {
                key: [f"{key}={Text.of(v).text}" for v in values[:20]]
                for key, values in _values(part).items()
            }
            first = {key: overrides[0] for key, overrides in spelled.items()}
            samples = (first | {key: each} for key in spelled for each in spelled[key])
            return [
                list(sample) for sample in dict.fromkeys(tuple(s.values()) for s in samples)
            ] or [[]]
        parsed = [grammar.parse(override) for override in part.overrides]
        if interval := next((each for each in parsed if each.is_interval_sweep()), None):
            raise UsageError(f"{interval.input_line}: an interval needs hydra/sweeper=optuna")
        return BasicSweeper.split_arguments(parsed, None)[0]

    def _job(self, part: Part, overrides: list[str], number: int) -> Job:
        """Composing takes Hydra 0.1 s, so jobs with the same options start from one config."""
        choices = [each for each in overrides if self._is_choice(each)]
        whole, base = self._with_choices([*part.fixed, *choices])
        if _sweep_and_launcher(whole) != _sweep_and_launcher(part.config):
            raise UsageError(
                f"{' '.join(choices)}: an option that is swept cannot set a sweep or a launcher"
            )
        config = copy.deepcopy(base)
        values = [grammar.parse(each) for each in overrides if each not in choices]
        ConfigLoaderImpl._apply_overrides_to_config(values, config)
        self._describe_to_hydra(whole, part, overrides, number)
        OmegaConf.copy_cache(self._resolved, config)
        job = validate.validated_job(config, self.typed, self._files)
        OmegaConf.copy_cache(config, self._resolved)
        chosen = [each for each in part.fixed if each.startswith("+experiment")]
        job.overrides = [*chosen, *overrides]
        return job

    def _is_choice(self, override: str) -> bool:
        return catalog.is_group(override.partition("=")[0].lstrip("+"), self.typed.folders)

    def _with_choices(self, overrides: list[str]) -> tuple[DictConfig, DictConfig]:
        """The config with and without Hydra's own node."""
        key = tuple(overrides)
        if key not in self._composed:
            whole = self.load(key)
            base = copy.deepcopy(whole)
            with open_dict(base):
                del base["hydra"]
            self._composed[key] = whole, base
        return self._composed[key]

    def _describe_to_hydra(
        self, whole: DictConfig, part: Part, overrides: list[str], number: int
    ) -> None:
        """For ${hydra:job.num} and ${hydra:job.override_dirname}."""
        job, style = whole.hydra.job, whole.hydra.job.config.override_dirname
        shown = [
            grammar.parse(each.removeprefix("++"))
            for each in (*part.fixed, *overrides)
            if not each.startswith("hydra")
        ]
        hidden = [*style.exclude_keys, "out", "resume"]
        job.override_dirname = get_overrides_dirname(
            shown, hidden, style.item_sep, style.kv_sep
        ).replace("'", "")
        job.num = number
        HydraConfig.instance().cfg = whole  # type: ignore[assignment]

    def _check_jobs(self) -> None:
        first = self.jobs[0]
        for key in (*_ONE_FOR_THE_RUN, *(["out"] if self.searches else [])):
            if len({getattr(job, key) for job in self.jobs}) > 1:
                raise UsageError(
                    f"{key} applies to the whole run, so it cannot differ between jobs"
                )
        made.check_job_count(len(self.jobs) * first.repeats)
        if first.duration and (self.has_launcher or self.searches):
            raise UsageError(
                "duration repeats one run; leave out hydra/launcher and hydra/sweeper, and start "
                "it with srun, mpirun or torchrun"
            )
        if self.searches and not first.objective:
            raise UsageError("the sweeper needs a column to optimise, such as objective=time_s")
        if first.objective and not self.searches:
            raise UsageError("objective= needs a sweeper that searches: add hydra/sweeper=optuna")
        replays = [
            job for job in self.jobs if job.operation == REPLAY and "operation" not in job.code
        ]
        if not replays and any(job.trace for job in self.jobs):
            raise UsageError("trace= needs +experiment=replay, and no other operation=")
        if len(replays) == len(self.jobs) and not any(job.trace for job in replays):
            raise UsageError(NEEDS_A_TRACE)  # among other jobs it is only an unsupported row
        self._check_strategy_arguments()

    def _check_strategy_arguments(self) -> None:
        """A strategy passes over an argument that is meant for another in the same sweep."""
        strategies = {Strategy(job.code["strategy"]) for job in self.jobs if "strategy" in job.code}
        taken = {name for strategy in strategies for name in strategy.all_keywords()}
        for name in {name for job in self.jobs for name in job.strategy_arguments} - taken:
            if "strategy" in self.typed.settings and f"strategy.{name}" not in self.typed.settings:
                continue  # it belongs to the preset's strategy, which the command line replaced
            names = ", ".join(dict.fromkeys(job.strategy["name"] for job in self.jobs))
            advice = hint(name, sorted(taken)) if taken else "It takes none."
            raise UsageError(f"strategy.{name} is not a keyword argument of {names}. {advice}")


def _check_told_apart(jobs: Sequence[Job]) -> None:
    """Refuse jobs that differ only in a key without a column: one would stand for both."""
    first: dict[str, dict[str, Any]] = {}
    for job in jobs:
        flat = job.flat()
        hidden = {key: flat.pop(key) for key, declared in keys().items() if not declared.sweepable}
        for key, value in first.setdefault(repr(flat), hidden).items():
            if value != hidden[key]:
                raise UsageError(
                    f"{key} cannot be swept: rows would not tell its values apart. "
                    "Make a run for each"
                )


def _values(part: Part) -> dict[str, list[Any]]:
    pairs = (override.partition("=") for override in part.overrides)
    return {key: Text(text).values(key) for key, _, text in pairs}


def _sweep_and_launcher(config: DictConfig) -> str:
    return str((config.hydra.sweeper.get("params"), config.hydra.launcher))
