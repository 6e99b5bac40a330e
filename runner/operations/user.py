"""A user's operation: a file or an entry point with `prepare(point, context, NAME=...)`."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from runner.model import arguments, axes, families
from runner.model.case import Case
from runner.model.code import Source
from runner.model.errors import Unsupported, UsageError, choose
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.point import Point
from runner.model.rank_map import RankMap
from runner.operations import libraries, sharing
from runner.schedules.strategy import describe

_KEYS = ("dtype", "reduce_op", "root", "streams")  # the keys that always have a value


@dataclass(frozen=True, kw_only=True)
class UserPoint(libraries.LibraryPoint):
    code: Source
    executor: str | None = None
    operation_params: str | None = None
    chosen: Mapping[str, Any] = field(default_factory=dict)  # the arguments that the user gave


@cache
def operation(source: Source) -> Operation:
    with source.blamed():
        module = source.load()
    if not callable(getattr(module, "prepare", None)):
        raise UsageError(f"{source.location} must define prepare(point, context)")
    keys = [choose("key in KEYS", name, _KEYS) for name in _names(source, "KEYS")]
    variants = _names(source, "VARIANTS")
    distributed = bool(getattr(module, "DISTRIBUTED", False))

    def plan(job: Job, rank_map: RankMap) -> Iterator[Point]:
        point = UserPoint.of(job, rank_map, code=source, threads=job.threads)
        point = _with_arguments(point, job)
        taken = {key: getattr(job, axes.DECLARED[key].set_by) for key in keys}
        point = point.replace(other_axes={**point.other_axes, **taken})
        if distributed:
            point = point.replace(executor="distributed", process_per_rank=True)
            point = libraries.on_library(sharing.settled(point), job)
        chosen: Sequence[str | None] = [job.variant] if job.variant or not variants else variants
        for variant in chosen:
            for size in rank_map.sizes(job):
                yield point.replace(variant=variant, requested_bytes=size, size_bytes=size)

    def default_ranks(gpus: int) -> int:
        return max(gpus, 2) if distributed else 1

    family = getattr(module, "FAMILY", None)
    return Operation(
        name=source.name,
        about="",
        plan=plan,
        prepare=prepare,
        variants=variants,
        family=None if family is None else choose("FAMILY", family, families.FOR_USERS),
        default_ranks=default_ranks,
        spans_hosts=distributed,
    )


def keywords(job: Job) -> dict[str, Any]:
    """Return the arguments that the job's operation takes, with their defaults."""
    if "operation" not in job.code:
        return {}
    return arguments.keywords(job.code["operation"].load().prepare, positional=2)


def _with_arguments(point: UserPoint, job: Job) -> UserPoint:
    recorded = arguments.values(keywords(job), job.operation_params, "operation", job.operation)
    chosen = {name: value for name, value in recorded.items() if name in job.operation_params}
    return point.replace(operation_params=describe(recorded) or None, chosen=chosen)


def _names(source: Source, attribute: str) -> tuple[str, ...]:
    names = getattr(source.load(), attribute, ())
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise UsageError(f"{source.location}: {attribute} must be a list of names")
    return tuple(names)


def prepare(point: UserPoint, context: Any) -> Case:
    point.code.keep_own_imports()
    reason = None
    try:
        with point.code.blamed():
            case = point.code.load().prepare(point, context, **deepcopy(point.chosen))
    except Unsupported as declined:
        reason = str(declined) or "the operation declines this point"
    reasons = [reason for reason in context.group.gather(reason) if reason]
    if reasons:  # if any rank declines the point, all ranks do
        raise Unsupported(reasons[0])
    if not isinstance(case, Case):
        raise TypeError(f"prepare must return a Case, not {type(case).__name__}")
    case = replace(case, nbytes=_whole("nbytes", case.nbytes))
    if users_check := case.check:
        case = replace(case, check=lambda: _whole("check's result", users_check()))
    return case


def _whole(what: str, value: Any) -> int:
    if isinstance(value, bool) or not (value >= 0 and float(value).is_integer()):
        raise ValueError(f"{what} must be a count, not {value}")
    return int(value)
