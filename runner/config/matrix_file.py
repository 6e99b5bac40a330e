"""Read the traffic matrix of `matrix=FILE`: a row for each sender, a column for each receiver."""

import csv
import math
from pathlib import Path

from runner.model import limits
from runner.model.errors import UsageError, brief
from runner.model.text import open_text
from runner.model.traffic import Matrix
from runner.model.units import counted

Line = tuple[int, list[str]]  # its number and its cells


def read(path: Path) -> Matrix:
    with open_text(path) as file:
        text = file.read(limits.MATRIX_BYTES + 1)
    if len(text) > limits.MATRIX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {limits.MATRIX_BYTES >> 20} MiB")
    try:
        lines = _without_labels(_lines(text))
    except csv.Error as error:
        raise UsageError(f"{path} is not a table: {brief(error)}") from None
    for number, cells in lines:
        if len(cells) != len(lines):
            raise UsageError(
                f"{path}, line {number}: {counted(len(cells), 'cell')} in a matrix of "
                f"{counted(len(lines), 'row')}. It needs a row and a column for each rank, and "
                "numbers without thousands separators"
            )
    rows = tuple(tuple(_count(path, number, cell) for cell in cells) for number, cells in lines)
    if not any(map(any, rows)):
        raise UsageError(f"{path} holds no traffic")
    return Matrix(brief(path.stem, 50), rows)


def _lines(text: str) -> list[Line]:
    lines = {n: line.partition("#")[0] for n, line in enumerate(text.splitlines(), 1)}
    delimiter = next((mark for mark in ";\t," if any(mark in own for own in lines.values())), " ")
    found = []
    for number, line in lines.items():
        line = line.strip() if delimiter == " " else line.rstrip(f" {delimiter}")
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        if any(cells) and not line.startswith("sep="):
            found.append((number, [cell.strip() for cell in cells]))
    return found


def _without_labels(lines: list[Line]) -> list[Line]:
    """Without a heading and a first column that name the ranks, as pandas and people add them."""
    table = [cells for _, cells in lines]
    if len(table) < 2:
        return lines
    corner, *heading = table[0]
    numbered = not _is_number(corner) and heading == [cells[0] for cells in table[1:]]
    has_heading = numbered or not any(map(_is_number, table[0]))
    lines = lines[has_heading:]
    has_names = not any(_is_number(cells[0]) for _, cells in lines)
    has_index = has_heading and all(len(cells) == len(lines) + 1 for _, cells in lines)
    return [(number, cells[has_names or has_index :]) for number, cells in lines]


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
