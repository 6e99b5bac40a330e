"""Tell dated runs apart, and find the rows that a later run has replaced."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.history import readings
from runner.analysis.history.readings import RUN, TIME
from runner.analysis.table import blame, grouping, nodes, row_kinds
from runner.model.axes import LOCATION, PROVENANCE, SIZE_AXES
from runner.model.errors import UsageError, brief
from runner.results.digest import Digest
from runner.results.saved import FOLDER, NODES, Saved, jobs_in

# Runs that follow each other more closely are repeats, since no repair is that quick.
_PAUSE = timedelta(minutes=30)
# Runs of one command on one day may be a campaign over many sets of nodes, in which all count.
_ANOTHER_DAY = timedelta(hours=12)
_NOT_OF_THE_COMMAND = {
    *("out", "overwrite", "resume", "report", "figure", "figures"),
    *("tags", "expect", "verdict"),
}


_Starts = dict[tuple[str | None, str], datetime]  # by the hash of a command, and a node


def dated_rows(saved: Saved) -> pd.DataFrame:
    """Return the rows with the columns `TIME` and `RUN`. Rows without a date have the run -1.

    A result folder is one run, even if it was resumed days later. In a table by itself, a new run
    begins after each pause.
    """
    rows = saved.located
    starts = {label: facts.get("started") for label, facts in saved.environments.items()}
    folder_start = _times(rows[FOLDER].map(starts).astype("str"))
    times = _times(rows["started_at"]).fillna(folder_start)
    _refuse_unreadable_dates(rows, times)
    ordered = pd.DataFrame({"folder": rows[FOLDER], "time": times}).dropna()
    ordered = ordered.sort_values(["folder", "time"])
    is_new_folder = ordered["folder"] != ordered["folder"].shift()
    follows_a_pause = (ordered["time"].diff() > _PAUSE) & folder_start[ordered.index].isna()
    numbers = (is_new_folder | follows_a_pause).cumsum() - 1
    columns: dict[str, Any] = {TIME: times, RUN: numbers.reindex(rows.index, fill_value=-1)}
    rows = rows.assign(**columns)
    holds_several_runs = (~is_new_folder & follows_a_pause).any()
    return _with_own_repeats(rows) if holds_several_runs else rows


def _with_own_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Count repeats within each run. Reading a table of many runs has counted them throughout."""
    points = grouping.codes(rows, [RUN, *grouping.axes_but(rows, ["repeat"]), *SIZE_AXES])
    return rows.assign(
        repeat=rows["repeat"].groupby(points).rank(method="first").astype("Int64") - 1
    )


def _refuse_unreadable_dates(rows: pd.DataFrame, times: "pd.Series[pd.Timestamp]") -> None:
    """Without their dates, a year of runs would pass for repeats of one."""
    unreadable = rows["started_at"][times.isna()].dropna()
    if len(unreadable) and (rows["repeat"].nunique() > 1 or rows[FOLDER].nunique() > 1):
        raise UsageError(
            f"started_at '{brief(unreadable.iloc[0])}' is not a date such as 2026-11-01 02:00, and "
            "so the runs cannot be put in order. Did a spreadsheet change the column?"
        )


