"""Messages as bytes. They hold data only, and each is checked against its type when it is read.

Whoever reaches the port of the store can write to it, so nothing that travels is pickled. A
message can name an operation, a user's code, a file or a library setting, but it cannot bring one
along: the reader looks each up in what it already trusts.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, get_args

import msgspec

from runner.harness.protocol.messages import Command, Event, EventBody, Meeting, Task
from runner.harness.protocol.trust import Trusted
from runner.model.code import Source
from runner.model.errors import brief
from runner.model.job import Timing
from runner.model.point import Point

T = TypeVar("T")
Fields = dict[str, Any]

_COMMANDS = {kind.__name__: kind for kind in get_args(Command)}
_EVENTS = {kind.__name__: kind for kind in get_args(EventBody)}


class BadMessage(Exception):
    """The bytes are no message of this run, or they ask for something that is not trusted."""


@dataclass(frozen=True)
class _TravellingTask:
    """A task without its function and its log file, which the receiver does not take on trust."""

    operation: str
    # Each point's class, and the fields in which it differs from the point before it. The points
    # of a task share a rank map and often a schedule, and those can be large.
    points: list[tuple[str, Fields]]
    timing: Timing
    timeout: float
    env: dict[str, str | None]
    check_every: int | None
    in_step: bool
    meeting: Meeting


def encode_command(command: Command) -> bytes:
    return msgspec.msgpack.encode((type(command).__name__, command))


def decode_command(data: bytes) -> Command:
    with _refusing_bad_data():
        kind, fields = msgspec.msgpack.decode(data, type=tuple[str, Fields])
        command: Command = msgspec.convert(fields, _named(kind, _COMMANDS))
        return command


def encode_event(event: Event) -> bytes:
    kind = type(event.body).__name__
    return msgspec.msgpack.encode((event.attempt, event.rank, kind, event.body))


def decode_event(data: bytes) -> Event:
    with _refusing_bad_data():
        attempt, rank, kind, fields = msgspec.msgpack.decode(
            data, type=tuple[int | None, int, str, Fields]
        )
        return Event(attempt, rank, msgspec.convert(fields, _named(kind, _EVENTS)))


def encode_task(task: Task) -> bytes:
    assert task.meeting
    travelling = _TravellingTask(
        operation=task.operation,
        points=list(_as_changes(task.points)),
        timing=task.timing,
        timeout=task.timeout,
        env=dict(task.env),
        check_every=task.check_every,
        in_step=task.in_step,
        meeting=task.meeting,
    )
    return msgspec.msgpack.encode(travelling)


def decode_task(data: bytes, trusted: Trusted) -> Task:
    with _refusing_bad_data():
        travelling = msgspec.msgpack.decode(data, type=_TravellingTask)
        for name, value in travelling.env.items():
            if not trusted.allows_setting(name, value):
                raise BadMessage(f"it sets {brief(name)}, which this command line does not")
        points = list(_from_changes(travelling.points, trusted))
        for point in points:
            file = getattr(point, "file", None)
            if file is not None and str(file) not in trusted.files:
                raise BadMessage(
                    f"it names the file {brief(file)}, which this command line does not"
                )
        return Task(
            operation=travelling.operation,
            prepare=_named(travelling.operation, trusted.operations),
            points=points,
            timing=travelling.timing,
            timeout=travelling.timeout,
            env=travelling.env,
            check_every=travelling.check_every,
            in_step=travelling.in_step,
            meeting=travelling.meeting,
        )


def _as_changes(points: Sequence[Point]) -> Iterator[tuple[str, Fields]]:
    before: Fields = {}
    for point in points:
        fields = msgspec.to_builtins(point, builtin_types=(bytes,), enc_hook=_code_by_identity)
        changes = {
            name: value
            for name, value in fields.items()
            if name not in before or before[name] != value
        }
        yield type(point).__name__, changes
        before |= fields


def _from_changes(listed: Sequence[tuple[str, Fields]], trusted: Trusted) -> Iterator[Point]:
    kinds = {kind.__name__: kind for kind in _with_subclasses(Point)}
    fields: Fields = {}
    for kind, changes in listed:
        fields |= changes
        yield msgspec.convert(fields, _named(kind, kinds), dec_hook=partial(_trusted_code, trusted))


def _with_subclasses(kind: type[Point]) -> Iterator[type[Point]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def _code_by_identity(value: object) -> str:
    if isinstance(value, Source):
        return value.identity
    raise NotImplementedError(f"a point cannot hold a {type(value).__name__}")


def _trusted_code(trusted: Trusted, _kind: type, identity: object) -> Source:
    """Look up a `Source` by its identity. It is the one type that msgspec cannot build itself."""
    return _named(str(identity), trusted.code)


def _named(name: str, known: dict[str, T]) -> T:
    if name not in known:
        raise BadMessage(f"it names '{brief(name)}', which is not known here")
    return known[name]


@contextmanager
def _refusing_bad_data() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadMessage(brief(error, 200)) from None
