"""Walk a JSON object one value at a time, so that a long or cut-off file is still of use."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

from runner import limits

_BLOCK = 1 << 16


class JsonStream:
    """Raises ValueError where the text stops being JSON; `line` is where that is."""

    def __init__(self, file: TextIO, line: int) -> None:
        self._file, self._text, self._at = file, "", 0
        self.line = line

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            while self._at < len(self._text):
                if not (letter := self._text[self._at]).isspace():
                    return letter
                self._advance(self._at + 1)
            if not self._fill():
                return ""

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._text, self._at)
            except RecursionError:
                raise ValueError("nested too deeply") from None
            except ValueError:
                if len(self._text) - self._at > limits.JSON_VALUE_LENGTH or not self._fill():
                    raise ValueError("the JSON is cut off or broken") from None
                continue
            if end + 32 < len(self._text) or not self._fill():  # or a number might go on
                self._advance(end)
                return value

    def keys(self) -> Iterator[str]:
        """The keys of the object that comes next. The caller must read each one's value."""
        for _ in self._members("{", "}"):
            key = self.value()
            self._expect(":")
            yield str(key)

    def items(self) -> Iterator[tuple[int, Any]]:
        """The values of the list that comes next, each with its line."""
        for _ in self._members("[", "]"):
            self.peek()
            yield self.line, self.value()

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._expect(",")
        self._expect(closing)

    def _expect(self, letter: str) -> None:
        if self.peek() != letter:
            raise ValueError(f"the JSON is cut off or broken: expected '{letter}'")
        self._advance(self._at + 1)

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        more = self._file.read(max(_BLOCK, len(self._text) - self._at))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
