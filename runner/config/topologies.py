"""Find the topology that a text names: a shipped machine, a family, a file or a result folder."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from runner.config import catalog, documents
from runner.config.documents import Document
from runner.model.errors import UsageError, brief, hint, named_option
from runner.model.paths import with_home
from runner.model.text import decoded
from runner.model.topology import Topology
from runner.topologies import described
from runner.topologies.described import Explained
from runner.topologies.written_values import Place

KEY = "topology"
Settings = Mapping[str, Any]


def topology_named(
    text: str, settings: Settings | None = None, gpus: int | None = None
) -> Topology:
    """Return the topology. `settings` are a family's, and `gpus` is its size if it names none."""
    return topology_at(file_named(text), text, settings or {}, gpus)


def notes_on(text: str) -> Sequence[str]:
    """Return how the links follow from the rows, if `text` names a result folder."""
    path = file_named(text)
    return _measured(path).notes if path and holds_results(path) else ()


def file_named(text: str, folders: Sequence[Path] = (), beside: Path = Path()) -> Path | None:
    """Return the file or the result folder that `text` names, or None if it names no such thing.

    A name comes before a path, so a folder called `ring` is written `./ring`.
    """
    options = catalog.option_files(KEY, folders)
    if name := named_option(text, options):
        return options[name]
    if described.family_named(text):
        return None
    candidates = (beside / with_home(text + suffix) for suffix in ("", ".yaml", ".yml"))
    return next((path for path in candidates if text and os.path.exists(path)), None)


def topology_at(path: Path | None, text: str, settings: Settings, gpus: int | None) -> Topology:
    """Return the topology that `text` names, given what `file_named` found for it."""
    if path is None:
        if not described.family_named(text):
            raise _unknown(text)
        return described.of_family(text, settings, lambda key: f"{KEY} {brief(text)}", gpus)
    if holds_results(path):
        _refuse_settings(settings, text)
        return _measured(path).topology
    document, topology = _read(path, _version(path))
    if not settings:
        return topology
    if "family" not in document.content:
        _refuse_settings(settings, text)
    return _with_settings(topology, document.content, settings, lambda key: f"{KEY} {brief(text)}")


def written_inline(content: Settings, settings: Settings, gpus: int | None) -> Topology:
    """Return the topology that a preset writes out under its key `topology`."""

    def place(*path: str | int) -> str:
        return f"{KEY}, link {path[1] + 1}" if path[1:] and isinstance(path[1], int) else KEY

    if "family" in content:
        chosen = {key: value for key, value in content.items() if key != "family"}
        return described.of_family(str(content["family"]), {**chosen, **settings}, place, gpus)
    _refuse_settings(settings, "written in the preset")
    return described.with_digest(described.topology_of(content, "inline", place))


def holds_results(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".csv"


def stem_of(path: Path) -> str:
    """Return the start of the topology's name."""
    return decoded(path.resolve().name if path.is_dir() else path.stem)


def _version(path: Path) -> tuple[Path, int, int]:
    """Return a key that makes a cache miss once the file has changed."""
    status = path.stat()
    return path.resolve(), status.st_mtime_ns, status.st_size


@lru_cache(maxsize=16)
def _read(path: Path, version: object) -> tuple[Document, Topology]:
    document = documents.read(path, kind=documents.TOPOLOGY)
    topology = described.topology_of(
        document.content, stem_of(path), lambda *keys: f"{path}, line {document.line_of(*keys)}"
    )
    shipped = catalog.option_files(KEY).get(path.stem)
    if shipped and (shipped == path or _read(shipped, _version(shipped))[1] == topology):
        return document, topology  # a copy of a shipped machine is that machine
    return document, described.with_digest(topology)


def _measured(path: Path) -> Explained:
    from runner.results import saved  # needs pandas

    return _from_results(path, tuple(map(_version, saved.files_in([path]).values())))


@lru_cache(maxsize=16)
def _from_results(path: Path, version: object) -> Explained:
    from runner.analysis.links.measured import topology_of  # needs pandas and SciPy
    from runner.results import saved

    try:
        topology, notes = topology_of(saved.load([path]), stem_of(path))
    except UsageError as error:
        raise UsageError(f"{brief(path, 200)} gives no topology: {error}") from None
    return Explained(described.with_digest(topology), notes)


def _with_settings(
    topology: Topology, content: Settings, settings: Settings, place: Place
) -> Topology:
    own = {key: value for key, value in content.items() if key != "family"}
    changed = described.of_family(content["family"], {**own, **settings}, place)
    if changed.links == topology.links:
        return topology
    return replace(changed, name=described.name_with(topology.name, settings))


def _refuse_settings(settings: Settings, text: str) -> None:
    for name in settings:
        raise UsageError(
            f"{KEY}.{brief(name)} is for a family, and the topology {brief(text, 200)} lists its "
            "links. `python -m runner topology SOURCE --out FILE` writes a file to edit"
        )


def _unknown(text: str) -> UsageError:
    if "/" in text or text.lower().endswith((".yaml", ".yml", ".csv")):
        return UsageError(f"there is no topology file or result folder {brief(text, 200)}")
    advice = hint(text, catalog.options(KEY))
    return UsageError(
        f"unknown topology '{brief(text)}', and no file or folder has that name. {advice}"
    )
