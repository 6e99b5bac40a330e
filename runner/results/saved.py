"""Open one or many result folders as one set of results."""

import json
import os
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt
import pandas as pd
import yaml

from runner.model import axes
from runner.model.columns import COLUMNS, PREDICTED, SAMPLE_COLUMNS, Row
from runner.model.errors import InputWarning, UsageError, brief
from runner.model.figure.names import Names
from runner.model.hang import JobState
from runner.model.nccl_setup import NcclSetup
from runner.model.text import decoded, open_text
from runner.results import nccl_setups, upgrade
from runner.results.digest import Digest
from runner.results.folder import (
    BASIS,
    CONFIG,
    DUMPED_JOBS,
    ENVIRONMENT,
    LACKING,
    PREDICTIONS,
    RESULTS,
    SAMPLES,
)
from runner.results.reading import RECORDED, read_results, read_samples

# The columns that `Saved.located` adds. The colon keeps them apart from a user's own columns.
FOLDER = "saved:folder"  # the label of the row's result folder, or an empty text
NODES = "saved:nodes"  # `host_names`, or else the node that the row was measured on

_DEPTH = 3  # of the folders below a path in which results are looked for


class Unfinished(NamedTuple):
    """A run that stopped before its planned end."""

    folder: str
    rows: int | None = None  # with `planned`, where the folder tells both
    planned: int | None = None


@dataclass(frozen=True)
class LackingRun:
    """A run that a prediction lacks."""

    needs: list[str]  # a sentence for each thing that it would supply
    command: str


