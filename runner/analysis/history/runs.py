"""Tell dated runs apart."""

from datetime import timedelta
from typing import Any

import pandas as pd

from runner.analysis.history.readings import RUN, TIME
from runner.analysis.table import grouping
from runner.analysis.table.times import parsed_times
from runner.model.axes import SIZE_AXES
from runner.model.errors import UsageError, brief
from runner.results.saved import FOLDER, Saved

# Runs that follow each other more closely are repeats, since no repair is that quick.
PAUSE = timedelta(minutes=30)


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
    follows_a_pause = (ordered["time"].diff() >= PAUSE) & folder_start[ordered.index].isna()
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
    return parsed_times(texts).dt.as_unit("us")
