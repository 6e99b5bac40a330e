"""Open one or many result folders as one set of results."""

import json
import os
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
import yaml

from runner.model import axes, secrets
from runner.model.columns import COLUMNS, PREDICTED, SAMPLE_COLUMNS, Row
from runner.model.errors import InputWarning, UsageError, brief
from runner.model.text import decoded, open_text
from runner.results.folder import BASIS, CONFIG, ENVIRONMENT, RESULTS, SAMPLES
from runner.results.reading import (
    DTYPES,
    RECORDED,
    completed,
    read_results,
    read_samples,
    with_requested_bytes,
)

_DEPTH = 3


@dataclass
class Saved:
    table: pd.DataFrame
    files: dict[str, Path]  # each results file by its label, which `run` has if there are several
    parts: Sequence[tuple[int, Collection[str]]] = ()  # each file's row count and its columns
    whole_files: bool = False  # false for a table that a user may have cut

    def lacks(self, column: str) -> npt.NDArray[np.bool_]:
        """For each row, whether it was saved without that column."""
        parts = self.parts or [(len(self.table), self.table.columns)]
        return np.repeat([column not in names for _, names in parts], [rows for rows, _ in parts])

    def without_predictions(self, command: str) -> "Saved":
        """For commands that judge measurements."""
        if (predicted := self.table["source"] == PREDICTED).any():
            where = brief(self.origins()[predicted].iloc[0]) or "the table"
            raise UsageError(f"{where} holds predictions, and {command} takes only measured rows")
        return self

    @cached_property
    def basis(self) -> pd.DataFrame:
        """The measured rows that predictions rest on, each with the `run` of those."""
        frames = [self.table[:0]]
        for label, file in self.files.items():
            if file.with_name(BASIS).is_file():
                rows = read_results(file.with_name(BASIS))
                rows.attrs, prefix = {}, f"{label}/" * (len(self.files) > 1)
                frames.append(rows.assign(run=prefix + rows["run"]))
        return pd.concat(frames)

    @cached_property
    def environments(self) -> dict[str, dict[str, Any]]:
        """Folders of earlier releases may hold secrets, which must not reach a page."""
        return {
            label: secrets.masked_json(companion(file.with_name(ENVIRONMENT)))
            for label, file in self.files.items()
        }

    def rank_names(self) -> dict[str, dict[str, str]]:
        """By `run` and rank, for imported runs whose ranks are GPUs of several hosts."""
        found = {}
        for label, facts in self.environments.items():
            with suppress(TypeError, AttributeError):  # the file may have been edited
                for log in facts.get("logs", ()):
                    for run, names in log.get("rank_names", {}).items():
                        own = {str(rank): brief(name) for rank, name in enumerate(names)}
                        found[run] = found[f"{label}/{run}"] = own
        return found

    def unfinished(self) -> list[str]:
        """A sentence on each run that stopped before its planned end. Format 1 does not tell."""
        sentences = []
        for number, (label, facts) in enumerate(self.environments.items()):
            if self.files[label].name != RESULTS:
                continue
            planned = facts.get("planned_points") if self.whole_files else None
            if isinstance(planned, int) and (rows := self.parts[number][0]) < planned:
                sentences.append(f"{brief(label)} holds {rows:,} of its {planned:,} planned points")
            elif facts.get("finished") is False:
                sentences.append(f"{brief(label)} did not reach its end")
        return sentences

    @cached_property
    def configs(self) -> dict[str, dict[str, Any]]:
        return {label: companion(file.with_name(CONFIG)) for label, file in self.files.items()}

    def asks(self, key: str) -> bool:
        """Whether any run's config sets `key`."""
        return any(job.get(key) for job in self.jobs)

    @cached_property
    def jobs(self) -> list[dict[str, Any]]:
        """The config of every run's every job."""
        found = []
        for config in self.configs.values():
            with suppress(TypeError):  # the file may have been edited
                found += [config | job for job in config.get("jobs") or [{}]]
        return found

    def origins(self) -> "pd.Series[str]":
        """Each row's label in `files`, or an empty text."""
        runs = self.table["run"].fillna("")
        if len(self.files) < 2:
            return pd.Series(next(iter(self.files), ""), runs.index, "str")

        def label(run: str) -> str:
            ends = [len(run), *(at for at, letter in enumerate(run) if letter == "/")]
            return next((run[:end] for end in ends if run[:end] in self.files), "")

        return runs.map({run: label(run) for run in runs.unique()}).astype("str")

    @cached_property
    def figures(self) -> list[Any]:
        """The figures that the runs declared."""
        declared = [config.get("figures") for config in self.configs.values()]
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
    labelled = _labelled(paths)
    tables = []
    for label, file in labelled.items():
        table = read_results(file)
        if len(labelled) > 1:
            table["run"] = (label + "/" + table["run"]).fillna(label)
        tables.append(table)
    # pandas copies `attrs` deeply in every operation, so the list of columns does not stay there.
    parts = [(len(table), table.attrs.pop(RECORDED)) for table in tables]
    return Saved(numbered(pd.concat(tables, ignore_index=True)), labelled, parts, whole_files=True)


