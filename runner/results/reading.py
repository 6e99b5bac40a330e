"""Read results.csv, also after a crash cut it short or a spreadsheet saved it again."""

import io
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.model import cells
from runner.model.axes import TAG
from runner.model.columns import COLUMNS, RATES, SAMPLE_COLUMNS, SCHEMA_VERSION, STATUSES
from runner.model.errors import InputWarning, UsageError, brief
from runner.results import delimited, upgrade
from runner.results.delimited import Record
from runner.results.upgrade import DTYPES

RECORDED = "recorded"  # the key in `attrs` that lists the columns which the file itself had
_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 50
_HEADER_LENGTH = 20_000
_ROWS_IN_A_CHUNK = 10_000
_PADDING = " \t\x1a\u00a0"


class _Header(NamedTuple):
    line: int
    delimiter: str
    width: int
    positions: dict[str, int]  # of the columns that have a name


class _Chunk(NamedTuple):
    """Some rows of the file, as text."""

    lines: list[int]  # each row's line number
    cell_counts: list[int]  # each row's cells, with the empty ones beyond the header's last
    columns: dict[str, list[str]]


def read_results(path: Path) -> pd.DataFrame:
    """Return a typed table: every column of the format, then tags and the user's columns."""
    table = _read(path, COLUMNS, ("schema_version", "operation", "time_s", "status"))
    recorded = list(table.columns)
    table = upgrade.with_every_column(table)
    table["status"] = table["status"].str.lower()
    ok = table["status"] == "ok"
    for column, bad, problem in (
        ("schema_version", table["schema_version"].fillna(0) < 1, "is not a format version"),
        ("operation", table["operation"].isna(), "is missing"),
        ("status", ~table["status"].isin(STATUSES), f"is not one of {', '.join(STATUSES)}"),
        ("time_s", ok & ~(table["time_s"] > 0), "is not a time; was the column rounded?"),
        ("size_bytes", table["size_bytes"].fillna(0) < 0, "is negative"),
    ):
        if bad.any():
            line = table.index[bad][0]
            value = "" if pd.isna(cell := table.at[line, column]) else f" '{brief(cell)}'"
            raise UsageError(f"{path}, line {line}: {column}{value} {problem}")
    table = upgrade.with_rates(table)
    if not ok.all():
        table.loc[~ok, list(RATES)] = float("nan")
    table = upgrade.with_derived_cells(table).reset_index(drop=True)
    table.attrs[RECORDED] = recorded
    return table


def read_samples(path: Path) -> pd.DataFrame:
    """Return samples.csv. It can have millions of rows and is rarely edited, so try pandas."""
    try:
        kinds = {
            name: DTYPES[kind] if kind is str else "float64"
            for name, kind in SAMPLE_COLUMNS.items()
        }
        content = io.BytesIO(_without_a_cut_sample(path.read_bytes()))
        samples = pd.read_csv(content, usecols=list(SAMPLE_COLUMNS), dtype=kinds)
    except (ValueError, OSError):
        samples = _read(path, SAMPLE_COLUMNS, tuple(SAMPLE_COLUMNS))
    return samples.dropna(subset=["point", "sample", "time_s", "in_call_s"])


def _without_a_cut_sample(content: bytes) -> bytes:
    """A last line without a newline is known to be whole only if its two times agree."""
    start = content.rfind(b"\n") + 1
    times = content[start:].split(b",")[-2:]
    return content if times[0] == times[-1] else content[:start]


@delimited.long_cells()
def _read(path: Path, columns: Mapping[str, type], required: Sequence[str]) -> pd.DataFrame:
    """Return the file's table, indexed by line number."""
    lines = delimited.read_lines(path)
    header = _find_header(path, lines, required)
    last_cells = delimited.split_line(lines[-1], header.delimiter)
    if not lines[-1].endswith("\n") and len(last_cells) < header.width:
        _warn(path, len(lines), "was cut short")
        lines.pop()
    records = delimited.records(path, lines, header.delimiter, header.line)
    rows = _data_rows(path, records, header)
    chunk = _next_chunk(rows, header)
    mark = _decimal_mark(chunk, header, columns)
    frames: list[pd.DataFrame] = []
    while chunk.lines or not frames:  # a file without rows still gives its columns
        frames.append(_typed(path, chunk, header, columns, mark))
        chunk = _next_chunk(rows, header)
    lines.clear()  # joining the frames needs the memory
    return frames[0] if len(frames) == 1 else pd.concat(frames)