@dataclass
class Saved:
    table: pd.DataFrame
    files: dict[str, Path]  # each results file by its label, which `run` has if there are several
    parts: Sequence[tuple[int, Collection[str]]] = ()  # each file's row count and its columns
    whole_files: bool = False  # false for a table that a user may have cut
    earlier: Sequence[Digest] = ()  # runs that later ones have replaced, whose rows were not read
    remnants: Collection[str] = ()  # the folders of which later runs have replaced some rows
    is_labelled: bool = False  # `run` starts with a label, even if only one file is left
    typed_names: Names = field(default_factory=Names)  # a command's own labels and order

    def without(self, rows: "pd.Series[bool]", replaced: Collection[str] = ()) -> "Saved":
        """Return the results without these rows. `replaced` are folders that lose some or all."""
        kept = set(self.located[FOLDER][~rows])
        labels = [label for label in self.files if label in kept or label not in replaced]
        parts = dict(zip(self.files, self.parts, strict=False))
        rest = Saved(
            table=self.table[~rows],
            files={label: self.files[label] for label in labels},
            parts=[parts[label] for label in labels] if self.whole_files else (),
            whole_files=self.whole_files,
            # A table by itself may hold many runs, and then its last run is whole.
            remnants={label for label in kept & {*replaced} if self._is_one_run(label)},
            is_labelled=self._has_labels,
            typed_names=self.typed_names,
        )
        rest.environments = {label: self.environments[label] for label in labels}
        return rest

    def _is_one_run(self, label: str) -> bool:
        return "started" in self.environments.get(label, {})

    @property
    def _has_labels(self) -> bool:
        return self.is_labelled or len(self.files) > 1

    @cached_property
    def located(self) -> pd.DataFrame:
        """The table with the columns `FOLDER` and `NODES`, which say where each row is from."""
        folders = self._folders()
        hosts = {
            label: brief(facts["host"], 255).replace(" ", "_")  # a space would part two names
            for label, facts in self.environments.items()
            if "host" in facts and not _has_other_hosts(facts)
        }
        named, of_the_folder = self.table["host_names"], folders.map(hosts).astype("str")
        own_node = self.table["measured_on"].str.replace(" ", "_")
        # A joined table may begin with rows from before `measured_on`. All its rows then go without
        # that column, or else the later ones would seem to be of another machine.
        is_measured = (self.table["source"] == "busbench") & (self.table["status"] == "ok")
        has_no_node = is_measured & named.isna() & own_node.isna() & of_the_folder.isna()
        own_node = own_node.mask(folders.isin(folders[has_no_node]))
        nodes = named.fillna(own_node).fillna(of_the_folder)
        return self.table.assign(**{FOLDER: folders, NODES: nodes})

    def _folders(self) -> "pd.Series[str]":
        """Find each row's folder from its `run`, which for an import goes on with a log's name."""
        runs = self.table["run"].fillna("")
        if len(self.files) < 2:
            return pd.Series(next(iter(self.files), ""), runs.index, "str")

        def folder_of(run: str) -> str:
            while run and run not in self.files:
                run = run.rpartition("/")[0]
            return run

        return runs.map({run: folder_of(run) for run in runs.unique()}).astype("str")

    def lacks(self, column: str) -> npt.NDArray[np.bool_]:
        """Return for each row whether it was saved without that column."""
        parts = self.parts or [(len(self.table), self.table.columns)]
        return np.repeat([column not in names for _, names in parts], [rows for rows, _ in parts])

    def only_measured(self, command: str) -> "Saved":
        """Return these results for a command that judges them, or refuse what it cannot judge."""
        predicted = self.table["source"] == PREDICTED
        if predicted.any():
            where = brief(self.located[FOLDER][predicted].iloc[0]) or "the table"
            raise UsageError(
                f"{where} holds predictions, and {command} takes only measured rows. "
                "`report MEASURED PREDICTED` shows the two side by side"
            )
        times = self.table["time_s"][self.table["status"] == "ok"]
        bad = times[~times.between(0, float("inf"), "neither")]
        if len(bad):
            raise UsageError(
                f"row {bad.index[0]} is ok, but its time_s, {bad.iloc[0]}, is not a time"
            )
        return self

    @cached_property
    def basis(self) -> pd.DataFrame:
        """The measured rows that predictions rest on. Each has the `run` of its predictions."""
        frames = [self.table[:0]]
        for label, file in self.files.items():
            if file.with_name(BASIS).is_file():
                rows = read_results(file.with_name(BASIS))
                rows.attrs = {}
                if self._has_labels:
                    rows["run"] = f"{label}/" + rows["run"]
                frames.append(rows)
        return pd.concat(frames)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The predicted rows of `located`, and those that the runs made with `predict.nodes`.

        A run's own predictions are never in `table`, and so nothing can judge them.
        """
        rows = self.located[self.located["source"] == PREDICTED]
        opened = {file.resolve() for file in self.files.values()}
        own = {
            f"{label}/{PREDICTIONS}": file
            for label, folder in self._folders_of_predictions.items()
            if (file := folder / RESULTS).is_file() and file.resolve() not in opened
        }
        if not own:
            return rows
        more = read(own).located
        return pd.concat([rows, more[more["source"] == PREDICTED]], ignore_index=True)

    @property
    def _folders_of_predictions(self) -> dict[str, Path]:
        runs = {label: file for label, file in self.files.items() if file.name == RESULTS}
        return {label: file.with_name(PREDICTIONS) for label, file in runs.items()}

    @cached_property
    def lacking_runs(self) -> list[LackingRun]:
        folders = [file.parent for file in self.files.values()]
        found = []
        for folder in (*folders, *self._folders_of_predictions.values()):
            if (path := folder / LACKING).is_file():
                try:
                    found += msgspec.json.decode(path.read_bytes(), type=list[LackingRun])
                except msgspec.DecodeError as error:  # the file may have been edited
                    warnings.warn(f"{path} is left out: {brief(error)}", InputWarning, stacklevel=1)
        return list({run.command: run for run in found}.values())

    @cached_property
    def environments(self) -> dict[str, dict[str, Any]]:
        """What each folder's environment.json holds, by the folder's label."""
        return {
            label: upgrade.upgraded_environment(companion(file.with_name(ENVIRONMENT)))
            for label, file in self.files.items()
        }

    def rank_names(self) -> dict[str, dict[str, str]]:
        """Return the ranks' names by `run`, for imported runs over the GPUs of several hosts."""
        found = {}
        for label, facts in self.environments.items():
            with suppress(TypeError, AttributeError):  # the file may have been edited
                for log in facts.get("logs", ()):
                    for run, names in log.get("rank_names", {}).items():
                        by_rank = {str(rank): brief(name) for rank, name in enumerate(names)}
                        found[run] = found[f"{label}/{run}"] = by_rank
        return found

    @cached_property
    def dumped_jobs(self) -> list[JobState]:
        """What the Flight Recorder dumps showed, of each training job that has rows here."""
        found = []
        for label, facts in self.environments.items():
            try:
                found += msgspec.convert(facts.get(DUMPED_JOBS, []), list[JobState])
            except msgspec.ValidationError as error:  # the file may have been edited
                where = self.files[label].with_name(ENVIRONMENT)
                message = f"{where}: {DUMPED_JOBS} is left out: {brief(error)}"
                warnings.warn(message, InputWarning, stacklevel=1)
        traces = set(self.table["trace"].dropna()) if found else set()
        return [job for job in dict.fromkeys(found) if job.trace in traces]

    @cached_property
    def nccl_setups(self) -> dict[str, NcclSetup]:
        """What NCCL said of itself, by the ids in the column `nccl_setup`."""
        every = (nccl_setups.read(file.parent) for file in self.files.values())
        return {name: setup for setups in every for name, setup in setups.items()}

    def unfinished(self) -> list[Unfinished]:
        """Return the runs that stopped early. A folder without `finished` does not tell."""
        found = []
        for number, (label, facts) in enumerate(self.environments.items()):
            if self.files[label].name != RESULTS:
                continue
            planned = facts.get("planned_points") if self.whole_files else None
            if isinstance(planned, int) and self.parts[number][0] < planned:
                found.append(Unfinished(label, rows=self.parts[number][0], planned=planned))
            elif facts.get("finished") is False:
                found.append(Unfinished(label))
        return found

    @cached_property
    def configs(self) -> dict[str, dict[str, Any]]:
        return {label: companion(file.with_name(CONFIG)) for label, file in self.files.items()}

    @cached_property
    def jobs(self) -> list[dict[str, Any]]:
        """The config of every job of every folder."""
        return [job for config in self.configs.values() for job in jobs_in(config)]

    def any_job_sets(self, key: str) -> bool:
        return any(job.get(key) for job in self.jobs)

    @cached_property
    def figures(self) -> list[Any]:
        """The figures that the runs declared."""
        declared = [config.get("figures") for config in self.configs.values()]
        every = [figure for figures in declared if isinstance(figures, list) for figure in figures]
        return [figure for index, figure in enumerate(every) if figure not in every[:index]]

    @cached_property
    def names(self) -> Names:
        """The labels and the order that the runs declared, under those of the command."""
        found = Names()
        for job in self.jobs:
            try:
                found = found.under(Names.parse(job.get("labels"), job.get("order")))
            except UsageError as error:  # the file may have been edited
                message = f"the labels and order of {CONFIG} are left out: {error}"
                warnings.warn(message, InputWarning, stacklevel=1)
        return found.under(self.typed_names)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Every folder's samples. They have a `run` too, since a point's id is the same in all."""
        frames = [
            read_samples(file.with_name(SAMPLES)).assign(run=label if self._has_labels else "")
            for label, file in self.files.items()
            if file.with_name(SAMPLES).is_file()
        ]
        return pd.concat(frames) if frames else pd.DataFrame(columns=[*SAMPLE_COLUMNS, "run"])


def _has_other_hosts(facts: dict[str, Any]) -> bool:
    """A launcher's jobs may have run on several nodes, or on none.

    A row without `measured_on` is then of no known node.
    """
    lists = [each for name in ("other_nodes", "jobs") if isinstance(each := facts.get(name), list)]
    return any(
        isinstance(other, dict) and other.get("host") != facts["host"] for other in chain(*lists)
    )


def load(paths: Sequence[Path]) -> Saved:
    """Read results. Each path is a result folder, a folder of them, or a CSV file."""
    return read(files_in(paths))


def read(labelled: dict[str, Path]) -> Saved:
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
    """Give rows that agree in every axis different `repeat`s, so nothing takes them for one."""
    table = table.assign(repeat=table["repeat"].fillna(0))
    keys = [*axes.with_tags(table.columns), *axes.SIZE_AXES, *more]
    # Most axes have one value or none, and pandas is slow to group by each. It needs at least one.
    varying = [key for key in keys if key == "repeat" or len(table[key].unique()) > 1]
    again = table.groupby(varying, dropna=False, sort=False).cumcount()
    if again.any():
        table["repeat"] += again * (table["repeat"].max() + 1)
    return table


def from_table(table: pd.DataFrame, more_axes: Sequence[str] = ()) -> Saved:
    """Take a user's DataFrame as results. It may have been cut, joined or added to."""
    if missing := {"operation", "status", "time_s"} - set(table.columns):
        raise UsageError(f"the table has no column {min(missing)}")
    saved_with = table.attrs.get(RECORDED, table.columns)
    recorded = [name for name in table.columns if name in saved_with or table[name].notna().any()]
    whole = upgrade.upgraded(table.reset_index(drop=True))
    whole.attrs = {}
    folders = [Path(name) for name in table.attrs.get("folders", ()) if os.path.exists(name)]
    return Saved(numbered(whole, more_axes), files_in(folders), [(len(table), recorded)])


