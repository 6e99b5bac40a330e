"""Read results.csv, also after a crash cut it short or a spreadsheet saved it again."""

import csv
import io
import warnings
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from runner.model import cells, limits
from runner.model.axes import TAG
from runner.model.columns import COLUMNS, RATES, SAMPLE_COLUMNS, SCHEMA_VERSION, STATUSES
from runner.model.errors import InputWarning, UsageError, brief
from runner.model.text import open_text
from runner.results import upgrade
from runner.results.upgrade import DTYPES

RECORDED = "recorded"  # in `attrs`: the columns that the file had, as against those left empty
_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 50
_CHUNK = 10_000
_PADDING = " \t\x1a\u00a0"


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


class _BadCell(Exception):
    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


def read_results(path: Path) -> pd.DataFrame:
    """Every column of the format, typed, then tags and any that the user added."""
    table = _read(path, COLUMNS, ("schema_version", "operation", "time_s", "status"))
    recorded, table = list(table.columns), upgrade.with_every_column(table)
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
    table.loc[~ok, list(RATES)] = float("nan")
    table = upgrade.with_derived_cells(table).reset_index(drop=True)
    table.attrs[RECORDED] = recorded
    return table


def read_samples(path: Path) -> pd.DataFrame:
    try:  # there can be millions, and they are rarely edited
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


def _read(path: Path, columns: Mapping[str, type], required: Sequence[str]) -> pd.DataFrame:
    """The table, indexed by line number. pandas splits the cells, and `cells` reads each."""
    content = _as_utf8(path)
    header = _header(
        path, [line.decode() for line in islice(content, _LINES_BEFORE_HEADER + 1)], required
    )
    width, delimiter = len(header.names), header.delimiter.encode()
    widest, count, last = width, 0, b""
    content.seek(0)
    for last in content:
        widest, count = max(widest, last.count(delimiter) + 1), count + 1
    if not last.endswith(b"\n") and len(_split(last.decode(), header.delimiter)) < width:
        _warn(path, count, "was cut short")
        content.truncate(content.tell() - len(last))
    _seek_line(content, header.line)
    frames: list[pd.DataFrame] = []
    mark = None
    try:
        with pd.read_csv(
            content,
            sep=header.delimiter,
            names=range(min(widest, 4 * width)),  # rows may end in more empty cells than the header
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=_CHUNK,
        ) as chunks:
            for chunk in chunks:
                texts = _data_rows(path, chunk.set_axis(chunk.index + header.line), header)
                if not frames:
                    fractions = texts[[name for name in texts if columns.get(str(name)) is float]]
                    mark = cells.decimal_mark(fractions.to_numpy().ravel(), header.delimiter)
                frames.append(_typed(path, texts, columns, mark))
    except pd.errors.ParserError as error:
        raise UsageError(f"{path}, after line {header.line}: {brief(error, 200)}") from None
    except _BadCell as bad:
        _seek_line(content, bad.line)
        count = len(_split(content.readline().decode(), header.delimiter))
        problem = f": {bad.problem}"
        if count > width:
            problem = (
                f" has {count} cells under {width} headings. If it has decimal commas, "
                "save it with semicolons between cells"
            )
        raise UsageError(f"{path}, line {bad.line}{problem}") from None
    content.close()
    return pd.concat(frames)


def _as_utf8(path: Path) -> io.BytesIO:
    content = io.BytesIO()
    with open_text(path, path.stat().st_size + 1) as file:
        lines = iter(lambda: file.readline(limits.LINE_LENGTH), "")
        for number, line in enumerate(lines, 1):
            if len(line) >= limits.LINE_LENGTH:
                raise UsageError(
                    f"{path}, line {number} is longer than {limits.LINE_LENGTH} characters"
                )
            content.write(line.replace("\0", "").encode())
    content.seek(0)
    return content


def _seek_line(content: io.BytesIO, number: int) -> None:
    content.seek(0)
    for _ in range(number - 1):
        content.readline()


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:20_000]], delimiter=delimiter, skipinitialspace=True), [])


def _name(text: str) -> str:
    if TAG.fullmatch(text.strip()):
        return text.strip()
    return "_".join(text.lower().replace("-", " ").split()).strip("\ufeff")


def _header(path: Path, lines: list[str], required: Sequence[str]) -> _Header:
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADER], 1):
        for delimiter in _DELIMITERS:
            names = [_name(text) for text in _split(line, delimiter)]
            if required[0] not in names:
                continue
            if twice := [name for name in names if name and names.count(name) > 1]:
                raise UsageError(f"{path}, line {number}: two columns are named {brief(twice[0])}")
            if missing := [name for name in required if name not in names]:
                _refuse_newer(path, _split("".join(lines[number : number + 1]), delimiter)[:1])
                raise UsageError(f"{path}, line {number}: the column {missing[0]} is missing")
            return _Header(number, delimiter, names)
    raise UsageError(
        f"{path} is not a busbench table: no header names {', '.join(required)}. "
        "Logs of nccl-tests and other tools go through `import` first"
    )


def _data_rows(path: Path, chunk: pd.DataFrame, header: _Header) -> pd.DataFrame:
    """Without empty rows, remarks, and the header, which repeats where files were joined."""
    width, filled = len(header.names), chunk.to_numpy() != ""
    counts = filled.sum(axis=1)
    named = {number: name for number, name in enumerate(header.names) if name}
    first, heading = next(iter(named.items()))
    is_header = chunk[first].isin(
        [text for text in chunk[first].unique() if _name(text) == heading]
    )
    for line, *texts in chunk[(counts == 1) & ~is_header].itertuples():
        if "".join(texts).strip(_PADDING):
            _warn(path, line, "is not a row")
    if len(overlong := chunk.index[filled[:, width:].any(axis=1)]):
        raise _BadCell(overlong[0], "it has more cells than the header")
    rows: pd.DataFrame = chunk.loc[~is_header & (counts > 1), list(named)]
    return rows.rename(columns=named)


def _warn(path: Path, line: int, what: str) -> None:
    warnings.warn(f"{path}, line {line} {what}, and is left out", InputWarning, stacklevel=1)


def _refuse_newer(path: Path, versions: Sequence[str]) -> None:
    for version in set(versions):
        if version.strip().isdecimal() and float(version) > SCHEMA_VERSION:
            raise UsageError(
                f"{path} has schema_version {brief(version)}, and this busbench reads up to "
                f"{SCHEMA_VERSION}. Upgrade busbench"
            )


def _typed(
    path: Path, texts: pd.DataFrame, columns: Mapping[str, type], mark: str | None
) -> pd.DataFrame:
    _refuse_newer(path, list(texts["schema_version"].unique()) if "schema_version" in texts else [])
    typed = {}
    for name, column in texts.items():
        kind = columns.get(str(name), str)
        read, values = cells.reader(kind, mark), []
        numbers, distinct = pd.factorize(column)
        for text in distinct:
            try:
                values.append(read(text))
            except ValueError as error:
                line = column.index[column == text][0]
                raise _BadCell(line, f"{name} '{brief(text)}' {error}") from None
        typed[name] = pd.array(values, dtype=DTYPES[kind]).take(numbers)
    return pd.DataFrame(typed, index=texts.index)
