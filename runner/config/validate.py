"""From a config that Hydra has composed to a checked job."""

import math
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner import operations
from runner.config import (
    catalog,
    documents,
    expectations,
    matrix_file,
    names,
    secret_input,
    trace_file,
)
from runner.config.overrides import CommandLine
from runner.model import axes, code, groups, limits, secrets, variables
from runner.model.code import Source
from runner.model.collectives import COLLECTIVES
from runner.model.errors import UsageError, brief, choose
from runner.model.figure.spec import FigureSpec
from runner.model.job import Config, Job, keys
from runner.model.sizes import TooMany, parse_counts, parse_duration, parse_sizes
from runner.schedules import strategy

_OPERATION_ALIASES = {"h2d": "host_to_device", "d2h": "device_to_host", "d2d": "device_to_device"}
_ONLY_TYPED = "names code or a file, so it is taken only on the command line"


def job_of(config: DictConfig, typed: CommandLine) -> Job:
    """Interpolations are resolved first, so that they can bring in nothing unchecked."""
    if _expansions(OmegaConf.to_container(config)) > limits.INTERPOLATIONS:
        raise UsageError(
            f"the ${{...}} could expand beyond the limit of {limits.INTERPOLATIONS:,} values"
        )
    if early := re.search(r"hydra:(runtime\.output_dir|job\.id)", str(config._get_node("out"))):
        raise UsageError(f"out cannot use ${{{early[0]}}}, which is known only once a job runs")
    resolved = OmegaConf.to_object(config)
    assert isinstance(resolved, Config)
    job = Job(**{entry.name: getattr(resolved, entry.name) for entry in fields(Config)})
    for name, key in keys().items():
        parent, _, leaf = name.rpartition(".")
        node = getattr(job, parent) if parent else job
        setattr(node, leaf, key.checked(name, getattr(node, leaf)))
    if job.straggler.delay >= job.timeout / 2:
        raise UsageError(
            f"straggler.delay={job.straggler.delay:g} needs a timeout of more than twice that"
        )
    if job.timing.flush_l2 and job.timing.name != "device":
        raise UsageError("timing.flush_l2=true needs timing=device")
    if job.group in groups.SIZED and job.group_size is None:
        raise UsageError(f"group={job.group} needs group_size=, the ranks in each group")
    if job.duration is not None:
        job.duration = parse_duration(job.duration)
        if job.repeats > 1:
            raise UsageError("duration repeats the run until the time is up; leave out repeats")
    if isinstance(job.expect, str):
        job.expect = expectations.read(Path(job.expect))
    job.expect = expectations.listed(job.expect or [])
    expectations.parse(job.expect)
    if job.out == "":
        raise UsageError("out= has no value")
    _options(job, typed)
    _operation(job, typed)
    trace_file.attach(job, typed)
    _traffic(job)
    _sizes(job, typed)
    job.env = dict(_variable(name, value, typed) for name, value in sorted(job.env.items()))
    job.tags = {name: _tag(name, value) for name, value in job.tags.items() if value is not None}
    job.figures, job.figure = [*job.figures, *([job.figure] if job.figure else [])], {}
    if len(job.figures) > limits.FIGURES:
        raise UsageError(f"more than the limit of {limits.FIGURES} figures")
    for figure in job.figures:
        FigureSpec.parse(figure)
    return job


def _expansions(node: Any) -> int:
    """An upper bound: at worst, each interpolation leads through all the others."""
    if isinstance(node, dict | list):
        children = list(node.values()) if isinstance(node, dict) else node
        own = sum(isinstance(child, str) and "${" in child for child in children)
        return max(own, 1) * math.prod(map(_expansions, children))
    return max(str(node).count("${"), 1)


def _options(job: Job, typed: CommandLine) -> None:
    """An option's YAML file holds settings. The name in it must be one that has code."""
    for group in ("device", "transfer", "executor", "timing"):
        known = [*catalog.implemented(group), "auto"] if catalog.implemented(group) else []
        node = getattr(job, group)
        node.name = _implemented(group, node.name, known or list(catalog.option_files(group)))
    sources = _sources(
        "strategy", job.strategy.get("name"), strategy.shipped(), code.installed("strategies")
    )
    sources |= typed.sources("strategy")
    for argument, value in job.strategy_arguments.items():
        if secrets.is_secret_member(argument, str(value)):
            raise secret_input.refusal(f"strategy.{argument}")
    name = job.strategy["name"] = _implemented(
        "strategy", job.strategy.get("name"), [*sources, *strategy.LIBRARIES]
    )
    if name in sources:
        job.code["strategy"] = sources[name]
        strategy.Strategy(sources[name]).functions()  # a broken file is refused now


