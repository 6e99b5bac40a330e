"""Turn a config that Hydra has composed into a `Job`: refuse bad values, and parse the others."""

import math
import re
from functools import cache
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
    topology_key,
    trace_file,
    users_code,
    users_file,
)
from runner.config.overrides import CommandLine
from runner.model import axes, groups, limits, secrets, variables
from runner.model.code import Source
from runner.model.collectives import ALIGNMENT, COLLECTIVES
from runner.model.errors import UsageError, brief, choose
from runner.model.figure.names import Names
from runner.model.figure.spec import TABLE, FigureSpec
from runner.model.job import Config, Job, ParsedSweep, Sweep, TooManySizes, keys
from runner.model.sizes import TooMany, parse_counts, parse_duration, parse_sizes
from runner.operations.collectives.library import symm_mem_plan
from runner.schedules import strategy

_ONLY_TYPED = "names code or a file, so it is taken only on the command line"


# `Job` has another type than `Config` for each of these keys.
_PARSED_KEYS = (
    *("sizes", "block_size", "n", "sweep", "duration"),
    *("env", "tags", "expect", "figure", "figures", "tables"),
)


class InputFiles:
    """Reads the matrices and the files of rules for one command, each only once for all jobs."""

    def __init__(self) -> None:
        self.matrix = cache(matrix_file.read)
        self.rules = cache(expectations.read)


def validated_job(composed: DictConfig, command_line: CommandLine, files: InputFiles) -> Job:
    config = _resolved(composed)  # first, so that an interpolation brings in nothing unvalidated
    _standardise_keys(config)
    _refuse_conflicting_keys(config)
    job = Job(**{name: value for name, value in vars(config).items() if name not in _PARSED_KEYS})
    job.duration = _duration(config)
    job.expect = _written_rules(config, command_line, files)
    job.rules = expectations.parse(job.expect)
    _require_implemented_options(job)
    _settle_strategy(job, command_line)
    _settle_operation(job, command_line)
    trace_file.attach(job, command_line)
    topology_key.attach(job, command_line)
    if job.matrix is not None:
        job.traffic = files.matrix(command_line.named.path("matrix", job.matrix))
    if job.file is not None:
        users_file.require_readable(job.file, command_line)
    if config.n is not None:
        job.n = parse_counts(config.n, config.sweep.factor)
    job.sizes = _sizes(config, job)
    job.block_size = _block_sizes(config)
    job.sweep = _parsed_sweep(config.sweep, command_line)
    for name, value in sorted(config.env.items()):
        job.env[name] = _library_setting(name, value, command_line)
    job.tags = {name: _tag(name, value) for name, value in config.tags.items() if value is not None}
    job.figures = _written_figures(config)
    for figure in job.figures:
        FigureSpec.parse(figure)  # a bad one is refused before anything is measured
    names = Names.parse(config.labels, config.order)
    job.labels, job.order = names.labels or None, list(names.order) or None
    return job


def _resolved(composed: DictConfig) -> Config:
    """Return the config with each `${...}` replaced by its value."""
    written = OmegaConf.to_container(composed)
    assert isinstance(written, dict)
    if _most_expansions(written) > limits.INTERPOLATIONS:
        raise UsageError(
            f"the ${{...}} could expand beyond the limit of {limits.INTERPOLATIONS:,} values"
        )
    if early := re.search(r"hydra:(runtime\.output_dir|job\.id)", str(written["out"])):
        raise UsageError(f"out cannot use ${{{early[0]}}}, which is known only once a job runs")
    config = OmegaConf.to_object(composed)
    assert isinstance(config, Config)
    return config


def _most_expansions(node: Any) -> int:
    """Return an upper bound: at worst, each interpolation leads through all the others."""
    if not isinstance(node, dict | list):
        return max(str(node).count("${"), 1)
    children = list(node.values()) if isinstance(node, dict) else node
    interpolated = sum(isinstance(child, str) and "${" in child for child in children)
    return max(interpolated, 1) * math.prod(map(_most_expansions, children))


def _standardise_keys(config: Config) -> None:
    """Give each value its standard spelling, such as float16 for fp16, and test its range."""
    for name, key in keys().items():
        parent, _, leaf = name.rpartition(".")
        node = getattr(config, parent) if parent else config
        setattr(node, leaf, key.validated(name, getattr(node, leaf)))


