"""Expand a command line and its presets into jobs, all composed and checked before any runs.

This uses Hydra's compose API, not its launcher: the launcher composes each job only as it starts,
stops at a failed one, and instantiates whatever `_target_` a config names.
"""

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner import limits
from runner.config import catalog, presets
from runner.config.overrides import Settings
from runner.config.schema import GROUPS, Config
from runner.config.validate import validate
from runner.errors import UsageError, brief, choose

_ONE_FOR_THE_RUN = ("out", "resume", "report", "repeats")
_NOT_AXES = (
    "timeout",
    "refine",
    *(f"timing.{key}" for key in ("warmup", "iterations", "samples", "budget", "spread")),
)
_EXPECTED = {"Integer": "a whole number", "Float": "a number", "bool": "true or false"}


def jobs(given: Settings, folders: Sequence[Path] = ()) -> list[Config]:
    """One checked config for each combination of swept values, in order."""
    parts = list(_parts(given, folders))
    count = sum(math.prod(map(len, settings.values())) for settings in parts)
    _check_count(count)
    for key in _NOT_AXES:
        if any(len(settings.get(key, [])) > 1 for settings in parts):
            raise UsageError(
                f"{key} cannot be swept: rows would not tell its values apart. Make a run for each"
            )
    result = [
        _job(dict(zip(settings, values, strict=True)))
        for settings in parts
        for values in itertools.product(*settings.values())
    ]
    for key in _ONE_FOR_THE_RUN:
        if len({getattr(job, key) for job in result}) > 1:
            raise UsageError(f"{key} applies to the whole run, so it cannot differ between jobs")
    _check_count(count * result[0].repeats)
    return result


def _check_count(count: int) -> None:
    if count > limits.JOBS:
        raise UsageError(f"the sweep has more jobs than the limit of {limits.JOBS}; split it")


def _parts(given: Settings, folders: Sequence[Path]) -> Iterator[Settings]:
    own = {key: values for key, values in given.items() if key != "experiment"}
    if "function" in own and "operation" in own and own["operation"] != ["function"]:
        raise UsageError("function= is an operation of its own; leave operation= out")
    if "experiment" not in given:
        yield own
    for name in given.get("experiment", []):
        path = presets.find(name, folders)
        for part in presets.load(path, folders):
            yield presets.overlay(part, own) | {"experiment": [brief(path.stem, 200)]}


def _job(values: dict[str, Any]) -> Config:
    choices = tuple(
        f"{group}={choose(group, values[group], _options(group))}"
        for group in GROUPS
        if group in values
    )
    config = copy.deepcopy(_composed(choices))
    # Paths and names are text, even where they look like an interpolation.
    verbatim = {key: values[key] for key in ("experiment", "out", "function") if key in values}
    for key, value in values.items():
        if key not in GROUPS and key not in verbatim:
            _assign(config, key, value)
    try:
        job = OmegaConf.to_object(config)
    except OmegaConfBaseException as error:
        raise UsageError(f"{error.full_key}: {brief(str(error).splitlines()[0], 200)}") from None
    assert isinstance(job, Config)
    for key, value in verbatim.items():
        if value == "":
            raise UsageError(f"{key}= has no value")
        setattr(job, key, None if value in (None, "null") and key != "experiment" else str(value))
    return validate(job)


def _assign(config: DictConfig, key: str, value: Any) -> None:
    if isinstance(value, float) and value.is_integer() and not key.startswith("env."):
        value = int(value)  # 1e3 iterations
    try:
        OmegaConf.update(config, key, value, merge=False, force_add=True)  # keys are known
    except (OmegaConfBaseException, OverflowError, ValueError) as error:
        wanted = next((text for kind, text in _EXPECTED.items() if kind in str(error)), None)
        problem = f"expected {wanted}" if wanted else brief(str(error).splitlines()[0], 200)
        raise UsageError(f"{key}={brief(value)}: {problem}") from None


@cache
def _options(group: str) -> tuple[str, ...]:
    return tuple(catalog.options(group))


@cache
def _composed(choices: tuple[str, ...]) -> DictConfig:
    store = ConfigStore.instance()
    store.store("busbench_schema", Config)
    for name in _options("strategy"):  # a new strategy needs no YAML file
        if not (catalog.CONF / "strategy" / f"{name}.yaml").exists():
            store.store(name, {"name": name}, group="strategy")
    hydra = GlobalHydra.instance()
    callers, hydra.hydra = hydra.hydra, None  # the Python API may be called from a Hydra program
    try:
        with initialize_config_dir(str(catalog.CONF), version_base="1.3"):
            return compose("config", list(choices))
    finally:
        GlobalHydra.instance().hydra = callers
