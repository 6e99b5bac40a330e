"""Find the records that a package's modules declare, so that adding one is adding a file."""

import pkgutil
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any


@cache
def collect(package: str, attribute: str) -> dict[str, Any]:
    """Return the records that `package`'s modules list under `attribute`, by name."""
    return {
        record.name: record
        for module in pkgutil.iter_modules(import_module(package).__path__)
        for record in getattr(import_module(f"{package}.{module.name}"), attribute, ())
    }


@dataclass(frozen=True)
class Deferred:
    """A function whose module, and with it torch, is imported only when a worker calls it."""

    module: str
    function: str

    def __call__(self, *arguments: Any) -> Any:
        return getattr(import_module(self.module), self.function)(*arguments)
