"""A strategy is a module here; each of its functions is named after the collective it schedules.

A function takes the rank count (2 or more), and the root if the collective has one.
"""

import pkgutil
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module

from runner.collectives.definitions import COLLECTIVES
from runner.collectives.schedule import Schedule, given, pull, result
from runner.collectives.verifier import Verified, verify


def describe() -> dict[str, str]:
    """Each strategy with the first line of its docstring."""
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return {
        name: (import_module(f"{__name__}.{name}").__doc__ or "").partition("\n")[0]
        for name in names
        if not name.startswith("_")
    }


def builder(strategy: str, collective: str) -> Callable[..., Schedule] | None:
    return getattr(import_module(f"{__name__}.{strategy}"), collective, None)


def build(strategy: str, collective: str, ranks: int, root: int = 0) -> Schedule:
    function = builder(strategy, collective)
    if function is None:
        raise LookupError(f"{strategy} has no {collective}")
    if ranks == 1:
        return Schedule([[pull(result(0), given(0))]])
    return function(ranks, root) if COLLECTIVES[collective].rooted else function(ranks)


@lru_cache(maxsize=1)
def verified(strategy: str, collective: str, ranks: int, root: int = 0) -> Verified:
    return verify(build(strategy, collective, ranks, root), COLLECTIVES[collective], ranks, root)
