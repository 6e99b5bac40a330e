"""Open one or many result folders as one set of results."""

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from runner.errors import InputWarning, UsageError, brief
from runner.results.columns import AXES, COLUMNS, SAMPLE_COLUMNS, SIZE_AXES, Row
from runner.results.folder import CONFIG, ENVIRONMENT, RESULTS, SAMPLES
from runner.results.reading import DTYPES, read_results, read_samples, with_requested_bytes
from runner.text import open_text

_DEPTH = 3


@dataclass
class Saved:
    table: pd.DataFrame
    files: dict[str, Path]  # each results file by its label, which `run` has if there are several

    @cached_property
    def environments(self) -> dict[str, dict[str, Any]]:
        return {label: _beside(file, ENVIRONMENT) for label, file in self.files.items()}

    @cached_property
    def figures(self) -> list[Any]:
        """The figures that the runs declared."""
        declared = [_beside(file, CONFIG).get("figures") for file in self.files.values()]
        every = [figure for figures in declared if isinstance(figures, list) for figure in figures]
        return [figure for index, figure in enumerate(every) if figure not in every[:index]]

    @cached_property
    def samples(self) -> pd.DataFrame:
        """With a `run` column like the table's: a point's name is the same in every run."""
        frames = [
            read_samples(file.with_name(SAMPLES)).assign(run=label if len(self.files) > 1 else "")
            for label, file in self.files.items()
            if file.with_name(SAMPLES).is_file()
        ]
        return pd.concat(frames) if frames else pd.DataFrame(columns=[*SAMPLE_COLUMNS, "run"])


def load(paths: Sequence[Path]) -> Saved:
    """Each path is a result folder, a folder of them, or a CSV file."""
    files = list({file.resolve(): file for path in paths for file in _find(path)}.values())
    labelled = dict(zip(_labels(files), files, strict=True))
    tables = []
    for label, file in labelled.items():
        table = read_results(file)
        if len(files) > 1:
            table["run"] = (label + "/" + table["run"]).fillna(label)
        tables.append(table)
    return Saved(numbered(pd.concat(tables, ignore_index=True)), labelled)


def numbered(table: pd.DataFrame) -> pd.DataFrame:
    """Rows that agree in every axis get different `repeat`s, so nothing takes them for one."""
    table = table.assign(repeat=table["repeat"].fillna(0))
    again = table.groupby([*AXES, *SIZE_AXES], dropna=False, sort=False).cumcount()
    if again.any():
        table["repeat"] += again * (table["repeat"].max() + 1)
    return table


def conformed(table: pd.DataFrame) -> pd.DataFrame:
    """A user's DataFrame, which may have been cut or joined, with every column and type."""
    if missing := {"operation", "status", "time_s"} - set(table.columns):
        raise UsageError(f"the table has no column {min(missing)}")
    kinds = {name: DTYPES[kind] for name, kind in COLUMNS.items()}
    table = table.reindex(columns=list(COLUMNS)).astype(kinds).reset_index(drop=True)
    return numbered(with_requested_bytes(table))


def from_rows(rows: Sequence[Row]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.array([row.get(name) for row in rows], DTYPES[kind])
            for name, kind in COLUMNS.items()
        }
    )


def to_rows(table: pd.DataFrame) -> list[Row]:
    plain = table.astype(object).where(table.notna(), None)
    return [dict(zip(plain.columns, row, strict=True)) for row in plain.to_numpy().tolist()]


def _find(path: Path) -> list[Path]:
    if os.path.isfile(path):
        return [path]
    if not os.path.isdir(path):
        raise UsageError(f"there is no folder {brief(path, 200)}")
    for depth in range(_DEPTH):
        if found := sorted(path.glob("*/" * depth + RESULTS)):
            return found
    raise UsageError(f"{path} holds no {RESULTS}. Logs go through `import` first")


def _labels(files: list[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    parts = [(file.parent if file.name == RESULTS else file).resolve().parts for file in files]
    length = 1
    while len({each[-length:] for each in parts}) < len(set(parts)):
        length += 1
    return ["/".join(each[-length:]) for each in parts]


def _beside(file: Path, name: str) -> dict[str, Any]:
    """A companion of the table. The table is still of use without it."""
    path = file.with_name(name)
    if not path.is_file():
        return {}
    try:
        with open_text(path) as text:
            loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            content = json.load(text) if name == ENVIRONMENT else yaml.load(text, loader)
    except (ValueError, yaml.YAMLError, RecursionError, UsageError) as error:
        warnings.warn(f"{path} is left out: {brief(error)}", InputWarning, stacklevel=1)
        return {}
    return content if isinstance(content, dict) else {}