@lru_cache(maxsize=1024)
def _column_name(heading: str) -> str:
    """Return `time_s` for `Time S` or `TIME-S`. A tag's name keeps its case and hyphens."""
    if TAG.fullmatch(heading.strip()):
        return heading.strip()
    return "_".join(heading.lower().replace("-", " ").split()).strip("\ufeff")


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> _Header:
    """Return the first line that names the first required column. A title may stand above it."""
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADER], 1):
        delimiter = delimited.sniff_delimiter(line, _DELIMITERS, default=",")
        headings = delimited.split_line(line[:_HEADER_LENGTH], delimiter)
        names = [_column_name(heading) for heading in headings]
        if required[0] not in names:
            continue
        renamed = upgrade.users_columns(names)
        for name, new in renamed.items():
            problem = f"{path}: your column {name} is read as {new}, since busbench now has {name}"
            warnings.warn(problem, InputWarning, stacklevel=1)
        names = [renamed.get(name, name) for name in names]
        if twice := [name for name, times in Counter(names).items() if name and times > 1]:
            raise UsageError(f"{path}, line {number}: two columns are named {brief(twice[0])}")
        if missing := [name for name in required if name not in names]:
            if number < len(lines):  # a newer format may have renamed the column
                first_row = delimited.split_line(lines[number], delimiter)
                _refuse_newer(path, first_row[:1])
            raise UsageError(f"{path}, line {number}: the column {missing[0]} is missing")
        positions = {name: position for position, name in enumerate(names) if name}
        return _Header(line=number, delimiter=delimiter, width=len(names), positions=positions)
    raise UsageError(
        f"{path} is not a busbench table: no header names {', '.join(required)}. "
        "Logs of nccl-tests and other tools go through `import` first"
    )


def _data_rows(path: Path, records: Iterable[Record], header: _Header) -> Iterator[Record]:
    """Yield the rows that hold data, each with at least one cell under every heading.

    This leaves out empty rows, remarks, and the header, which repeats where files were joined.
    """
    first_name, first_position = next(iter(header.positions.items()))
    for line, texts in records:
        if not any(texts):
            continue
        if any(texts[header.width :]):
            raise _too_many_cells(path, line, len(texts), header)
        texts += [""] * (header.width - len(texts))
        if _column_name(texts[first_position]) == first_name:
            continue
        first_two_filled = list(islice(filter(None, texts), 2))
        if len(first_two_filled) == 2:
            yield line, texts
        elif first_two_filled[0].strip(_PADDING):
            _warn(path, line, "is not a row")


def _next_chunk(rows: Iterator[Record], header: _Header) -> _Chunk:
    """Return the next rows as columns. Slicing one flat list is the fastest way to get those."""
    lines, cell_counts, flat = [], [], []
    for line, texts in islice(rows, _ROWS_IN_A_CHUNK):
        lines.append(line)
        cell_counts.append(len(texts))
        del texts[header.width :]
        flat += texts
    columns = {name: flat[at :: header.width] for name, at in header.positions.items()}
    return _Chunk(lines, cell_counts, columns)


def _decimal_mark(chunk: _Chunk, header: _Header, columns: Mapping[str, type]) -> str | None:
    fractions = set()
    for name, column in chunk.columns.items():
        if columns.get(name) is float:
            fractions.update(column)
    return cells.decimal_mark(fractions, default="." if header.delimiter == "," else None)


def _typed(
    path: Path, chunk: _Chunk, header: _Header, columns: Mapping[str, type], mark: str | None
) -> pd.DataFrame:
    """Return the chunk as typed columns. Each distinct text of a column is read only once."""
    _refuse_newer(path, chunk.columns.get("schema_version", []))
    typed = {}
    for name, column in chunk.columns.items():
        kind = columns.get(name, str)
        read = cells.reader(kind, mark)
        places, distinct = _factorized(column)
        values = []
        for text in distinct:
            try:
                values.append(read(text))
            except ValueError as error:
                row = column.index(text)
                line, cell_count = chunk.lines[row], chunk.cell_counts[row]
                if cell_count > header.width:  # the likelier cause: the row's cells have shifted
                    raise _too_many_cells(path, line, cell_count, header) from None
                raise UsageError(f"{path}, line {line}: {name} '{brief(text)}' {error}") from None
        # NumPy's array is the faster one to build, and takes None for NaN.
        array = np.array(values, float) if kind is float else pd.array(values, DTYPES[kind])
        typed[name] = array.take(places)
    return pd.DataFrame(typed, index=np.array(chunk.lines, dtype=int), copy=False)


def _factorized(column: list[str]) -> tuple[npt.NDArray[np.intp], list[str]]:
    """Return each cell's place among the column's distinct texts, and those texts."""
    if column and column.count(column[0]) == len(column):  # as in most columns, and much faster
        return np.zeros(len(column), np.intp), [column[0]]
    places, distinct = pd.factorize(np.fromiter(column, object, len(column)))
    return places, distinct.tolist()


def _too_many_cells(path: Path, line: int, cell_count: int, header: _Header) -> UsageError:
    return UsageError(
        f"{path}, line {line} has {cell_count} cells under {header.width} headings. "
        "If it has decimal commas, save it with semicolons between cells"
    )


def _warn(path: Path, line: int, what: str) -> None:
    warnings.warn(f"{path}, line {line} {what}, and is left out", InputWarning, stacklevel=1)


def _refuse_newer(path: Path, versions: Iterable[str]) -> None:
    for version in set(versions):
        if version.strip().isdecimal() and float(version) > SCHEMA_VERSION:
            raise UsageError(
                f"{path} has schema_version {brief(version)}, and this busbench reads up to "
                f"{SCHEMA_VERSION}. Upgrade busbench"
            )
