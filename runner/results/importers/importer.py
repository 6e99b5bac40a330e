"""What a tool's importer provides: parsers, each of which is given a `Log` and adds rows to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from runner.results.importers.log import Log

JsonPath = tuple[str, ...]  # the keys that lead to a value; items of a list share the list's path


class TextParser(Protocol):
    def feed(self, number: int, line: str) -> bool:
        """Read a line, and return whether it belongs to a run of this tool.

        The line is cleaned: a launcher's tags are gone, and the words are one space apart.
        """

    def finish(self) -> None:
        """End the current run, as the log ends or another tool begins. More lines may follow."""


class JsonParser(Protocol):
    """A parser for one JSON document, which any program may have written."""

    def feed(self, line: int, path: JsonPath, value: Any) -> None:
        """Read one member of the document."""

    def finish(self, failure: str | None) -> None:
        """End the document. `failure` says why, if the document could not be read to its end."""


@dataclass(frozen=True)
class Importer:
    name: str  # the `source` of the imported rows
    text: Callable[[Log], TextParser]
    json: Callable[[Log, int], JsonParser] | None = None  # the int is the document's first line
    json_containers: tuple[JsonPath, ...] = ()  # the values that are fed member by member
    program: str | None = None  # a pattern for the tool's name in a command line
    failure: str | None = None  # a pattern for the line that the tool prints when it gives up
