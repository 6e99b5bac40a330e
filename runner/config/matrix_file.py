"""Read the traffic matrix of `matrix=FILE`: a row for each sender, a column for each receiver."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path

from runner.model import cells, limits
from runner.model.errors import UsageError, brief
from runner.model.text import open_text
from runner.model.traffic import Matrix
from runner.model.units import counted
from runner.results import delimited
from runner.results.delimited import Record

# In order of preference: a comma may be a decimal mark, and a space may be padding.
_DELIMITERS = ";\t, "
_COMMENT = re.compile(r"^ *#.*| # .*")  # a spreadsheet's #N/A in a cell is not a comment
_TOTAL = re.compile(r"(?i)(?:grand |row |column )?(?:totals?|sums?|all|Σ):?")
# What stands where a number should: 4KB, 512 200, a spreadsheet's #REF!, or a mark for no value.
# Three dashes or more underline a heading.
_FAILED_NUMBER = re.compile(
    r"(?i)[-+]?\d[\d ,]*(?:\.\d+)? ?(?:[kmgt]i?b?|b|bytes?|%)?"
    r"|#\S+|[-–—]{1,2}|\?+|-?inf|nan|n/?a|null|none"
)
_NO_TOTALS = "Remove the totals: the matrix needs one row and one column for each rank"


def read(path: Path) -> Matrix:
    with open_text(path) as file:
        text = file.read(limits.MATRIX_BYTES + 1)
    if len(text) > limits.MATRIX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {limits.MATRIX_BYTES >> 20} MiB")
    rows = _rows(text)
    _refuse_named_totals(path, rows)
    rows = _without_labels(path, rows)
    counts = _numbers(path, rows)
    _refuse_unnamed_totals(path, rows, counts)
    _require_square(path, rows)
    _require_byte_counts(path, rows, counts)
    if not any(map(any, counts)):
        raise UsageError(
            f"{path} holds no traffic: give numbers above 0, with one kind of separator"
        )
    return Matrix(brief(path.stem, 50), tuple(map(tuple, counts)))


@delimited.long_cells()
def _rows(text: str) -> list[Record]:
    """Return the rows that have cells, without comments. All rows share one delimiter."""
    lines = [_COMMENT.sub("", line) for line in text.splitlines()]
    delimiter = delimited.sniff_delimiter(
        " ".join(lines), _DELIMITERS, default=" ", preferred=_DELIMITERS
    )
    rows = []
    for number, line in enumerate(lines, 1):
        line = line.strip() if delimiter == " " else line.rstrip(f" {delimiter}")
        row = delimited.split_line(line, delimiter)
        if any(row) and not line.startswith("sep="):  # Excel's hint is no row
            rows.append((number, [cell.strip() for cell in row]))
    return rows


def _without_labels(path: Path, rows: list[Record]) -> list[Record]:
    """Drop the titles, and the heading and the first column if they name the ranks."""
    has_labels = bool(rows) and not _is_number(rows[-1][1][0])
    body = list(dropwhile(lambda record: not _holds_values(record[1], has_labels), rows))
    if not body:
        return []
    titles = rows[: len(rows) - len(body)]
    heading = titles[-1][1] if titles else []
    corner, *column_names = body[0][1]
    if not _is_number(corner) and column_names == _first_column(body[1:]):
        _, heading = body.pop(0)  # a heading of the ranks' numbers, as pandas writes it
    row_names = _first_column(body)
    has_a_spare_column = all(len(row) == len(body) + 1 for _, row in body)
    has_index = has_a_spare_column and _numbers_the_ranks(row_names, heading)
    if not has_index and any(map(_is_number, row_names)):
        return body
    column_names = heading[-len(body) :]
    if column_names != row_names and sorted(column_names) == sorted(row_names):
        raise UsageError(f"{path} names its rows and its columns in different orders")
    return [(line, row[1:]) for line, row in body]


def _holds_values(row: list[str], has_labels: bool) -> bool:
    """Return whether a row is meant as traffic, even if none of its cells can be read."""
    if any(map(_is_number, row)):
        return True
    values = row[1:] if has_labels else row
    return len(row) > 1 and all(map(_FAILED_NUMBER.fullmatch, values))


def _numbers_the_ranks(column: list[str], heading: list[str]) -> bool:
    """Return whether a first column of numbers is an index. Otherwise it may be traffic.

    An index stands under an empty corner, counts from 0 or 1, or has the numbers in the heading.
    """
    if not heading:
        return False
    counting = [[str(first + at) for at in range(len(column))] for first in (0, 1)]
    in_the_heading = [re.sub(r"\D", "", name) for name in heading[-len(column) :]]
    return not heading[0] or column in (*counting, in_the_heading)


def _first_column(rows: list[Record]) -> list[str]:
    return [row[0] for _, row in rows]


def _holds_a_delimiter(cell: str) -> bool:
    """Return whether a cell such as `512 200` or `4.096,` comes from a mix of delimiters.

    In a table those would be numbers. In a matrix, a space or a comma may separate cells.
    """
    return " " in cell or cell.strip(",") != cell


@lru_cache(maxsize=4096)
def _is_number(cell: str) -> bool:
    return not _holds_a_delimiter(cell) and cells.is_number(cell)


def _numbers(path: Path, rows: list[Record]) -> list[list[float]]:
    """Return each cell's value, or NaN for a cell that is no number. Refuse an ambiguous cell."""
    texts = [cell for _, row in rows for cell in row]
    # Among whole numbers, 4.096 may be how a spreadsheet writes 4096. Where every cell has a
    # point, the file was written with fixed decimals.
    has_fixed_decimals = all(cell.count(".") == 1 for cell in texts)
    mark = cells.decimal_mark(texts, default="." if has_fixed_decimals else None)
    read_cell = cells.reader(float, mark)

    def number(line: int, cell: str) -> float:
        try:
            value: float | None = None if _holds_a_delimiter(cell) else read_cell(cell)
        except cells.AmbiguousNumber:
            raise UsageError(
                f"{path}, line {line}: '{cell}' may have a thousands separator or a decimal point. "
                "Write whole numbers"
            ) from None
        except ValueError:
            return math.nan
        return math.nan if value is None else value

    return [[number(line, cell) for cell in row] for line, row in rows]


