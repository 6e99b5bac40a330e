"""Find the modules that a user's code imports, for a result folder to copy and to hash."""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import machinery, util
from pathlib import Path
from typing import NamedTuple

# environment.json records these by their versions, and a run may be resumed with newer ones.
_LIBRARIES = {"runner", "torch", "triton", "numpy", "pandas", "matplotlib", "hydra"}
_INSTALLED = {"site-packages", "dist-packages"}


class Module(NamedTuple):
    """One of the user's own modules, or a whole installed package."""

    name: str
    files: list[Path]
    is_installed: bool = False
    is_package: bool = False

    @property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for file in self.files:
            with suppress(OSError):  # a module in a zip file has no path of its own
                digest.update(file.read_bytes())
        return digest.hexdigest()


def followed(names: Iterable[str]) -> list[Module]:
    """Return these modules, and each module that they import in turn.

    Nothing is run, so this also finds an import inside a function that only workers will call.
    The imports of an installed package are not followed.
    """
    found: list[Module] = []
    waiting = list(names)
    seen: set[str] = set()
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        outermost = name.partition(".")[0]
        parent = name.rpartition(".")[0]
        if parent:  # importing a.b runs a too
            waiting.append(parent)
        if outermost in _LIBRARIES or not (spec := _find(name)):
            continue
        if _is_installed(spec):
            if not parent:
                found.append(Module(name, list(_files_of_package(spec)), is_installed=True))
        elif spec.has_location and spec.origin and not _is_standard(spec.origin):
            is_package = bool(spec.submodule_search_locations)
            found.append(Module(name, [Path(spec.origin)], is_package=is_package))
            if spec.origin.endswith(".py"):
                package = name if is_package else parent
                with suppress(OSError):  # a module in a zip file has no path of its own
                    waiting += imported_by(Path(spec.origin).read_bytes(), package)
    return sorted(found)


def imported_by(text: bytes, package: str = "") -> Iterator[str]:
    """Yield the names that a module imports. `from a import b` gives `a.b`, a possible module."""
    with suppress(SyntaxError, ValueError):  # whoever imports the module reports that
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = util.resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Call) and (name := _imported_by_call(node)):
                with suppress(ImportError):
                    yield util.resolve_name(name, package)


def _imported_by_call(call: ast.Call) -> str | None:
    """Return `a.b` for `importlib.import_module("a.b")`, and None for any other call."""
    match call:
        case ast.Call(
            func=ast.Attribute(attr=function) | ast.Name(id=function),
            args=[ast.Constant(value=str(name)), *_],
        ) if function in ("import_module", "__import__"):
            return name
    return None


def names_in(folder: Path) -> set[str]:
    """Return the top-level modules that a folder offers. Any subfolder can be a package."""
    names = {
        path.name if path.is_dir() else inspect.getmodulename(path) for path in folder.glob("*")
    }
    return {name for name in names if name and name.isidentifier() and name != "__pycache__"}


def files_of(folder: Path, name: str) -> list[Path]:
    """Return the files of a folder's module or package."""
    paths = [*folder.glob(f"{name}.*"), *folder.glob(f"{name}/**/*")]
    return [
        path for path in paths if inspect.getmodulename(path) and path.parent.name != "__pycache__"
    ]


def is_standard_or_torch(module: object) -> bool:
    """Return whether a module's `reduce` or `gather` is a library's, and so is no strategy."""
    package = str(module).partition(".")[0]
    return package in sys.stdlib_module_names or package == "torch"


def is_library(name: str) -> bool:
    """Return whether a top-level name is that of Python's own module or an installed one."""
    if name in sys.stdlib_module_names or name in _LIBRARIES:
        return True
    spec = _find(name)
    return spec is not None and _is_installed(spec)


def is_on_the_path(name: str) -> bool:
    return _find(name.partition(".")[0]) is not None


def loaded_own_modules() -> set[str]:
    """Return the loaded modules that are neither installed nor in the standard library."""
    modules = list(sys.modules.items())
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in modules}
    return {
        name
        for name, file in files.items()
        if isinstance(file, str)
        and _INSTALLED.isdisjoint(file.split("/"))
        and not _is_standard(file)
    }


def _find(name: str) -> machinery.ModuleSpec | None:
    """Find a module. Unlike `util.find_spec`, this does not import the packages that hold it."""
    parent, _, leaf = name.rpartition(".")
    if not parent:
        with suppress(ValueError):  # it is loaded, but not from a file
            return util.find_spec(name)
        return None
    package = _find(parent)
    if package is None or package.submodule_search_locations is None:
        return None
    return machinery.PathFinder.find_spec(leaf, list(package.submodule_search_locations))


def _places(spec: machinery.ModuleSpec) -> list[Path]:
    """Return a package's folders, or a module's file."""
    if spec.submodule_search_locations:
        return [Path(folder) for folder in spec.submodule_search_locations]
    return [Path(spec.origin)] if spec.has_location and spec.origin else []


def _is_installed(spec: machinery.ModuleSpec) -> bool:
    return any(_INSTALLED.intersection(place.parts) for place in _places(spec))


@cache
def _is_standard(origin: str) -> bool:
    return Path(origin).is_relative_to(sysconfig.get_path("stdlib"))


def _files_of_package(spec: machinery.ModuleSpec) -> Iterator[Path]:
    for place in _places(spec):
        yield from sorted(place.rglob("*.py")) if place.is_dir() else [place]
