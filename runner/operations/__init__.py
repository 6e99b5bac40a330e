"""Every module here lists what it can measure in `OPERATIONS`.

The supervisor and `list` import these modules, so they import torch only inside `prepare`.
"""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from runner.harness.case import Case, Operation
from runner.harness.point import Point

if TYPE_CHECKING:
    from runner.harness.context import Context


@cache
def known() -> dict[str, Operation]:
    return {
        operation.name: operation
        for module in pkgutil.iter_modules(__path__)
        for operation in import_module(f"{__name__}.{module.name}").OPERATIONS
    }


def deferred(module: str) -> "Callable[[Point, Context], Case]":
    """A `prepare` that imports `module`, and with it torch, only when a worker calls it."""
    return lambda point, context: import_module(module).prepare(point, context)
