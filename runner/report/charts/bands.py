"""Rows that are drawn as one line with a band: a point's repeats, and many nodes, pairs or groups.

The rows come with `y`, `low` and `high`, and leave with `outlier`: empty, or the name under which
a node or pair is drawn apart from its band.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from runner.analysis.table import grouping
from runner.model.axes import SIZE_AXES
from runner.model.columns import RATES
from runner.model.errors import brief
from runner.model.groups import OF_NODES
from runner.report.charts import measures
from runner.report.plotting import captions
from runner.results.saved import Saved

FOLDER = "saved:folder"  # a column: which of several result folders a row is from
OTHER_OUTLIERS = "other outliers"
_NODES, _DEVICES = ("host_names", "group_index"), ("src", "dst")
_LEAST_NODES, _LEAST_DEVICES = 5, 9  # a band's members; one node's eight GPUs are drawn apart
_MOST_NAMED, _MOST_LISTED = 4, 6  # outliers in the legend, and further ones in the footer
_FAR = -np.log(0.8)  # what `diagnose` calls slow
_MODIFIED_Z = 3.5 / 0.6745  # Iglewicz and Hoaglin's limit, in median absolute deviations


@dataclass(frozen=True)
class Pooled:
    rows: pd.DataFrame
    spread: list[str]  # what lines and bands stand for
    outliers: list[str]  # worst first


def measured(saved: Saved) -> pd.DataFrame:
    """An import's `run` names the log as well as the folder, so the folder gets a column."""
    rows = grouping.measured(saved.table)
    if len(saved.files) < 2:
        return rows
    labels = sorted(saved.files, key=len, reverse=True)
    folders = {
        run: next((label for label in labels if f"{run}/".startswith(f"{label}/")), run)
        for run in rows["run"].dropna().unique()
    }
    return rows.assign(**{FOLDER: rows["run"].map(folders)})


def pooled(rows: pd.DataFrame, every: list[str], x: str, y: str, placed: Collection[str]) -> Pooled:
    """`every` has the rows' axes. Those that are `placed` in the figure stay apart."""
    scaling = x in ("ranks", "hosts")
    nodes = _node_axes(rows, every, placed, 2 if scaling else _LEAST_NODES)
    if "run" not in placed and (scaling or nodes):
        rows = rows.assign(run=_folders(rows, [*nodes, x]))
    keys = [axis for axis in (*every, *SIZE_AXES) if axis != "repeat" or axis in placed]
    spread = ["the spread is the 99% interval"] if y == "ratio" else captions.quartiles(rows)
    spread = [] if y in measures.UNSPREAD else spread
    points = grouping.codes(rows, keys)
    if (runs := int(np.bincount(points).max())) > 1:
        rows = _merged(rows, points, y)
        spread = [f"median and range of {_up_to(points)} runs"]
    rows = rows.assign(outlier="", repeat=rows["repeat"] if "repeat" in placed else 0)
    unnamed = rows.assign(**dict.fromkeys(nodes))
    if not {*_DEVICES} & {*placed}:
        unnamed = _with_any_rank(unnamed, every, grouping.codes(rows, nodes))
    points = grouping.codes(unnamed, keys)
    several = np.bincount(points)[points] > 1
    if not several.any():
        return Pooled(unnamed if nodes else rows, spread, [])
    ends, nouns = _ends(rows, bool(nodes))
    noun = " or ".join(nouns[several].unique())
    curves = grouping.codes(unnamed, [axis for axis in keys if axis not in SIZE_AXES])
    outlier, named = _outliers(rows, ends, points, curves)
    note = f"median and range of {_up_to(points)} {noun}"
    notes = [note + ", outliers apart" * bool(named) + ", each the median of its runs" * (runs > 1)]
    if len(named) > _MOST_NAMED + 1:
        named, others = named[:_MOST_NAMED], named[_MOST_NAMED:]
        outlier[~np.isin(outlier, ["", *named])] = OTHER_OUTLIERS
        more = f" and {len(others) - _MOST_LISTED:,} more" * (len(others) > _MOST_LISTED)
        notes.append(f"{OTHER_OUTLIERS}: {', '.join(others[:_MOST_LISTED])}{more}")
        named.append(OTHER_OUTLIERS)
    rows = unnamed.assign(outlier=outlier)
    return Pooled(_merged(rows, grouping.codes(rows, [*keys, "outlier"]), y), notes, named)


def _node_axes(
    rows: pd.DataFrame, every: list[str], placed: Collection[str], least: int
) -> list[str]:
    """Those that tell a band's nodes, pairs or groups apart; none if they are few."""
    own = grouping.varying(rows, _NODES)
    if not own or {*_NODES, "run"} & {*placed}:
        return []
    alike = [axis for axis in every if axis not in (*_NODES, "run", "repeat", "numa_node")]
    members = pd.Series(grouping.codes(rows, own)).groupby(grouping.codes(rows, alike)).nunique()
    return own if members.max() >= least else []


def _with_any_rank(rows: pd.DataFrame, every: list[str], nodes: grouping.Positions) -> pd.DataFrame:
    """Where many ranks made the same copy, its ends lose their numbers. Totals stay apart."""
    if not grouping.varying(rows, _DEVICES):
        return rows
    ends = {end: rows[end].str.replace(r"\d+", "rank", regex=True) for end in _DEVICES}
    alike = [axis for axis in every if axis not in ("repeat", "numa_node")]
    members = pd.Series(grouping.codes(rows.assign(node=nodes), ["node", *_DEVICES]), rows.index)
    kinds = grouping.codes(rows.assign(**ends), alike)
    many = members.groupby(kinds).transform("nunique") >= _LEAST_DEVICES
    found = rows.assign(**{end: rows[end].mask(many, ends[end]) for end in _DEVICES})
    if not grouping.distinguishing(rows.assign(node=nodes), ["numa_node"], [*alike, "node"]):
        found["numa_node"] = rows["numa_node"].mask(many)  # it follows from the device
    return found