def _refuse_named_totals(path: Path, rows: list[Record]) -> None:
    """A spreadsheet's totals in both directions would otherwise pass for one more rank."""
    for line, row in rows:
        if len(row) < 2:
            continue
        if _TOTAL.fullmatch(row[0]) and _is_number(row[-1]):
            raise UsageError(f"{path}, line {line}: '{row[0]}' is a row of totals. {_NO_TOTALS}")
        if _TOTAL.fullmatch(row[-1]):
            raise UsageError(
                f"{path}, line {line}: '{row[-1]}' is a column of totals. {_NO_TOTALS}"
            )


def _refuse_unnamed_totals(path: Path, rows: list[Record], by_row: list[list[float]]) -> None:
    """In a square matrix, a last row of sums counts as totals only beside a column of sums."""
    if len({len(row) for _, row in rows}) != 1:
        return
    by_column = list(zip(*by_row, strict=True))
    if not by_column:
        return
    has_total_row = _each_ends_in_its_sum(by_column)
    has_total_column = _each_ends_in_its_sum(by_row)
    if has_total_row and (has_total_column or len(by_row) > len(by_column)):
        raise UsageError(
            f"{path}, line {rows[-1][0]}: this row holds the totals of those above. {_NO_TOTALS}"
        )
    if has_total_column and len(by_column) > len(by_row):
        raise UsageError(f"{path}: the last column holds the totals of the others. {_NO_TOTALS}")


def _each_ends_in_its_sum(series: Sequence[Sequence[float]]) -> bool:
    if len(series[0]) < 3 or not any(numbers[-1] for numbers in series):
        return False
    return all(math.isclose(sum(numbers[:-1]), numbers[-1]) for numbers in series)


def _require_square(path: Path, rows: list[Record]) -> None:
    for line, row in rows:
        if len(row) != len(rows):
            raise UsageError(
                f"{path}, line {line}: {counted(len(row), 'cell')} in a matrix of "
                f"{counted(len(rows), 'row')}. It needs a row and a column for each rank, and "
                "numbers without thousands separators"
            )


def _require_byte_counts(path: Path, rows: list[Record], counts: list[list[float]]) -> None:
    for (line, row), values in zip(rows, counts, strict=True):
        for cell, value in zip(row, values, strict=True):
            if not 0 <= value <= limits.SIZE_BYTES:
                raise UsageError(
                    f"{path}, line {line}: '{brief(cell)}' is not a number of bytes from 0 to "
                    "16 TiB, written as 1048576 or 1.5e6"
                )