def numbered(table: pd.DataFrame, more: Sequence[str] = ()) -> pd.DataFrame:
    """Rows that agree in every axis get different `repeat`s, so nothing takes them for one."""
    table = table.assign(repeat=table["repeat"].fillna(0))
    keys = [*axes.of(table.columns), *axes.SIZE_AXES, *more]
    again = table.groupby(keys, dropna=False, sort=False).cumcount()
    if again.any():
        table["repeat"] += again * (table["repeat"].max() + 1)
    return table


def of_table(table: pd.DataFrame, more_axes: Sequence[str] = ()) -> Saved:
    """A user's DataFrame, which may have been cut, joined or added to."""
    if missing := {"operation", "status", "time_s"} - set(table.columns):
        raise UsageError(f"the table has no column {min(missing)}")
    saved_with = table.attrs.get(RECORDED, table.columns)
    recorded = [name for name in table.columns if name in saved_with or table[name].notna().any()]
    whole = with_requested_bytes(completed(table).reset_index(drop=True))
    whole.attrs = {}
    folders = [Path(name) for name in table.attrs.get("folders", ()) if os.path.exists(name)]
    return Saved(numbered(whole, more_axes), _labelled(folders), [(len(table), recorded)])


def from_rows(rows: Sequence[Row]) -> pd.DataFrame:
    kinds = COLUMNS | dict.fromkeys(axes.tags(name for row in rows for name in row), str)
    return pd.DataFrame(
        {
            name: pd.array([row.get(name) for row in rows], DTYPES[kind])
            for name, kind in kinds.items()
        }
    )


def to_rows(table: pd.DataFrame) -> list[Row]:
    plain = table.astype(object).where(table.notna(), None)
    return [dict(zip(plain.columns, row, strict=True)) for row in plain.to_numpy().tolist()]


def _labelled(paths: Sequence[Path]) -> dict[str, Path]:
    files = list({file.resolve(): file for path in paths for file in _find(path)}.values())
    return dict(zip(_labels(files), files, strict=True))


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
    return [decoded("/".join(each[-length:])) for each in parts]


def companion(path: Path) -> dict[str, Any]:
    """A JSON or YAML file beside the table. The table is still of use without it."""
    if not path.is_file():
        return {}
    try:
        with open_text(path, path.stat().st_size + 1) as text:
            loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            content = json.load(text) if path.suffix == ".json" else yaml.load(text, loader)
    except (ValueError, yaml.YAMLError, RecursionError, UsageError) as error:
        warnings.warn(f"{path} is left out: {brief(error)}", InputWarning, stacklevel=1)
        return {}
    return content if isinstance(content, dict) else {}