def _folders(rows: pd.DataFrame, by: list[str]) -> "pd.Series[str] | None":
    """Folders stay apart if they measured the same thing, as before and after a change do."""
    return rows[FOLDER] if FOLDER in rows and grouping.distinguishing(rows, [FOLDER], by) else None


def _up_to(points: grouping.Positions) -> str:
    counts = np.bincount(points)
    return f"{'up to ' * bool(counts.min() < counts.max())}{counts.max():,}"


def _merged(rows: pd.DataFrame, points: grouping.Positions, y: str) -> pd.DataFrame:
    """Each point's first row, with the median of its rows and their range."""
    first = rows.iloc[np.unique(points, return_index=True)[1]]
    values = rows["y"].groupby(points)
    # A rate is taken at the median time, as in the tables.
    is_rate = y in (*RATES, "link_share", "speedup")
    middle = 1 / (1 / rows["y"]).groupby(points).median() if is_rate else values.median()
    alone = values.size().to_numpy() == 1
    # Ties are judged as in the tables: by the wider of the samples' quartiles and the rows'.
    times = rows[["time_s", "time_p25_s", "time_p75_s"]].groupby(points)
    median, quick, slow = times.median().to_numpy(float).T
    lower, upper = (times["time_s"].quantile(q).mask(alone).to_numpy() for q in (0.25, 0.75))
    return first.assign(
        y=np.where(alone, first["y"], middle),
        low=np.where(alone, first["low"], values.min()),
        high=np.where(alone, first["high"], values.max()),
        time_s=median,
        time_p25_s=np.fmin(quick, lower),
        time_p75_s=np.fmax(slow, upper),
    )


def _ends(rows: pd.DataFrame, of_nodes: bool) -> tuple["pd.Series[str]", "pd.Series[str]"]:
    """Each row's nodes or devices with tabs between them, and the word for several such rows."""
    hosts = rows["host_names"].fillna("").astype("str")
    counts = hosts.str.count(" ") + 1
    # Rails and blocks share their nodes with each other, or have too many to name.
    numbered = rows["group_index"].notna() & ~rows["group"].isin(OF_NODES)
    group = rows["group"].astype("str") + " " + rows["group_index"].astype("str")
    ends = hosts.str.replace(" ", "\t").mask(numbered, group)
    ends = ends.mask(numbered & (counts == 1), hosts + " " + group)
    nouns = counts.map({1: "nodes", 2: "pairs"}).mask(numbered).fillna("groups")
    if not grouping.varying(rows, _DEVICES):
        return ends, nouns
    where = (hosts + " ").where(counts == 1, "") if of_nodes else ""
    src, dst = (
        (where + rows[end].str.replace(r"^(?=\d)", "rank ", regex=True)).str.strip()
        for end in _DEVICES
    )
    totals = rows["src"].str.contains("+", regex=False)
    paths = (src + "\t" + dst).mask(totals, src.str.replace(r"\+(?=\d)", "\trank ", regex=True))
    # A copy to or from the host goes by its one device.
    paths = paths.mask(rows["src"] == "host", dst).mask(rows["dst"] == "host", src)
    return paths.fillna(ends), nouns.mask(paths.notna(), "paths")


def _outliers(
    rows: pd.DataFrame,
    ends: "pd.Series[str]",
    points: grouping.Positions,
    curves: grouping.Positions,
) -> tuple[grouping.Labels, list[str]]:
    """Each row's name as an outlier, and the names, worst first.

    A member is judged by its median distance from the others over each third of its curve, so that
    one slow point is noise, and a fall at large sizes is not.
    """
    logs = np.log(rows["time_s"].to_numpy(float))
    frame = pd.DataFrame({"curve": curves, "ends": ends.to_numpy(object), "log": logs})
    at_point = frame["log"].groupby(points)
    typical = at_point.transform("median")
    frame["distance"] = (frame["log"] - typical).where(at_point.transform("size") >= _LEAST_NODES)
    frame["third"] = np.ceil(3 * typical.groupby(curves).rank(method="dense", pct=True))
    distance = frame.groupby(["curve", "third", "ends"])["distance"].median().abs()
    limit = _MODIFIED_Z * distance.groupby(["curve", "third"]).transform("median")
    worst = distance.where(distance > limit.clip(lower=_FAR)).groupby(["curve", "ends"]).max()
    names: dict[tuple[int, str], str] = {}
    weights = Counter[str]()
    for curve, own in worst.groupby("curve"):
        members = own.droplevel("curve")
        for each, name in _named(list(members.dropna().index), list(members.index)).items():
            names[curve, each] = name  # type: ignore[index]
            weights[name] += members[each]
    found = [names.get(key, "") for key in zip(curves, frame["ends"], strict=True)]
    return np.array(found, dtype=object), [name for name, _ in weights.most_common()]


def _named(outliers: list[str], everyone: list[str]) -> dict[str, str]:
    """Pairs go by the end that they share, if most of that end's pairs are outliers."""
    far, total = (
        Counter(end for each in members for end in each.split("\t"))
        for members in (outliers, everyone)
    )
    names = {}
    for each in outliers:
        ends = each.split("\t")
        end = max(ends, key=lambda end: (far[end] / total[end], far[end]))
        shared = len(ends) > 1 and far[end] > max(1, total[end] / 2)
        names[each] = brief(f"with {end}" if shared else " – ".join(ends), 50)
    return names
