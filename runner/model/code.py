"""Python code that a run loads: a shipped module, a package's entry point, or a user's file."""

import hashlib
import os
import pkgutil
import sys
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from runner.model import imports, limits, secrets
from runner.model.errors import Unsupported, UsageError, brief
from runner.model.paths import with_home
from runner.model.pinned_imports import pinned_to


class Source:
    """Where some code is. A file's text is read once, so an edit during the run changes nothing.

    This must not be a dataclass: msgspec would then build one from a message, including its text.
    """

    latest_edition: ClassVar[int] = 0  # `forget_edited_modules` raises it

    def __init__(
        self,
        name: str,
        location: str,
        text: bytes | None = None,
        pinned: frozenset[str] = frozenset(),
        is_copy: bool = False,
    ) -> None:
        self.name = name
        self.location = location  # a module's name, or the file's path
        self.text = text  # None for a module
        self.pinned = pinned  # the top-level modules that must come from the file's own folder
        self.is_copy = is_copy  # whether a result folder holds it
        self.edition = Source.latest_edition  # no cache serves what an earlier edition gave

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
        if self.pinned:
            pinned_to(os.path.dirname(self.location), self.pinned).put_in_force()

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
            modules = imports.followed([*named, *_LOADED_WITH.get(self, ())])
        own = [module for module in modules if not module.is_installed]
        _FIRST_USED.setdefault(self, [(module, module.digest) for module in own])
        return modules

    def importable_files(self) -> list[Path]:
        """Return the files of the user's own that this code can import. Nothing is run."""
        if self.text is None:
            return []
        _let_import_neighbours(self)
        with self._own_imports():
            modules = imports.followed(imports.imported_by(self.text))
        files = [module.files[0] for module in modules if not module.is_installed]
        if self.is_copy:  # it may load any of the modules that were saved with it by name
            folder = Path(self.location).parent
            for name in self.pinned:
                files += imports.files_of(folder, name)
        return sorted(set(files))

    def _own_imports(self) -> AbstractContextManager[None]:
        if not self.pinned:
            return nullcontext()
        return pinned_to(os.path.dirname(self.location), self.pinned).in_force()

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


def kept_apart(sources: Sequence[Source]) -> dict[Source, Source]:
    """Return a stand-in for each source, so that old/a.py and new/b.py get their own helpers.py."""
    folders = {Path(source.location).parent for source in sources if not source.is_copy}
    if len(folders) < 2:
        return {source: source for source in sources}
    offered = {folder: imports.names_in(folder) for folder in folders}
    counts = Counter(name for names in offered.values() for name in names)
    contested = {name for name in counts if counts[name] > 1 and not imports.is_library(name)}

    def with_pins(source: Source) -> Source:
        if source.is_copy:
            return source
        pinned = (offered[Path(source.location).parent] & contested) - {source.name}
        return Source(source.name, source.location, source.text, frozenset(pinned))

    return {source: with_pins(source) for source in sources}


def name_of_file(path: str) -> str:
    """Return the name that rows give to a user's file: `star` for `code/star.py`."""
    return brief(Path(path).stem)


def name_in_identity(identity: str) -> str:
    """Return the name of the source that has this `Source.identity`."""
    return identity.rpartition(" ")[0]


# The user's modules that were loaded while each file ran, even through `importlib`.
_LOADED_WITH: dict[Source, set[str]] = {}
# The user's modules that each file imports, with their digests when a run first used the file.
_FIRST_USED: dict[Source, list[tuple[imports.Module, str]]] = {}


def forget_edited_modules() -> None:
    """Have a notebook's next run import an edited module again, since its folder gets that text."""
    for source, used in list(_FIRST_USED.items()):
        edited = {module.name for module, digest in used if module.digest != digest}
        if not edited:
            continue
        # The modules that were loaded with the file may hold names from an edited one.
        stale = edited | _LOADED_WITH.get(source, set())
        for module, _ in used:
            loaded_from = getattr(sys.modules.get(module.name), "__file__", None)
            if module.name in stale and loaded_from == str(module.files[0]):
                del sys.modules[module.name]
        del _FIRST_USED[source]
        pinned_to.cache_clear()
        Source.latest_edition += 1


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
    if not source.is_copy and folder not in sys.path:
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
