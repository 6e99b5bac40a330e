"""Read results.csv, also after a crash cut it short or a spreadsheet saved it again."""

import csv
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from runner import limits
from runner.errors import InputWarning, UsageError, brief
from runner.results import cells
from runner.results.columns import COLUMNS, RATES, SAMPLE_COLUMNS, SCHEMA_VERSION, STATUSES
from runner.text import bounded_lines, open_text

DTYPES: dict[type, Any] = {str: "str", int: "Int64", float: "float64", bool: "boolean"}
_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 50
_CHUNK = 10_000

Record = tuple[int, list[str]]  # a line number and its cells


def read_results(path: Path) -> pd.DataFrame:
    """Every column of the format, typed, then any that the user added."""
    table = _read(path, COLUMNS, ("schema_version", "operation", "time_s", "status"))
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
    table.loc[~ok, list(RATES)] = float("nan")
    return with_requested_bytes(table).reset_index(drop=True)


def with_requested_bytes(table: pd.DataFrame) -> pd.DataFrame:
    """Points are told apart by the size asked for. Without that column, it is the size that ran."""
    sized = table["n"].isna() & (table["size_bytes"].fillna(0) > 0)
    return table.assign(
        requested_bytes=table["requested_bytes"].fillna(table["size_bytes"].where(sized))
    )


def read_samples(path: Path) -> pd.DataFrame:
    try:  # there can be millions, and they are rarely edited
        kinds = {
            name: DTYPES[kind] if kind is str else "float64"
            for name, kind in SAMPLE_COLUMNS.items()
        }
        samples = pd.read_csv(path, usecols=list(SAMPLE_COLUMNS), dtype=kinds)
    except (ValueError, OSError):
        samples = _read(path, SAMPLE_COLUMNS, tuple(SAMPLE_COLUMNS))
    return samples.dropna(subset=["point", "sample", "time_s", "in_call_s"])


def _read(path: Path, columns: Mapping[str, type], required: Sequence[str]) -> pd.DataFrame:
    with open_text(path) as file:
        start, delimiter, names = _header(path, file, required)
        records = _records(path, file, start, delimiter, names)
        frames: list[pd.DataFrame] = []
        mark = None
        while (chunk := list(islice(records, _CHUNK))) or not frames:
            transposed = list(zip(*(row for _, row in chunk), strict=False)) or [()] * len(names)
            texts = {name: column for name, column in zip(names, transposed, strict=False) if name}
            if not frames:
                fractions = (
                    text for name in texts if columns.get(name) is float for text in texts[name]
                )
                mark = cells.decimal_mark(fractions, delimiter)
            frames.append(_typed(path, texts, [line for line, _ in chunk], columns, mark))
    return pd.concat(frames)


def _name(text: str) -> str:
    return "_".join(text.lower().replace("-", " ").split()).strip("\ufeff")


def _header(path: Path, file: TextIO, required: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in islice(bounded_lines(file), _LINES_BEFORE_HEADER):
        for delimiter in _DELIMITERS:
            row = next(csv.reader([line[:20_000]], delimiter=delimiter, skipinitialspace=True), [])
            names = [_name(text) for text in row]
            if required[0] not in names:
                continue
            if twice := [name for name in names if name and names.count(name) > 1]:
                raise UsageError(f"{path}, line {number}: two columns are named {brief(twice[0])}")
            if missing := [name for name in required if name not in names]:
                _refuse_newer(
                    path, next(csv.reader([file.readline(1000)], delimiter=delimiter), [])[:1]
                )
                raise UsageError(f"{path}, line {number}: the column {missing[0]} is missing")
            return number, delimiter, names
    raise UsageError(
        f"{path} is not a busbench table: no header names {', '.join(required)}. "
        "Logs of nccl-tests and nvbandwidth go through `import` first"
    )


def _records(
    path: Path, file: TextIO, start: int, delimiter: str, names: list[str]
) -> Iterator[Record]:
    ended = True

    def lines() -> Iterator[str]:
        nonlocal ended
        for number, line in bounded_lines(file):
            if len(line) >= limits.LINE_LENGTH:
                raise UsageError(
                    f"{path}, line {start + number} is longer than {limits.LINE_LENGTH} characters"
                )
            ended = line.endswith("\n")
            yield line.replace("\0", "")

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    width = len(names)
    try:
        for row in reader:
            number, filled = start + reader.line_num, len(row) - row.count("")
            if (
                not filled
                or _name(row[0]) == names[0] != ""
                or not "".join(row).strip("\x1a \u00a0")
            ):
                continue  # an empty row, or the header again where files were joined
            if filled == 1 or (not ended and len(row) < width):
                what = "is not a row" if ended else "was cut short"
                warnings.warn(
                    f"{path}, line {number} {what}, and is left out", InputWarning, stacklevel=1
                )
            elif any(row[width:]):
                raise UsageError(
                    f"{path}, line {number} has {len(row)} cells under {width} headings. If it has "
                    "decimal commas, save it with semicolons between cells"
                )
            else:
                yield number, row + [""] * (width - len(row))
    except csv.Error as error:
        raise UsageError(f"{path}, line {start + reader.line_num}: {error}") from None


def _refuse_newer(path: Path, versions: Sequence[str]) -> None:
    for version in set(versions):
        if version.strip().isdecimal() and float(version) > SCHEMA_VERSION:
            raise UsageError(
                f"{path} has schema_version {brief(version)}, and this busbench reads up to "
                f"{SCHEMA_VERSION}. Upgrade busbench"
            )


def _typed(
    path: Path,
    texts: Mapping[str, Sequence[str]],
    lines: list[int],
    columns: Mapping[str, type],
    mark: str | None,
) -> pd.DataFrame:
    _refuse_newer(path, texts.get("schema_version", []))
    typed = {}
    for name in dict.fromkeys([*columns, *texts]):
        kind, column = columns.get(name, str), texts.get(name, [""] * len(lines))
        read, values = cells.reader(kind, mark), {}
        for text in dict.fromkeys(column):
            try:
                values[text] = read(text)
            except ValueError as error:
                line = lines[column.index(text)]
                raise UsageError(f"{path}, line {line}: {name} '{brief(text)}' {error}") from None
        typed[name] = pd.array([values[text] for text in column], dtype=DTYPES[kind])
    return pd.DataFrame(typed, index=lines)
