"""Find the topology that a text names: a shipped machine, a family, a file or a result folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.config import catalog, documents
from runner.model.errors import UsageError, brief, hint, named_option
from runner.model.paths import with_home
from runner.model.topology import Topology
from runner.topologies import described
from runner.topologies.families import FAMILIES


def topology_named(
    text: str, settings: Mapping[str, Any] | None = None, gpus: int | None = None
) -> Topology:
    """Return the topology. `settings` are a family's, and `gpus` is its size if it names none."""
    shipped = catalog.option_files("topology")
    if described.family_named(text):
        return described.of_family(
            text, settings or {}, lambda key: f"topology {brief(text)}", gpus
        )
    if name := named_option(text, shipped):
        return _read(shipped[name])
    path = with_home(text)
    if path.is_file():
        return described.with_digest(_read(path))
    raise UsageError(f"unknown topology '{brief(text)}'. {hint(text, [*shipped, *FAMILIES])}")


def _read(path: Path) -> Topology:
    document = documents.read(path, kind=documents.TOPOLOGY)
    return described.topology_of(
        document.content, path.stem, lambda *keys: f"{path}, line {document.line_of(*keys)}"
    )
