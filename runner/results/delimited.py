"""Split delimited text into cells, for results.csv and for the file of `matrix=FILE`.

`model/cells.py` then reads each cell. Checking a config imports this module: keep pandas out.
"""

import csv
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from runner.model import limits
from runner.model.errors import UsageError, brief
from runner.model.text import open_text

Record = tuple[int, list[str]]  # the number of the line on which a row starts, and the row's cells

_SNIFFED_CHARACTERS = 20_000
_CHANGING_THE_LIMIT = threading.RLock()


@contextmanager
def long_cells() -> Iterator[None]:
    """Split lines within this block. The csv module would refuse a cell that our limits allow.

    Its limit holds for the whole process, which may be a user's, so the block sets it back.
    """
    with _CHANGING_THE_LIMIT:
        before = csv.field_size_limit(max(csv.field_size_limit(), limits.MATRIX_BYTES))
        try:
            yield
        finally:
            csv.field_size_limit(before)


def read_lines(path: Path) -> list[str]:
    """Return the file's lines with their line ends. The whole file decides the encoding."""
    lines: list[str] = []
    with open_text(path, sample_bytes=path.stat().st_size + 1) as file:
        while line := file.readline(limits.LINE_LENGTH):
            if len(line) >= limits.LINE_LENGTH:
                raise UsageError(
                    f"{path}, line {len(lines) + 1} is longer than {limits.LINE_LENGTH} characters"
                )
            lines.append(line.replace("\0", ""))
    return lines


def sniff_delimiter(line: str, candidates: str, default: str, preferred: str = "") -> str:
    """Return the delimiter of a line, or `default` if the line is a single cell.

    Where the line holds several candidates, the first in `preferred` wins, and otherwise the most
    frequent. The sniffer gets a single line, because titles and ragged rows would defeat it.
    """
    sniffer = csv.Sniffer()
    sniffer.preferred = list(preferred)
    # The sniffer's search for a style of quoting can take minutes on a line full of quotes.
    sample = line[:_SNIFFED_CHARACTERS].replace('"', "").replace("'", "")
    try:
        return sniffer.sniff(sample, candidates).delimiter
    except csv.Error:
        return default


def split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def records(path: Path, lines: Sequence[str], delimiter: str, first_line: int) -> Iterator[Record]:
    """Yield the rows from line number `first_line` on. A quoted cell may span several lines."""
    # A quote that is never closed swallows all later rows. It shows by swallowing an added line.
    source = chain(lines[first_line - 1 :], ["\n"])
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    number = first_line
    try:
        for cells in reader:
            last_line = first_line + reader.line_num - 1
            if cells and last_line > len(lines):
                raise UsageError(f"{path}, line {number}: a quote opens and is never closed")
            yield number, cells
            number = last_line + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {number}: {brief(error, 200)}") from None