def _times(texts: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
    return pd.to_datetime(texts, utc=True, errors="coerce", format="ISO8601").dt.as_unit("us")


def digests_of(rows: pd.DataFrame, saved: Saved) -> list[Digest]:
    """Return a digest of each run among the `dated_rows`, in the order of their numbers."""
    rows = rows[rows[RUN] >= 0]
    rates = readings.rates_by_run(rows)
    with_failures = set(row_kinds.failed(rows)[RUN])
    digests = []
    for number, run in rows[[RUN, TIME, FOLDER, NODES]].groupby(RUN):
        failed_rows, failed_nodes = 0, set()
        if number in with_failures:
            whole = rows.loc[run.index]
            failed_rows = len(row_kinds.failed(whole))
            failed_nodes = blame.culprits(blame.failures_by_place(whole), whole)
        digests.append(
            Digest(
                started_at=run[TIME].min().to_pydatetime(),
                ended_at=run[TIME].max().to_pydatetime(),
                jobs=_hash_of_the_command(saved.configs.get(run[FOLDER].iloc[0], {})),
                nodes=nodes.names(run),
                failed_rows=failed_rows,
                failed_nodes=sorted(failed_nodes),
                tests=rates.get(number, []),
            )
        )
    return digests


def _hash_of_the_command(config: dict[str, Any]) -> str | None:
    """Keys without a value are left out, so that a key of a later release changes nothing."""
    if not config:
        return None
    jobs = [
        {str(key): value for key, value in job.items() if value and key not in _NOT_OF_THE_COMMAND}
        for job in jobs_in(config)
    ]
    text = json.dumps([sorted(job.items()) for job in jobs], default=str, skipkeys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class LastRuns:
    """When each command last ran on each node."""

    def __init__(self, digests: Iterable[Digest]) -> None:
        self._alone: _Starts = {}
        self._with_others: _Starts = {}
        for run in sorted(digests, key=lambda run: run.started_at):
            if run.jobs:
                starts: _Starts = {(run.jobs, node): run.started_at for node in run.nodes}
                self._alone |= starts
                if len(run.nodes) > 2:  # a run on two nodes says nothing of their other pairs
                    self._with_others |= starts

    def nodes_that_ran_again(self, run: Digest, with_others: bool) -> set[str]:
        """Return the run's nodes on which the same command ran again on another day."""
        last = self._with_others if with_others else self._alone
        later = run.ended_at + _ANOTHER_DAY
        return {node for node in run.nodes if last.get((run.jobs, node), later) > later}

    def have_replaced(self, run: Digest) -> bool:
        """Whether all of the run is history."""
        again = self.nodes_that_ran_again(run, with_others=len(run.nodes) > 1)
        return bool(run.nodes) and again == set(run.nodes)


def is_replaced(rows: pd.DataFrame, digests: Sequence[Digest]) -> "pd.Series[bool]":
    """Mark the `dated_rows` that are history. `digests` are those of their runs."""
    return _was_measured_again(rows) | _command_ran_again(rows, dict(enumerate(digests)))


def _was_measured_again(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows whose point a later run measured on the same nodes."""
    axes = grouping.axes_but(rows, [*PROVENANCE, *LOCATION, "alone", "library_version"])
    points = grouping.codes(rows, [*axes, NODES, *SIZE_AXES])
    by_run = rows[TIME].groupby(rows[RUN])
    starts = by_run.transform("min").where(rows["status"] != "unsupported")
    return starts.groupby(points).transform("max") - by_run.transform("max") > _PAUSE


def _command_ran_again(rows: pd.DataFrame, digests: Mapping[Any, Digest]) -> "pd.Series[bool]":
    """Mark the rows on all of whose nodes the same command ran again, or on most of a large job's.

    The later run need not have the same points: it may have sampled other pairs, or have found a
    GPU that was missing.
    """
    last = LastRuns(digests.values())
    marks = np.zeros(len(rows), bool)
    for number, positions in rows.groupby(RUN).indices.items():
        if number not in digests or not digests[number].jobs:
            continue
        alone = last.nodes_that_ran_again(digests[number], with_others=False)
        with_others = last.nodes_that_ran_again(digests[number], with_others=True)
        cells = rows[NODES].iloc[positions]
        replaced = [
            cell
            for cell in cells.dropna().unique()
            if cell in alone or _has_most(with_others, nodes.split(cell))
        ]
        marks[positions] = cells.isin(replaced)
    return pd.Series(marks, rows.index, bool)


def _has_most(some: set[str], names: Sequence[str]) -> bool:
    return 2 * len(some.intersection(names)) > len(names)