def _refuse_conflicting_keys(config: Config) -> None:
    if config.straggler.delay >= config.timeout / 2:
        raise UsageError(
            f"straggler.delay={config.straggler.delay:g} needs a timeout of more than twice that"
        )
    if config.timing.flush_l2 and config.timing.name != "device":
        raise UsageError("timing.flush_l2=true needs timing=device")
    if config.group in groups.SIZED and config.group_size is None:
        raise UsageError(f"group={config.group} needs group_size=, the ranks in each group")
    if config.matrix is not None and config.skew is not None:
        raise UsageError("skew and matrix both say what all_to_all_v sends; give one of them")
    if config.out == "":
        raise UsageError("out= has no value")


def _duration(config: Config) -> float | None:
    if config.duration is None:
        return None
    seconds = parse_duration(config.duration)
    if config.repeats > 1:
        raise UsageError("duration repeats the run until the time is up; leave out repeats")
    return seconds


def _written_rules(config: Config, command_line: CommandLine, files: InputFiles) -> list[Any]:
    """Return the rules as a list. `expect` is one rule, several, or the name of a file of them."""
    if isinstance(config.expect, str):
        return files.rules(command_line.named.path("expect", config.expect))
    return expectations.listed(config.expect or [])


def _written_figures(config: Config) -> list[Any]:
    figures = list(config.figures)
    if config.figure:
        figures.append(config.figure)
    for table in config.tables:
        if not isinstance(table, dict) or table.get("kind", TABLE) != TABLE:
            raise UsageError("each of tables is a mapping without a kind, such as {baseline: ring}")
        figures.append(table | {"kind": TABLE})
    if len(figures) > limits.FIGURES:
        raise UsageError(f"more than the limit of {limits.FIGURES} figures")
    return figures


def _require_implemented_options(job: Job) -> None:
    """An option's YAML file holds only settings, so the `name` in it must be one that has code."""
    for group in ("device", "transfer", "executor", "timing"):
        if implemented := catalog.implemented(group):
            known = [*implemented, "auto"]
        else:
            known = list(catalog.option_files(group))
        _require_implemented(group, getattr(job, group).name, known)


def _settle_strategy(job: Job, command_line: CommandLine) -> None:
    """Give the job its strategy's code. A library's collective has none."""
    for argument, value in job.strategy_arguments.items():
        if secrets.is_secret_member(argument, str(value)):
            raise secret_input.refusal(f"strategy.{argument}")
    users = command_line.users_sources("strategy")
    sources = strategy.shipped() | users
    _require_implemented("strategy", job.strategy.get("name"), [*sources, *strategy.LIBRARIES])
    name = job.strategy["name"]
    if name in users:
        _use_users_code(job, "strategy", users[name])
    elif name in sources:
        job.code["strategy"] = sources[name]
    elif name == strategy.SYMM_MEM:
        kernel = job.strategy.get("kernel", "two_shot")
        job.strategy["kernel"] = choose("strategy.kernel", kernel, symm_mem_plan.KERNELS)
    if "strategy" in job.code:
        strategy.Strategy(job.code["strategy"]).functions()  # refuses a broken file now


def _use_users_code(job: Job, key: str, source: Source) -> None:
    users_code.refuse_installed_twice(key, source.name)
    job.code[key] = source
    if source.name in users_code.shipped_names(key):
        job.hiding.append(key)


def _require_implemented(group: str, name: object, known: list[str]) -> None:
    if users_code.is_file(name):
        raise UsageError(f"{group}.name {_ONLY_TYPED}")
    if name not in known:
        raise UsageError(
            f"there is no code for the {group} '{brief(name)}': a YAML file holds only "
            f"settings. Its `name` must be one of {', '.join(known)}"
        )


