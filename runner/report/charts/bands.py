"""Pool a figure's rows into lines with bands, and find the members that stand apart from a band.

The pooling is that of the tables, so a line has the very number that a table gives. The rows come
with `y`, `low` and `high`. They leave with `outlier`, which is an outlier's name, or empty.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from runner.analysis.table import grouping, members, pairs, pooling
from runner.analysis.table.grouping import Positions
from runner.analysis.table.members import Member
from runner.analysis.table.scatter import QUARTILE, SLOW
from runner.model.axes import LOCATION, SIZE_AXES
from runner.model.errors import brief
from runner.model.measures import Measure
from runner.report.charts import measures
from runner.report.plotting import captions
from runner.results.saved import FOLDER

OTHER_OUTLIERS = "other outliers"
SCALES = ("ranks", "hosts")
LEAST_NODES = 5  # in a band; fewer get a line each
_LEAST_PATHS = 9  # so that one node's eight GPUs get a line each
_MOST_NAMED = 4  # outliers in the legend
_MOST_LISTED = 6  # further outliers in the footer
_LIKE_SIZES = 16  # sizes within this factor show the same fault
_MODIFIED_Z = 3.5 / QUARTILE  # Iglewicz and Hoaglin's limit, in median absolute deviations


@dataclass(frozen=True)
class Bands:
    rows: pd.DataFrame
    spread: list[str]  # what lines and bands stand for
    outliers: list[str]  # worst first

    @property
    def usual(self) -> pd.DataFrame:
        return self.rows[self.rows["outlier"] == ""]


def banded(
    rows: pd.DataFrame, axes: list[str], x: str, measure: Measure, placed: Collection[str]
) -> Bands:
    """`axes` tell the rows' curves apart. Those that the user `placed` are never pooled over."""
    if "alone" not in placed:  # the axis that marks a pair's second measurement, by itself
        rows = pairs.after_retests(rows)
    if x in SCALES and "run" not in placed:
        rows = _with_runs_joined(rows, x)
    if "repeat" not in placed:
        rows = rows.assign(repeat=0)
    spread = own_spread(rows, measure)
    repeats = grouping.codes(rows, [*axes, *SIZE_AXES])
    rows = merged(rows, repeats, measure).assign(outlier="")
    if runs := members.how_many(np.bincount(repeats), "run"):
        spread = [f"median and range of {runs}"]

    found = gathered(rows, axes, placed, 2 if x in SCALES else LEAST_NODES)
    if not found.is_pooled.any():
        return Bands(rows, spread, [])
    # A member that is in several logs of one folder counts once.
    of_a_member = grouping.codes(found.rows, [*axes, *SIZE_AXES, pooling.MEMBER])
    firsts = grouping.first_rows(of_a_member)
    each_member = members.members_of(rows.iloc[firsts])
    rows = merged(found.rows, of_a_member, measure)

    points = grouping.codes(rows, [*axes, *SIZE_AXES])
    if points.max() + 1 == len(rows):  # each member ran other sizes
        return Bands(rows, spread, [])
    outlier, names = _outliers(rows, each_member, points, grouping.codes(rows, axes))
    note = note_of_members(each_member, points, np.bincount(points), bool(names))
    if runs:
        note += ", each the median of its runs"
    outlier, names, others = with_few_names(outlier, names)
    rows = _lines_and_outliers(rows.assign(outlier=outlier), points, measure)
    return Bands(rows, [note, *others], names)


def gathered(
    rows: pd.DataFrame, axes: list[str], placed: Collection[str], least_nodes: int = LEAST_NODES
) -> pooling.Gathered:
    """Find the curves that have enough members for a band."""
    found = pooling.gathered(rows, axes, placed, least_nodes, _LEAST_PATHS)
    if (found.is_pooled & rows["src"].isna()).any():
        # All panels share one legend, so once any curve's nodes are a band, no curve names its own.
        return pooling.gathered(rows, axes, placed, 1, _LEAST_PATHS)
    return found