def _implemented(group: str, name: object, known: list[str]) -> str:
    if str(name).endswith(".py"):
        raise UsageError(f"{group}.name {_ONLY_TYPED}")
    if name not in known:
        raise UsageError(
            f"there is no code for the {group} '{brief(name)}': a YAML file holds only "
            f"settings. Its `name` must be one of {', '.join(known)}"
        )
    return str(name)


def _sources(key: str, name: object, shipped: Any, installed: dict[str, Source]) -> dict[str, Any]:
    if name in list(shipped) and name in installed and name not in code.HIDEABLE:
        raise UsageError(
            f"{key}={name} is both busbench's own and {installed[str(name)].location}'s. "
            "Rename that entry point"
        )
    return {**shipped, **installed}


def _operation(job: Job, typed: CommandLine) -> None:
    if job.operation.endswith(".py"):
        raise UsageError(f"operation={brief(job.operation)} {_ONLY_TYPED}")
    known = _sources("operation", job.operation, operations.known(), code.installed("operations"))
    known |= typed.sources("operation")
    if job.operation not in known:
        job.operation = choose("operation", job.operation, known, _OPERATION_ALIASES)
    if job.function is not None:
        if (source := typed.files.get(("function", job.function))) is None:
            raise UsageError(f"function {_ONLY_TYPED}")
        job.operation, job.function, job.code["function"] = "function", source.location, source
    elif job.operation == "function":
        raise UsageError("operation=function needs function=FILE.py")
    elif isinstance(known[job.operation], Source):
        job.code["operation"] = known[job.operation]
    variants = operations.of(job).variants
    if job.variant is not None:
        if not variants:
            raise UsageError(f"variant={brief(job.variant)}: {job.operation} has no variants")
        job.variant = choose(f"{job.operation} variant", job.variant, variants)


def _traffic(job: Job) -> None:
    """A matrix runs as it is written, unless the job has sizes other than the default ones."""
    if job.matrix is None:
        return
    if job.skew is not None:
        raise UsageError("skew and matrix both say what all_to_all_v sends; give one of them")
    job.traffic = matrix_file.read(Path(job.matrix).expanduser())
    if job.sizes is None and job.operation in COLLECTIVES and COLLECTIVES[job.operation].uneven:
        default = documents.read(catalog.CONF / "sweep" / "default.yaml").content
        if default.items() <= vars(job.sweep).items():
            job.sizes = job.traffic.mean


def _sizes(job: Job, typed: CommandLine) -> None:
    sweep = job.sweep
    if job.n is not None:
        job.n = parse_counts(job.n, sweep.factor)
    if job.sizes is not None:
        job.sizes = parse_sizes(job.sizes, sweep.factor)
    for name in ("sizes", "cpu_sizes")[: 1 if sweep.cpu_sizes is None else 2]:
        try:
            setattr(sweep, name, parse_sizes(getattr(sweep, name), sweep.factor, f"sweep.{name}"))
        except TooMany:  # the planner refuses it, if the run turns out to use it
            if f"sweep.{name}" in typed.settings:
                raise


def _variable(name: str, value: object, typed: CommandLine) -> tuple[str, str | None]:
    if not variables.LIBRARY_VARIABLE.fullmatch(name):
        raise UsageError(
            f"env.{brief(name)} is not a library setting. Names are in capitals and start with "
            "NCCL_, RCCL_, GLOO_, TORCH_NCCL_, FI_ or UCX_"
        )
    if value is not None and secrets.is_secret(name, str(value)):
        raise secret_input.refusal(f"env.{name}")
    was_typed = f"env.{name}" in typed.settings or f"{name}:" in str(typed.settings.get("env"))
    if variables.names_a_file(name) and not was_typed:
        raise UsageError(f"env.{name} {_ONLY_TYPED}")
    if isinstance(value, dict | list) or not str(value).isprintable():
        raise UsageError(f"env.{name} takes one plain value; quote one that has commas")
    return name, setting_text(value)


def setting_text(value: object) -> str | None:
    """A library setting's value as workers export it. None unsets the variable."""
    if value is None:
        return None
    return str(int(value) if isinstance(value, bool) else value)


def _tag(name: str, value: object) -> str:
    if not axes.is_tag_name(name):
        raise names.unknown_key(f"tags.{name}")
    if secrets.is_secret_member(name, str(value)):
        raise secret_input.refusal(f"tags.{name}")
    return axes.tag_text(f"tags.{name}", value)
