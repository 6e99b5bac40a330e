"""Read the traffic matrix of `matrix=FILE`: a row for each sender, a column for each receiver."""

import csv
import math
import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from runner.model import limits
from runner.model.errors import UsageError, brief
from runner.model.text import open_text
from runner.model.traffic import Matrix
from runner.model.units import counted

Line = tuple[int, list[str]]  # its number and its cells
_COMMENT = re.compile(r"^ *#.*| # .*")  # a spreadsheet's #N/A in a cell is none
_TOTAL = re.compile(r"(?i)(?:grand |row |column )?(?:totals?|sums?|all|Σ):?")
_NO_TOTALS = "Remove the totals: the matrix needs one row and one column for each rank"
_GROUPED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")


def read(path: Path) -> Matrix:
    with open_text(path) as file:
        text = file.read(limits.MATRIX_BYTES + 1)
    if len(text) > limits.MATRIX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {limits.MATRIX_BYTES >> 20} MiB")
    try:
        lines = _lines(text)
    except csv.Error as error:
        raise UsageError(f"{path} is not a table: {brief(error)}") from None
    _refuse_named_totals(path, lines)
    lines = _without_labels(path, lines)
    _refuse_unnamed_totals(path, lines)
    for number, cells in lines:
        if len(cells) != len(lines):
            raise UsageError(
                f"{path}, line {number}: {counted(len(cells), 'cell')} in a matrix of "
                f"{counted(len(lines), 'row')}. It needs a row and a column for each rank, and "
                "numbers without thousands separators"
            )
    _refuse_thousands(path, lines)
    rows = tuple(tuple(_count(path, number, cell) for cell in cells) for number, cells in lines)
    if not any(map(any, rows)):
        raise UsageError(
            f"{path} holds no traffic: give numbers above 0, with one kind of separator"
        )
    return Matrix(brief(path.stem, 50), rows)


def _lines(text: str) -> list[Line]:
    lines = {n: _COMMENT.sub("", line) for n, line in enumerate(text.splitlines(), 1)}
    delimiter = next((mark for mark in ";\t," if any(mark in own for own in lines.values())), " ")
    found = []
    for number, line in lines.items():
        line = line.strip() if delimiter == " " else line.rstrip(f" {delimiter}")
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        if any(cells) and not line.startswith("sep="):
            found.append((number, [cell.strip() for cell in cells]))
    return found


def _without_labels(path: Path, lines: list[Line]) -> list[Line]:
    """Without titles, and a heading and a first column that name the ranks."""
    body = list(dropwhile(lambda line: not any(map(_is_number, line[1])), lines))
    heading = lines[-len(body) - 1][1] if 0 < len(body) < len(lines) else []
    if body and not _is_number(body[0][1][0]) and body[0][1][1:] == _first_column(body[1:]):
        (_, heading), *body = body  # the ranks' numbers, as pandas writes them
    names = _first_column(body)
    has_index = heading and all(len(cells) == len(body) + 1 for _, cells in body)
    if not has_index and any(map(_is_number, names)):
        return body
    if (columns := heading[-len(body) :]) != names and sorted(columns) == sorted(names):
        raise UsageError(f"{path} names its rows and its columns in different orders")
    return [(number, cells[1:]) for number, cells in body]


def _first_column(lines: list[Line]) -> list[str]:
    return [cells[0] for _, cells in lines]


def _refuse_named_totals(path: Path, lines: list[Line]) -> None:
    """A spreadsheet's totals in both directions would otherwise pass for one more rank."""
    for number, cells in lines:
        if len(cells) > 1 and _TOTAL.fullmatch(cells[0]) and _is_number(cells[-1]):
            raise UsageError(
                f"{path}, line {number}: '{cells[0]}' is a row of totals. {_NO_TOTALS}"
            )
        if len(cells) > 1 and _TOTAL.fullmatch(cells[-1]):
            raise UsageError(
                f"{path}, line {number}: '{cells[-1]}' is a column of totals. {_NO_TOTALS}"
            )


def _refuse_unnamed_totals(path: Path, lines: list[Line]) -> None:
    """In a square matrix, a last row of sums is taken for totals only with such a column too."""
    if len({len(cells) for _, cells in lines}) != 1:
        return
    if not all(_is_number(cell) for _, cells in lines for cell in cells):
        return
    rows = [[float(cell) for cell in cells] for _, cells in lines]
    columns = list(zip(*rows, strict=True))
    has_row, has_column = _each_ends_in_its_sum(columns), _each_ends_in_its_sum(rows)
    if has_row and (has_column or len(rows) > len(columns)):
        raise UsageError(
            f"{path}, line {lines[-1][0]}: this row holds the totals of those above. {_NO_TOTALS}"
        )
    if has_column and len(columns) > len(rows):
        raise UsageError(f"{path}: the last column holds the totals of the others. {_NO_TOTALS}")


def _each_ends_in_its_sum(series: Sequence[Sequence[float]]) -> bool:
    if len(series[0]) < 3 or not any(numbers[-1] for numbers in series):
        return False
    return all(math.isclose(sum(numbers[:-1]), numbers[-1]) for numbers in series)


def _refuse_thousands(path: Path, lines: list[Line]) -> None:
    """Among whole numbers, 4.096 may be how a spreadsheet in many languages writes 4096."""
    every = [(number, cell) for number, cells in lines for cell in cells]
    dotted = [(number, cell) for number, cell in every if "." in cell]
    if 0 < len(dotted) < len(every) and all(_GROUPED.fullmatch(cell) for _, cell in dotted):
        number, cell = dotted[0]
        raise UsageError(
            f"{path}, line {number}: '{cell}' may have a thousands separator or a decimal point. "
            "Write whole numbers"
        )


def _is_number(cell: str) -> bool:
    try:
        return math.isfinite(float(cell))
    except ValueError:
        return False


def _count(path: Path, line: int, cell: str) -> float:
    if not (_is_number(cell) and 0 <= float(cell) <= limits.SIZE_BYTES):
        raise UsageError(
            f"{path}, line {line}: '{brief(cell)}' is not a number of bytes from 0 to 16 TiB, "
            "written as 1048576 or 1.5e6"
        )
    return float(cell)