def note_of_members(
    each_member: list[Member], points: Positions, counts: Positions, has_outliers: bool
) -> str:
    """Say what a band stands for. `counts` has the number of members at each point."""
    nouns = dict.fromkeys(each_member[at].noun for at in np.flatnonzero(counts[points] > 1))
    noun = "s or ".join(nouns)  # `how_many` adds the last s, as in "nodes or pairs"
    note = f"median and range of {members.how_many(counts, noun)}"
    return f"{note}, outliers apart" if has_outliers else note


def with_few_names(
    outlier: grouping.Labels, names: list[str]
) -> tuple[grouping.Labels, list[str], list[str]]:
    """Give the outliers beyond the legend's room one name. A note, if any, lists their own."""
    if len(names) <= _MOST_NAMED + 1:
        return outlier, names, []
    others = names[_MOST_NAMED:]
    outlier = np.where(pd.Series(outlier).isin(others), OTHER_OUTLIERS, outlier)
    return outlier, [*names[:_MOST_NAMED], OTHER_OUTLIERS], [f"{OTHER_OUTLIERS}: {listed(others)}"]


def _with_runs_joined(rows: pd.DataFrame, x: str) -> pd.DataFrame:
    """Each count of ranks may be a run of its own, and a line must join those.

    Folders stay apart only if they measured the same thing, as before and after a change do.
    """
    folders_overlap = FOLDER in rows and grouping.distinguishing(rows, [FOLDER], [*LOCATION, x])
    if folders_overlap:
        return rows.assign(run=rows[FOLDER])
    return rows.assign(run=pd.Series(None, rows.index, "str"), **{FOLDER: ""})


def own_spread(rows: pd.DataFrame, measure: Measure) -> list[str]:
    if measure is measures.RATIO:
        return ["the spread is the 99% interval"]
    if measures.follows_the_time(measure):
        return captions.quartiles(rows)
    return []


def merged(rows: pd.DataFrame, points: Positions, measure: Measure) -> pd.DataFrame:
    """Return one row for each point. Where it had several, its band is their range."""
    pooled = pooling.merged(rows, points)
    if len(pooled) == len(rows):
        return rows
    values = rows["y"].groupby(points)
    several = values.size().to_numpy() > 1
    return pooled.assign(
        y=np.where(several, pooling.pooled_values(rows["y"], points, measure), pooled["y"]),
        low=np.where(several, values.min(), pooled["low"]),
        high=np.where(several, values.max(), pooled["high"]),
    )


def _lines_and_outliers(rows: pd.DataFrame, points: Positions, measure: Measure) -> pd.DataFrame:
    """The line is the median of all members. Its band leaves out the outliers, which follow."""
    is_outlier = (rows["outlier"] != "").to_numpy()
    lines = merged(rows.assign(outlier=""), points, measure)
    if not is_outlier.any():
        return lines
    usual = rows["y"].mask(is_outlier).groupby(points)
    has_outlier = pd.Series(is_outlier).groupby(points).any().to_numpy()
    lines = lines.assign(
        low=np.where(has_outlier, usual.min(), lines["low"]),
        high=np.where(has_outlier, usual.max(), lines["high"]),
    )
    apart = rows.assign(point_number=points)[is_outlier]
    apart = merged(apart, grouping.codes(apart, ["point_number", "outlier"]), measure)
    with_a_band = lines[usual.count().to_numpy() > 0]
    return pd.concat([with_a_band, apart.drop(columns="point_number")], ignore_index=True)