def _settle_operation(job: Job, command_line: CommandLine) -> None:
    """Give the job's operation and variant their standard spellings, and find any user's code."""
    if users_code.is_file(job.operation):
        advice = users_code.only_typed("operation", job.operation)
        raise UsageError(f"operation={brief(job.operation)}: {advice}")
    for argument, value in job.operation_params.items():
        if secrets.is_secret_member(argument, str(value)):
            raise secret_input.refusal(f"operation.{argument}")
    users = command_line.users_sources("operation")
    known = list({**operations.known(), **users})
    if job.operation not in known:
        job.operation = users_code.chosen("operation", job.operation, known)
    if job.function is not None:
        source = command_line.files.get(("function", job.function))
        if source is None:
            raise UsageError(f"function {_ONLY_TYPED}")
        if "function" in users:
            raise UsageError(
                f"function= needs busbench's operation=function, which "
                f"{users['function'].location} hides. Rename yours"
            )
        job.operation = "function"
        job.function = source.location
        job.code["function"] = source
    elif job.operation in users:
        _use_users_code(job, "operation", users[job.operation])
    elif job.operation == "function":
        raise UsageError("operation=function needs function=FILE.py")
    variants = operations.of(job).variants
    if job.variant is not None:
        if not variants:
            raise UsageError(f"variant={brief(job.variant)}: {job.operation} has no variants")
        job.variant = choose(f"{job.operation} variant", job.variant, variants)


def _sizes(config: Config, job: Job) -> list[int] | None:
    """Return the sizes that replace the sweep's, if there are any.

    A matrix runs as it is written, unless the config asks for other sizes than the default ones.
    """
    if config.sizes is not None:
        return parse_sizes(config.sizes, config.sweep.factor)
    collective = None if "operation" in job.code else COLLECTIVES.get(job.operation)
    if job.traffic and collective and collective.uneven and _is_default(config.sweep):
        return parse_sizes(job.traffic.mean)
    return None


def _block_sizes(config: Config) -> list[int] | None:
    if config.block_size is None:
        return None
    sizes = parse_sizes(config.block_size, config.sweep.factor, "block_size")
    for size in sizes:
        if size % ALIGNMENT:
            raise UsageError(
                f"block_size={brief(config.block_size)}: {size} is not a multiple of {ALIGNMENT} "
                "bytes, which is what a GPU moves at once"
            )
    return sizes


def _is_default(sweep: Sweep) -> bool:
    default = documents.read(catalog.CONF / "sweep" / "default.yaml").content
    return all(getattr(sweep, name) == value for name, value in default.items())


def _parsed_sweep(sweep: Sweep, command_line: CommandLine) -> ParsedSweep:
    def parsed(key: str, written: object) -> list[int] | TooManySizes:
        try:
            return parse_sizes(written, sweep.factor, key)
        except TooMany as error:
            if key in command_line.settings:
                raise
            return TooManySizes(written, str(error))

    def if_given(key: str, written: object) -> list[int] | TooManySizes | None:
        return None if written is None else parsed(key, written)

    return ParsedSweep(
        name=sweep.name,
        sizes=parsed("sweep.sizes", sweep.sizes),
        cpu_sizes=if_given("sweep.cpu_sizes", sweep.cpu_sizes),
        shared_sizes=if_given("sweep.shared_sizes", sweep.shared_sizes),
        factor=sweep.factor,
        few_n=sweep.few_n,
    )


def _library_setting(name: str, value: object, command_line: CommandLine) -> str | None:
    if not variables.LIBRARY_VARIABLE.fullmatch(name):
        raise UsageError(
            f"env.{brief(name)} is not a library setting. Names are in capitals and start with "
            "NCCL_, RCCL_, GLOO_, TORCH_NCCL_, FI_ or UCX_"
        )
    if value is not None and secrets.is_secret(name, str(value)):
        raise secret_input.refusal(f"env.{name}")
    was_typed = f"env.{name}" in command_line.settings or f"{name}:" in str(
        command_line.settings.get("env")
    )
    if variables.names_a_file(name) and not was_typed:
        raise UsageError(f"env.{name} {_ONLY_TYPED}")
    if isinstance(value, dict | list) or not str(value).isprintable():
        raise UsageError(f"env.{name} takes one plain value; quote one that has commas")
    return setting_text(value)


def setting_text(value: object) -> str | None:
    """Return a library setting's value as workers export it. None unsets the variable."""
    if value is None:
        return None
    return str(int(value) if isinstance(value, bool) else value)


def _tag(name: str, value: object) -> str:
    if not axes.is_tag_name(name):
        raise names.unknown_key(f"tags.{name}")
    if secrets.is_secret_member(name, str(value)):
        raise secret_input.refusal(f"tags.{name}")
    return axes.tag_text(f"tags.{name}", value)
