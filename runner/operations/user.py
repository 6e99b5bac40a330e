"""A user's operation: a file or an entry point with `prepare(point, context)`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from runner.model import axes, families
from runner.model.case import Case
from runner.model.code import Source
from runner.model.errors import Unsupported, UsageError, choose
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.point import Point
from runner.model.topology import Topology
from runner.operations import libraries, sharing

_KEYS = ("dtype", "reduce_op", "root", "streams")  # the keys that always have a value


@dataclass(frozen=True, kw_only=True)
class UserPoint(libraries.LibraryPoint):
    code: Source
    executor: str | None = None


@cache
def operation(source: Source) -> Operation:
    with source.blamed():
        module = source.load()
    if not callable(getattr(module, "prepare", None)):
        raise UsageError(f"{source.location} must define prepare(point, context)")
    keys = [choose("key in KEYS", name, _KEYS) for name in _names(source, "KEYS")]
    variants = _names(source, "VARIANTS")
    distributed = bool(getattr(module, "DISTRIBUTED", False))

    def plan(job: Job, topology: Topology) -> Iterator[Point]:
        point = UserPoint.of(job, topology, code=source, threads=job.threads)
        taken = {key: getattr(job, axes.DECLARED[key].set_by) for key in keys}
        point = point.replace(other_axes={**point.other_axes, **taken})
        if distributed:
            point = point.replace(executor="distributed", process_per_rank=True)
            point = libraries.on_library(sharing.settled(point), job)
        chosen: Sequence[str | None] = [job.variant] if job.variant or not variants else variants
        for variant in chosen:
            for size in topology.sizes(job):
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
            case = point.code.load().prepare(point, context)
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