def _outliers(
    rows: pd.DataFrame, each_member: list[Member], points: Positions, curves: Positions
) -> tuple[grouping.Labels, list[str]]:
    """Return each row's name as an outlier, which is mostly empty, and the names, worst first.

    A curve's points are cut into thirds by their typical time, and a member is judged by its median
    distance from the others in each. So a fall at the large sizes counts. One slow point is noise,
    also where it is all of a third, unless no other size could have shown the same.
    """
    numbers, _ = _numbered(each_member)
    frame = pd.DataFrame({"curve": curves, "member": numbers})
    log_times = pd.Series(np.log(rows["time_s"].to_numpy(float)))
    typical = log_times.groupby(points).transform("median")
    has_enough_members = np.bincount(points)[points] >= LEAST_NODES
    frame["distance"] = (log_times - typical).where(has_enough_members)
    frame["third"] = np.ceil(3 * typical.groupby(curves).rank(method="dense", pct=True))
    parts = ["curve", "third", "member"]
    distance = frame.groupby(parts)["distance"].median().abs()
    limit = limits_of_distance(distance.groupby(["curve", "third"]).transform("median"))
    of_each_row = pd.MultiIndex.from_frame(frame[parts])
    far = distance.where(distance > limit).reindex(of_each_row).to_numpy()
    is_far_itself = frame["distance"].abs() > limit.reindex(of_each_row).to_numpy()
    is_confirmed = is_far_itself.groupby([curves, numbers]).transform("sum") > 1
    counts = is_confirmed | (is_far_itself & _has_no_like_size(rows, curves))
    return named_outliers(each_member, curves, np.where(counts, far, np.nan))


def _has_no_like_size(rows: pd.DataFrame, curves: Positions) -> "pd.Series[bool]":
    """Mark a curve's only size, or its largest where that alone shows a rate: 1 GiB after 4 KiB."""
    sizes = pd.Series(rows["n"].fillna(rows["requested_bytes"]).to_numpy(float)).fillna(0)
    is_largest = sizes == sizes.groupby(curves).transform("max")
    next_largest = sizes.mask(is_largest).groupby(curves).transform("max")
    return is_largest & ~(sizes <= _LIKE_SIZES * next_largest)


def limits_of_distance(median_distances: "pd.Series[float]") -> "pd.Series[float]":
    """Return the distances, in log time, beyond which a member is an outlier."""
    return (_MODIFIED_Z * median_distances).clip(lower=-np.log(SLOW))


def _numbered(each_member: list[Member]) -> tuple[Positions, pd.Index]:
    """Return a number for each row's member, and the ends of the member with each number."""
    return pd.factorize(pd.Series([member.ends for member in each_member]))


def named_outliers(
    each_member: list[Member], curves: Positions, distances: np.ndarray
) -> tuple[grouping.Labels, list[str]]:
    """Return each row's name as an outlier, and the names, worst first.

    A row has a distance only where it is far. One such row makes an outlier of a member's curve.
    """
    numbers, distinct = _numbered(each_member)
    frame = pd.DataFrame({"curve": curves, "member": numbers, "distance": distances})
    farthest = frame.groupby(["curve", "member"])["distance"].max().reset_index()

    names: dict[tuple[int, int], str] = {}
    weights: Counter[str] = Counter()
    for _, on_a_curve in farthest.groupby("curve"):
        far = on_a_curve.dropna()
        named = _names(list(distinct[far["member"]]), list(distinct[on_a_curve["member"]]))
        for name, (curve, member, weight) in zip(named, far.itertuples(index=False), strict=True):
            names[curve, member] = name
            weights[name] += weight
    of_each_row = [
        names.get(key, "") for key in zip(curves.tolist(), numbers.tolist(), strict=True)
    ]
    return np.array(of_each_row, dtype=object), [name for name, _ in weights.most_common()]


def _names(outliers: list[tuple[str, ...]], everyone: list[tuple[str, ...]]) -> list[str]:
    """Name outliers by their ends. Pairs go by an end if most of that end's pairs are outliers."""
    far = Counter(end for ends in outliers for end in ends)
    total = Counter(end for ends in everyone for end in ends)
    names = []
    for ends in outliers:
        end = max(ends, key=lambda end: (far[end] / total[end], far[end]))
        is_shared = len(ends) > 1 and far[end] > max(1, total[end] / 2)
        names.append(brief(f"with {end}" if is_shared else " – ".join(ends), 50))
    return names


def listed(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MOST_LISTED])
    if len(names) > _MOST_LISTED:
        text += f" and {len(names) - _MOST_LISTED:,} more"
    return text