def jobs_in(config: dict[str, Any]) -> list[dict[str, Any]]:
    """Return each job's whole config, from a config.yaml that says once what all jobs share."""
    try:
        return [config | job for job in config.get("jobs") or [{}]]
    except TypeError:  # the file may have been edited
        return []


def from_rows(rows: Sequence[Row]) -> pd.DataFrame:
    kinds = COLUMNS | dict.fromkeys(axes.tags(name for row in rows for name in row), str)
    columns = {
        name: pd.array([row.get(name) for row in rows], upgrade.DTYPES[kind])
        for name, kind in kinds.items()
    }
    table = pd.DataFrame(columns)
    table["operation_family"] = upgrade.families_of(table)
    return table


def to_rows(table: pd.DataFrame) -> list[Row]:
    """Return the rows as dicts of plain values, with None for an empty cell."""
    if table.empty:
        return []
    names = list(table.columns)
    empty: Any = None
    columns = [cells.to_numpy(object, na_value=empty).tolist() for _, cells in table.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def files_in(paths: Sequence[Path]) -> dict[str, Path]:
    """Return each results file by its label."""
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
    """Return the shortest ends of the paths that tell the files apart."""
    parts = [(file.parent if file.name == RESULTS else file).resolve().parts for file in files]
    length = 1
    while len({each[-length:] for each in parts}) < len(set(parts)):
        length += 1
    return [decoded("/".join(each[-length:])) for each in parts]


def companion(path: Path) -> dict[str, Any]:
    """Read a JSON or YAML file beside the table. A broken one gives a warning, and no content."""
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
