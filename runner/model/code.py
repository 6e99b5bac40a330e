"""Python code that a run loads: a shipped module, a package's entry point, or a user's file."""

import hashlib
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.model import imports, limits, secrets
from runner.model.errors import Unsupported, UsageError, brief
from runner.model.paths import with_home
from runner.model.pinned_imports import pinned_to


class Source:
    """Where some code is. A file's text is read once, so an edit during the run changes nothing.

    This must not be a dataclass: msgspec would then build one from a message, including its text.
    """

    def __init__(
        self,
        name: str,
        location: str,
        text: bytes | None = None,
        saved_imports: frozenset[str] | None = None,
    ) -> None:
        self.name = name
        self.location = location  # a module's name, or the file's path
        self.text = text  # None for a module
        # For a copy in a result folder: the top-level modules that were copied beside it.
        self.saved_imports = saved_imports

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.name, self.location))

    def __repr__(self) -> str:
        return f"Source({self.name!r}, {self.location!r})"

    @classmethod
    def of_file(cls, key: str, name: str) -> "Source":
        path = with_home(name)
        try:
            if not path.is_file():
                raise UsageError(f"{key}={brief(name, 200)}: there is no such file")
            if path.stat().st_size > limits.CODE_BYTES:
                raise UsageError(
                    f"{path} is larger than the limit of {limits.CODE_BYTES >> 20} MiB"
                )
            return cls(name_of_file(name), str(path.resolve()), path.read_bytes())
        except OSError as error:
            raise UsageError(f"cannot read {brief(path, 200)}: {error.strerror}") from None

    @property
    def sha256(self) -> str | None:
        return None if self.text is None else hashlib.sha256(self.text).hexdigest()

    @property
    def identity(self) -> str:
        """A text that is the same on every node that has this code, whatever its path there."""
        return f"{self.name} {self.sha256 or self.location}"

    def load(self) -> Any:
        with self._own_imports():
            return _load(self)

    def keep_own_imports(self) -> None:
        """A worker calls this, since a timed call or a check may import a module at any time."""
        if self.saved_imports:
            pinned_to(os.path.dirname(self.location), self.saved_imports).put_in_force()

    def imported_modules(self) -> list[imports.Module]:
        """Return the modules that this code imports, and an entry point's own."""
        if self.text is None:
            return imports.followed([self.location.partition(":")[0]])
        _let_import_neighbours(self)
        named = list(imports.imported_by(self.text))
        with self._own_imports():
            if not all(map(imports.is_on_the_path, named)):  # it may extend sys.path as it runs
                with suppress(Exception, SystemExit):  # a worker reports what it raises
                    self.load()
            return imports.followed([*named, *_LOADED_WITH.get(self, ())])

    def _own_imports(self) -> AbstractContextManager[None]:
        if not self.saved_imports:
            return nullcontext()
        return pinned_to(os.path.dirname(self.location), self.saved_imports).in_force()

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report whatever this code raises as bad input, with its file and line."""
        try:
            with self._own_imports():
                yield
        except (UsageError, Unsupported):
            raise
        except SyntaxError as error:
            line = f", line {error.lineno}" if error.lineno else ""
            raise UsageError(f"{error.filename or self.location}{line}: {error.msg}") from None
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            inside = [frame for frame in frames if self._holds(frame.filename)]
            where = f"{inside[-1].filename}, line {inside[-1].lineno}" if inside else self.location
            # Scrub before shortening, since half of a secret would not be recognised.
            what = brief(secrets.scrubbed(str(error)), 300)
            raise UsageError(f"{where}: {type(error).__name__}: {what}") from error

    def _holds(self, filename: str) -> bool:
        module = self.location.partition(":")[0].replace(".", "/")
        return filename == self.location or filename.endswith(
            (f"{module}.py", f"{module}/__init__.py")
        )


def name_of_file(path: str) -> str:
    """Return the name that rows give to a user's file: `star` for `code/star.py`."""
    return brief(Path(path).stem)


def name_in_identity(identity: str) -> str:
    """Return the name of the source that has this `Source.identity`."""
    return identity.rpartition(" ")[0]


# The user's modules that were loaded while each file ran, even through `importlib`.
_LOADED_WITH: dict[Source, set[str]] = {}


@cache
def _load(source: Source) -> Any:
    if source.text is None:
        return pkgutil.resolve_name(source.location)
    _let_import_neighbours(source)
    module = ModuleType(f"busbench_user_{source.name}")
    module.__file__ = source.location
    sys.modules[module.__name__] = module  # dataclasses look their module up here
    before = imports.loaded_own_modules()
    exec(compile(source.text, source.location, "exec", dont_inherit=True), vars(module))
    _LOADED_WITH[source] = imports.loaded_own_modules() - before
    return module


def _let_import_neighbours(source: Source) -> None:
    """A user's file may import the files beside it, as a script can."""
    folder = str(Path(source.location).parent)
    if source.saved_imports is None and folder not in sys.path:
        sys.path.append(folder)


@cache
def entry_points(group: str) -> dict[str, list[str]]:
    """Return the modules that installed packages offer under each name in `busbench.GROUP`."""
    modules: dict[str, list[str]] = {}
    for entry in metadata.entry_points(group=f"busbench.{group}"):
        if entry.value not in modules.setdefault(entry.name, []):
            modules[entry.name].append(entry.value)
    return modules


def installed(group: str) -> dict[str, Source]:
    """Return the entry points in `busbench.GROUP` by name, without importing them."""
    return {name: Source(name, modules[-1]) for name, modules in entry_points(group).items()}
