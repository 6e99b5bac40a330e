"""Python code that a run loads: a shipped module, a package's entry point, or a user's file."""

import hashlib
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.model import imports, limits, secrets
from runner.model.errors import Unsupported, UsageError, brief

# Users' files and entry points could have these names before busbench did, and so keep them.
HIDEABLE = {"nccl", "auto", "gather", "scatter", "barrier", "all_to_all_v"}
HIDEABLE |= {"host_device_latency", "device_to_device_latency", "replay"}


class Source:
    """A file's text is read once, so an edit during the run changes nothing.

    This is no dataclass on purpose: msgspec would build one from a message, text and all.
    """

    def __init__(self, name: str, location: str, text: bytes | None = None) -> None:
        self.name = name
        self.location = location  # a module's name, or the file's path
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.name, self.location))

    def __repr__(self) -> str:
        return f"Source({self.name!r}, {self.location!r})"

    @classmethod
    def of_file(cls, key: str, name: str) -> "Source":
        path = Path(name).expanduser()
        try:
            if not path.is_file():
                raise UsageError(f"{key}={brief(name, 200)}: there is no such file")
            if path.stat().st_size > limits.CODE_BYTES:
                raise UsageError(
                    f"{path} is larger than the limit of {limits.CODE_BYTES >> 20} MiB"
                )
            return cls(brief(path.stem), str(path.resolve()), path.read_bytes())
        except OSError as error:
            raise UsageError(f"cannot read {brief(path, 200)}: {error.strerror}") from None

    @property
    def sha256(self) -> str | None:
        return None if self.text is None else hashlib.sha256(self.text).hexdigest()

    @property
    def identity(self) -> str:
        """The same on every node that has this code, wherever a file of it lies there."""
        return f"{self.name} {self.sha256 or self.location}"

    def load(self) -> Any:
        return _load(self)

    def imported_modules(self) -> dict[str, str]:
        """A digest for each module that this code imports. For an entry point, also its own."""
        if self.text is None:
            return imports.digests([self.location.partition(":")[0]])
        _let_import_neighbours(self)
        named = list(imports.imported_by(self.text))
        if not all(map(imports.is_on_the_path, named)):  # the file may extend sys.path as it runs
            with suppress(Exception, SystemExit):  # a worker reports what it raises
                self.load()
        return imports.digests([*named, *_LOADED_WITH.get(self, ())])

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report whatever this code raises as bad input, with its file and line."""
        try:
            yield
        except (UsageError, Unsupported):
            raise
        except SyntaxError as error:
            line = f", line {error.lineno}" if error.lineno else ""
            raise UsageError(f"{error.filename or self.location}{line}: {error.msg}") from None
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if self._holds(frame.filename)]
            where = f"{own[-1].filename}, line {own[-1].lineno}" if own else self.location
            what = brief(secrets.scrubbed(str(error)), 300)  # a secret that is cut is not found
            raise UsageError(f"{where}: {type(error).__name__}: {what}") from error

    def _holds(self, filename: str) -> bool:
        module = self.location.partition(":")[0].replace(".", "/")
        return filename == self.location or filename.endswith(
            (f"{module}.py", f"{module}/__init__.py")
        )


# The user's modules that each file loaded. They include those that it imports by a call.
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
    if folder not in sys.path:
        sys.path.append(folder)


@cache
def installed(group: str) -> dict[str, Source]:
    """What installed packages offer as the entry points `busbench.GROUP`, not yet imported."""
    entries = metadata.entry_points(group=f"busbench.{group}")
    return {entry.name: Source(entry.name, entry.value) for entry in entries}
