"""Stream JSON documents in pieces, so that a long or cut-off file is still of use."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import ijson

from runner.model import limits
from runner.results.importers.importer import JsonPath
from runner.results.importers.lines import Lines

_STARTS, _ENDS = ("start_map", "start_array"), ("end_map", "end_array")


class BrokenJson(Exception):
    pass


class PastLimit(BrokenJson):
    pass


class Member(NamedTuple):
    line: int
    path: JsonPath
    value: Any


class Events:
    """ijson's events, from the line that opens a document to the line that closes one."""

    def __init__(self, lines: Lines) -> None:
        self._lines, self._characters, self._waiting = lines, 0, 0
        self._events = self._parse()

    def documents(self) -> Iterator[None]:
        """Enters each object, also in a list. One may begin on the line where another ends."""
        with suppress(BrokenJson):
            while (kind := next(self._events)[0]) in _STARTS:
                if kind == "start_map":
                    yield
                if not self._waiting:
                    return

    def members(self, containers: Collection[JsonPath], path: JsonPath = ()) -> Iterator[Member]:
        """The members of the object or list just entered. `containers` are entered in turn."""
        own = path
        for kind, value in self._events:
            if kind in _ENDS:
                return
            if kind == "map_key":
                own = (*path, value)
            elif kind in _STARTS and own != path and own in containers:
                yield from self.members(containers, own)
            else:
                yield Member(self._lines.number, own, self._value(kind, value))

    def _value(self, kind: str, value: Any) -> Any:
        builder, depth, self._characters = ijson.ObjectBuilder(), 0, 0
        while True:
            builder.event(kind, value)
            depth += (kind in _STARTS) - (kind in _ENDS)
            if depth > limits.JSON_DEPTH:
                raise PastLimit(
                    f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels"
                )
            if not depth:
                return builder.value
            kind, value = next(self._events)

    def _parse(self) -> Iterator[tuple[str, Any]]:
        """Feeds the parser line by line, which is how events get their line numbers."""
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=True, use_float=True)
        broken, first = False, self._lines.number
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
                self._waiting = len(events) - index
                yield event
            events.clear()
        if broken and self._lines.number > first:
            self._lines.unread(text)  # it may be the first line of a run in text
        raise BrokenJson("the JSON is cut off or broken")
