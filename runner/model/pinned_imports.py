"""Have a user's file import the modules beside it, and no others of the same names.

A result folder's copy of `helpers.py` may meet a later version in the current folder, or one that a
notebook has loaded. Two versions of an algorithm may each have their own. None gets another's.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType


class _TextLoader(SourceFileLoader):
    """Ignores __pycache__, so the text that a reviewer read runs and the folder stays as it is."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class PinnedImports:
    """Top-level modules that come from one folder. This is a finder for `sys.meta_path`."""

    def __init__(self, folder: str, names: frozenset[str]) -> None:
        self._folder = folder
        self._names = names
        self._loaded: dict[str, ModuleType] = {}  # while they are not in `sys.modules`

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._names:
            return None
        spec = PathFinder.find_spec(name, path or [self._folder])
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _TextLoader(name, spec.loader.path)
        if spec and spec.submodule_search_locations is not None:
            # A package without an __init__.py would otherwise look along `sys.path` again.
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        return spec

    @contextmanager
    def in_force(self) -> Iterator[None]:
        if self in sys.meta_path:
            yield
            return
        others = self.put_in_force()
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._loaded = self._swap_in(others)

    def put_in_force(self) -> dict[str, ModuleType]:
        """Return the loaded modules that had to give way."""
        if self in sys.meta_path:
            return {}
        sys.meta_path.insert(0, self)
        return self._swap_in(self._loaded)

    def _swap_in(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        loaded = [name for name in list(sys.modules) if name.partition(".")[0] in self._names]
        replaced = {name: sys.modules.pop(name) for name in loaded}
        sys.modules.update(modules)
        return replaced


@cache
def pinned_to(folder: str, names: frozenset[str]) -> PinnedImports:
    return PinnedImports(folder, names)
