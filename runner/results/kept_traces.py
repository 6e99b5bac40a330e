"""A replay's folder keeps its trace as the collectives that were read from it.

The profiler's own files can take gigabytes, and hold the training job's stacks and variables.
"""

from dataclasses import replace
from pathlib import Path

import msgspec

from runner.model.errors import UsageError, brief
from runner.model.text import open_text
from runner.model.trace import Trace, Traced

SUFFIX = ".collectives.json"


def encoded(trace: Trace) -> bytes:
    return msgspec.json.encode(trace)


def read(path: Path) -> Trace:
    with open_text(path) as file:
        text = file.read()
    try:
        trace = msgspec.json.decode(text, type=Trace)
    except msgspec.DecodeError as error:
        raise UsageError(f"cannot read {path}: {brief(error, 200)}") from None
    return replace(trace, collectives=tuple(map(_with_tuples, trace.collectives)))


def _with_tuples(traced: Traced) -> Traced:
    if traced.counts is None:
        return traced
    return replace(traced, counts=tuple(map(tuple, traced.counts)))
