"""The band of many nodes against time, and the nodes that stood apart from it for a while.

A point of the band is a *round*: one measurement of each member, such as a night's or a pass of a
soak. Only the times tell the rounds. Each node may have a folder of its own, and a table of many
nights may have neither `run` nor `repeat`.
"""

import numpy as np
import pandas as pd

from runner.analysis.table import grouping, pooling
from runner.analysis.table.grouping import Positions
from runner.analysis.table.members import Member
from runner.model.axes import SIZE_AXES, STARTED_AT
from runner.model.measures import Measure
from runner.report.charts import bands
from runner.report.charts.bands import Bands

_PAUSE = 1 / 24  # days without a measurement, which end a round
_SPECK = 1 / 500  # of the time that a figure spans; a reader cannot tell closer points apart
_IN_A_ROW = 3  # measurements, of which an outlier has most far from the other members
_NEIGHBOURS = 15  # measurements, which stand in for a round of too few members


def band(rows: pd.DataFrame, each_member: list[Member], axes: list[str], measure: Measure) -> Bands:
    """Return the band's points and the outliers' rows, from gathered rows that ascend in time."""
    curves = grouping.codes(rows, [*axes, *SIZE_AXES])
    rounds = _rounds(rows, curves, speck=0)
    points = _rounds(rows, curves, speck=_SPECK * np.ptp(rows[STARTED_AT].to_numpy()))
    distances = _lasting_distances(rows, curves, rounds, points)
    outlier, names = bands.named_outliers(each_member, curves, distances)
    counts = _members_in(points, rows)
    spread = []
    if counts.max() > 1:
        spread.append(bands.note_of_members(each_member, points, counts, bool(names)))
    outlier, names, others = bands.with_few_names(outlier, names)

    rows = rows.assign(outlier=outlier, point_number=points)
    is_outlier = outlier != ""
    # Among a few members, an outlier would pull the median away.
    in_the_line = ~is_outlier | (counts[points] >= bands.LEAST_NODES)
    parts = [_line(rows[in_the_line], measure), _outliers(rows[is_outlier], measure)]
    drawn = pd.concat(parts).drop(columns=[pooling.MEMBER, "point_number"])
    return Bands(drawn, [*spread, *others], names)


def _line(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """Return each point's median, with the range of the members that are no outliers."""
    points = grouping.codes(rows, ["point_number"])
    usual = rows["y"].where(rows["outlier"] == "").groupby(points)
    line = bands.merged(rows, points, measure)
    line = line.assign(outlier="", low=usual.min().to_numpy(), high=usual.max().to_numpy())
    return line.fillna({"low": line["y"], "high": line["y"]})


def _outliers(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """A named outlier keeps each of its measurements. Outliers of one name share a band."""
    is_shared = rows.groupby("outlier")[pooling.MEMBER].transform("nunique") > 1
    rows = rows.assign(low=rows["y"], high=rows["y"])
    shared = rows[is_shared]
    shared = bands.merged(shared, grouping.codes(shared, ["point_number", "outlier"]), measure)
    return pd.concat([rows[~is_shared], shared])


def _members_in(groups: Positions, rows: pd.DataFrame) -> Positions:
    """Count the members in each group of rows."""
    return np.asarray(rows[pooling.MEMBER].groupby(groups).nunique(), np.intp)


def _rounds(rows: pd.DataFrame, curves: Positions, speck: float) -> Positions:
    """Number each row's round. Rounds that are closer than `speck` days count as one."""
    times, member_numbers = rows[STARTED_AT].to_numpy(), rows[pooling.MEMBER].to_numpy()
    first_rows = np.empty(len(rows), np.intp)
    for at in grouping.groups(pd.DataFrame({"curve": curves}), ["curve"]):
        starts = _starts_of_rounds(times[at].tolist(), member_numbers[at].tolist(), speck)
        first_rows[at] = np.repeat(at[starts], np.diff([*starts, len(at)]))
    return np.asarray(pd.factorize(first_rows)[0], np.intp)


def _starts_of_rounds(times: list[float], member_numbers: list[int], speck: float) -> list[int]:
    """Return the rows that start a round: after a pause, or where a member has its next turn."""
    starts = [0]
    first_turns: dict[int, int] = {}  # each member's first row in this round
    for row, member in enumerate(member_numbers):
        turn = first_turns.setdefault(member, row)
        since_its_turn = times[row] - times[turn]
        if row and times[row] - times[row - 1] > max(_PAUSE, speck):
            start = row
        elif since_its_turn > speck:
            # A member that missed the last round may have opened this one, after a wide gap.
            gaps = np.diff(times[turn : row + 1])
            start = turn + 1 + int(gaps.argmax()) if gaps.max() > since_its_turn / 2 else row
        else:
            continue
        starts.append(start)
        first_turns = {member_numbers[at]: at for at in range(row, start - 1, -1)}
    return starts


def _lasting_distances(
    rows: pd.DataFrame, curves: Positions, rounds: Positions, points: Positions
) -> np.ndarray:
    """Return how far each row's member then was from the rest, or NaN where that was not far.

    A distance is the median over three measurements in a row, so one slow night is noise.
    """
    log_times = pd.Series(np.log(rows["time_s"].to_numpy(float)))
    neighbours = log_times.groupby(curves).rolling(_NEIGHBOURS, center=True, min_periods=1)
    typical = neighbours.median().droplevel(0).sort_index()
    for groups in (points, rounds):  # the narrowest group with enough members sets the typical time
        has_enough = _members_in(groups, rows)[groups] >= bands.LEAST_NODES
        typical = typical.mask(has_enough, log_times.groupby(groups).transform("median"))
    distances = log_times - typical
    limits = bands.limits_of_distance(distances.abs().groupby(curves).transform("median"))

    of_a_member = distances.groupby([curves, rows[pooling.MEMBER].to_numpy()])
    lasting = of_a_member.rolling(_IN_A_ROW).median().droplevel([0, 1]).sort_index()
    has_few = of_a_member.transform("size") < _IN_A_ROW
    lasting = lasting.mask(has_few, of_a_member.transform("median")).abs()
    can_be_judged = _members_in(curves, rows)[curves] >= bands.LEAST_NODES
    return lasting.where(can_be_judged & (lasting > limits)).to_numpy()
