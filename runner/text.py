"""Open text files in whichever encoding an editor, a shell or a spreadsheet left them."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from runner import limits
from runner.errors import UsageError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("busbench-cp1252", _as_windows)


def open_text(path: Path) -> TextIO:
    """Read UTF-8, -16 or -32, with any line ends. Bytes that are not UTF-8 are Windows-1252."""
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"cannot read {path}: it is not a regular file")
        with path.open("rb") as file:
            start = file.read(256)
        return path.open(encoding=_encoding(start), errors="busbench-cp1252")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if start[1::2].count(0) > len(start) / 4:
        return "utf-16-le"
    if start[0::2].count(0) > len(start) / 4:
        return "utf-16-be"
    return "utf-8-sig"


def bounded_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Numbered lines. One longer than the limit is cut to it, and never held whole."""
    number = 0
    while line := file.readline(limits.LINE_LENGTH):
        number += 1
        rest = line
        while rest and not rest.endswith("\n"):
            rest = file.readline(limits.LINE_LENGTH)
        yield number, line
