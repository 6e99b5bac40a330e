"""Turn other tools' logs into rows, as a stream.

Each tool has a module or a package here, which lists its `IMPORTERS`. `reader.py` feeds a log to
their parsers, and the parsers add rows to a `Log`.
"""

from collections.abc import Iterator
from pathlib import Path

from runner.model import plugins
from runner.model.columns import Row
from runner.model.text import open_text
from runner.results.importers.importer import Importer
from runner.results.importers.log import Log
from runner.results.importers.reader import Reader


def known() -> list[Importer]:
    return list(plugins.collect(__name__, "IMPORTERS").values())


def read(log: Log) -> Iterator[Row]:
    with open_text(log.path) as file:
        yield from Reader(log, known()).rows(file)


def files(path: Path) -> list[Path]:
    """Return the files in a folder and below it, without hidden ones."""
    found = []
    for file in path.rglob("*"):
        is_hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
        if file.is_file() and not is_hidden:
            found.append(file)
    return sorted(found)
