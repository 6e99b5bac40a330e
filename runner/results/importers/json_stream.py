"""Stream JSON documents in pieces, so that a long or cut-off file is still of use."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import ijson

from runner.model import limits
from runner.results.importers.importer import JsonPath
from runner.results.importers.lines import Lines

_STARTS = ("start_map", "start_array")
_ENDS = ("end_map", "end_array")


class BrokenJson(Exception):
    """The rest of the document cannot be read."""


class PastLimit(BrokenJson):
    """A value is too long or too deeply nested to be read."""


class Member(NamedTuple):
    line: int
    path: JsonPath
    value: Any


class Events:
    """ijson's events, from the line that opens a document to the line that closes one."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._characters = 0  # read since the current value began
        self._left_on_line = 0  # events of the current line that are still to come
        self._events = self._parse()

    def documents(self) -> Iterator[None]:
        """Step into each top-level object, also in a list, and yield so that `members` can read it.

        An object may begin on the line where the previous one ends.
        """
        with suppress(BrokenJson):
            while (kind := next(self._events)[0]) in _STARTS:
                if kind == "start_map":
                    yield
                if not self._left_on_line:
                    return

    def members(self, containers: Collection[JsonPath], path: JsonPath = ()) -> Iterator[Member]:
        """Yield the members of the object or list just entered.

        A member whose path is in `containers` is not built whole: its members are yielded instead.
        """
        member_path = path
        for kind, value in self._events:
            if kind in _ENDS:
                return
            if kind == "map_key":
                member_path = (*path, value)
            elif kind in _STARTS and member_path != path and member_path in containers:
                yield from self.members(containers, member_path)
            else:
                yield Member(self._lines.number, member_path, self._value(kind, value))

    def _value(self, kind: str, value: Any) -> Any:
        """Return the whole value that begins with this event."""
        builder = ijson.ObjectBuilder()
        depth = 0
        self._characters = 0
        while True:
            builder.event(kind, value)
            if kind in _STARTS:
                depth += 1
            elif kind in _ENDS:
                depth -= 1
            if depth > limits.JSON_DEPTH:
                raise PastLimit(
                    f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels"
                )
            if not depth:
                return builder.value
            kind, value = next(self._events)

    def _parse(self) -> Iterator[tuple[str, Any]]:
        """Yield ijson's events. It is fed line by line, so that each event has a line number."""
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=True, use_float=True)
        first_line = self._lines.number
        broken = False
        while not broken and (text := self._lines.read()):
            self._characters += len(text)
            if self._characters > limits.JSON_VALUE_LENGTH:
                most = limits.JSON_VALUE_LENGTH >> 20
                raise PastLimit(f"a JSON value is longer than the limit of {most} MiB")
            try:
                parser.send(text.encode())
            except (ijson.JSONError, ValueError):
                broken = True
            for index, event in enumerate(events, 1):
                self._left_on_line = len(events) - index
                yield event
            events.clear()
        if broken and self._lines.number > first_line:
            self._lines.unread(text)  # the line that broke the JSON may begin a run in text
        raise BrokenJson("the JSON is cut off or broken")
