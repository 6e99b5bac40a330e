"""One row for each point: the median of its repeats, and then of the nodes, pairs or groups."""

import re
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.analysis.findings.summary import joined
from runner.analysis.table import grouping, pairs
from runner.model.axes import PROVENANCE, SIZE_AXES
from runner.model.columns import COLUMNS, RATES
from runner.model.units import counted
from runner.results.saved import Saved

_MEMBER_AXES = ("host_names", "group_index")
_ENDS = ("src", "dst")
_LEAST_MEMBERS = 3  # two are read side by side
_SIZES = (*SIZE_AXES, "size_bytes")
_MEDIANS = ("time_p99_s", "time_alone_s", "compute_s", "compute_alone_s", "hidden_share")


def over_repeats(saved: Saved) -> pd.DataFrame:
    """A row for each measured point. `runs` counts its repeats, which `fastest_s` and `slowest_s`
    span."""
    rows = grouping.measured(saved.table.assign(folder=_folders(saved)))
    rows = rows.assign(repeat=0, members=1, member="", slowest="")
    rows = rows.assign(fastest_s=rows["time_s"], slowest_s=rows["time_s"])
    points = grouping.codes(rows, [*grouping.of(saved.table), *_SIZES])
    return _merged(rows.assign(runs=np.bincount(points)[points]), points)


def over_members(rows: pd.DataFrame) -> pd.DataFrame:
    """From `over_repeats`: one row for the same point on many nodes, pairs, groups or paths.

    `members` counts them, `member` says which of those they are, and `slowest` names the slowest.
    `fastest_s` and `slowest_s` then span the members. A retest stands in for its first row.
    """
    rows = pairs.after_retests(rows)
    every = grouping.of(rows)
    own = [axis for axis in _MEMBER_AXES if axis in every]
    if not grouping.varying(rows, [*own, *_ENDS]):
        return rows
    member = pd.Series(grouping.codes(rows, [*own, *_ENDS]), rows.index)
    unnamed = _any_path(rows, every)
    alike = [*(axis for axis in every if axis not in (*own, "run")), "folder"]
    many = member.groupby(grouping.codes(unnamed, alike)).transform("nunique") >= _LEAST_MEMBERS
    many &= rows["operation"] != "tour"
    if not many.any():
        return rows
    points = grouping.codes(unnamed[many], [*alike, *_SIZES])
    slowest = rows.loc[rows["time_s"][many].groupby(points).idxmax()]
    named = slowest.reindex(columns=[*_MEMBER_AXES, *_ENDS]).to_numpy(object)
    nouns, names = zip(*(_member(*values) for values in named), strict=True)
    merged = _merged(unnamed[many], points).assign(
        members=member[many].groupby(points).nunique().to_numpy(), member=nouns, slowest=names
    )
    merged.loc[:, own] = None
    merged["run"] = merged["folder"].astype(rows["run"].dtype)
    return pd.concat([rows[~many], merged]).sort_index()


def members(counts: npt.ArrayLike, noun: str) -> str:
    """What rows with these `members` are medians of: "136 pairs", "up to 136 pairs" or nothing."""
    most = int(np.max(counts))
    return "up to " * int(np.min(counts) < most) + counted(most, noun) if most > 1 else ""


def _folders(saved: Saved) -> Any:
    """Each row's folder, where there are several. An import's `run` also has the log's name."""
    if len(saved.files) < 2 or not saved.whole_files:
        return pd.Categorical([None] * len(saved.table))
    return pd.Categorical(list(saved.files)).repeat([count for count, _ in saved.parts])


def _any_path(rows: pd.DataFrame, every: list[str]) -> pd.DataFrame:
    """Without what tells paths apart: their ranks, and the NUMA node that follows from those.

    Paths that were measured from several NUMA nodes stay apart, since each has its own nearest.
    """
    unnamed = {end: _any_rank(rows[end]) for end in _ENDS}
    if rows["numa_node"].nunique() < 2:
        return rows.assign(**unnamed)
    paths = grouping.codes(rows, [axis for axis in every if axis not in ("numa_node", *PROVENANCE)])
    swept = rows["numa_node"].groupby(paths).transform("nunique") > 1
    ends = {end: rows[end].where(swept, unnamed[end]) for end in _ENDS}
    return rows.assign(**ends, numa_node=rows["numa_node"].where(swept))


def _any_rank(ends: "pd.Series[str]") -> "pd.Series[str]":
    kinds = {end: re.sub(r"\d+", "rank", end) for end in ends.dropna().unique()}
    return ends.map(kinds).astype(ends.dtype)


def _member(hosts: Any, group: Any, src: Any, dst: Any) -> tuple[str, str]:
    """What kind of member a row is of, and its name."""
    listed = [] if pd.isna(hosts) else hosts.split()
    if not pd.isna(src):
        return "path", " ".join([*listed[:2], grouping.label({"src": src, "dst": dst})])
    if len(listed) in (1, 2):
        return "pair" if listed[1:] else "node", " - ".join(listed)
    return "group", joined(listed) if pd.isna(group) else f"group {group:.0f}"


def _merged(rows: pd.DataFrame, points: grouping.Positions) -> pd.DataFrame:
    """Each point's first row at the median time. Its quartiles are the wider of two kinds: the
    samples' and the rows'."""
    first = rows.iloc[np.unique(points, return_index=True)[1]]
    if len(first) == len(rows):
        return rows
    timed = [name for name in COLUMNS if name.startswith("time_")]
    grouped = rows[list(dict.fromkeys([*timed, *_MEDIANS]))].groupby(points)
    medians, times = grouped.median(), grouped["time_s"]
    median, several = medians["time_s"].to_numpy(), times.size() > 1
    low, high = (times.quantile(share).where(several).to_numpy() for share in (0.25, 0.75))
    return first.assign(
        **{rate: first[rate] * first["time_s"] / median for rate in (*RATES, "link_share")},
        **{name: medians[name].to_numpy() for name in _MEDIANS},
        time_s=median,
        time_min_s=grouped["time_min_s"].min().to_numpy(),
        time_max_s=grouped["time_max_s"].max().to_numpy(),
        time_p25_s=np.fmin(medians["time_p25_s"].to_numpy(), low),
        time_p75_s=np.fmax(medians["time_p75_s"].to_numpy(), high),
        fastest_s=times.min().to_numpy(),
        slowest_s=times.max().to_numpy(),
    )
