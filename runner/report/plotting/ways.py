"""List the series of a whole report, so that each has the same place in every figure.

A *way* is one way of doing a family's work, such as `ring` or `mine, form=bw`. Most series are a
way. Where one figure has several lines of a way, such as one for each rank count, the first line
has the way's place, and the others follow after all the ways.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from runner.analysis.performance import rankings
from runner.analysis.table import grouping, row_kinds
from runner.model import families
from runner.model.axes import ARGUMENTS, PROVENANCE, setting_text
from runner.model.columns import PREDICTED
from runner.model.figure.selectors import ARGUMENT

Way = dict[str, object]  # by axis, without the empty ones

_STRATEGY = ("strategy", "strategy_params")
_MOST_LISTED = 40  # series; of more, such as a line for each node, a figure lists only its own


@dataclass(frozen=True)
class Ways:
    """The ways of one family, in the order in which they first ran."""

    axes: list[str]
    listed: list[Way]
    curves: pd.DataFrame  # a row of each, with its place in `listed` as `way`

    def places(self, firsts: pd.DataFrame, series: Sequence[str]) -> tuple[list[int], list[Way]]:
        """Return the place of each of a figure's series, and the way at every place.

        `firsts` has a row of each series, and the axes `series` tell them apart.
        """
        listed = list(self.listed)
        firsts = firsts.assign(way=_numbers(firsts, self.axes, listed))
        if (firsts["source"] == PREDICTED).any():  # a prediction continues the measured series
            series = [axis for axis in series if axis != "source"]
        others = grouping.fewest(firsts, series, given=["way"])
        if not others:
            return list(firsts["way"]), listed
        columns = ["way", *others]
        every = firsts[columns]
        if {*others} <= {*self.curves} and grouping.count(self.curves, others) <= _MOST_LISTED:
            curves = self.curves[columns]
            if _has_all(curves, every):
                every = pd.concat([curves, every])
        numbers = grouping.codes(every, columns)
        places: list[int] = []
        for way in every["way"].iloc[grouping.first_rows(numbers)]:
            if way in places:
                listed.append(listed[way])
            places.append(len(listed) - 1 if way in places else way)
        return [places[number] for number in numbers[-len(firsts) :]], listed


def _has_all(curves: pd.DataFrame, series: pd.DataFrame) -> bool:
    """A series that pools several nodes or runs is none of the curves."""
    axes = list(series.columns)
    return grouping.count(pd.concat([curves, series]), axes) == grouping.count(curves, axes)


def ways_by_family(rows: pd.DataFrame) -> dict[str, Ways]:
    return {family: ways_of(part, family) for family, part in row_kinds.by_family(rows).items()}


def ways_of(rows: pd.DataFrame, family: str) -> Ways:
    every = grouping.axes_of(rows)
    curves = rows.iloc[grouping.first_rows(grouping.codes(rows, every))]
    is_predicted = curves["source"] == PREDICTED
    curves = pd.concat([curves[~is_predicted], curves[is_predicted]])
    measured = curves[curves["source"] != PREDICTED]

    axes = list(_STRATEGY)
    if measured["strategy"].isna().all():
        axes.append("transfer")
    if family == families.OFFLOAD:
        axes.append("variant")
    if measured["strategy"].isna().any() and family in (families.OPERATIONS, families.COLLECTIVES):
        axes += ["operation", "operation_params"]  # a user's operation is a way of its own
    methods = rankings.method_axes(rows, family)
    workload = [axis for axis in every if axis not in (*methods, *PROVENANCE)]
    axes += grouping.fewest(measured, methods, given=[*axes, *workload])
    listed: list[Way] = []
    numbers = _numbers(curves, axes, listed)
    return Ways(axes, listed, curves.assign(way=numbers))


def _numbers(rows: pd.DataFrame, axes: list[str], listed: list[Way]) -> list[int]:
    """Return the place of each row's way in `listed`, which gains the ways that it lacks."""
    moved = [str(name) for name in rows if ARGUMENT.fullmatch(str(name))]
    columns = list(dict.fromkeys([*axes, *ARGUMENTS.values(), *moved, "source"]))
    groups = grouping.codes(rows, columns)
    firsts = with_arguments_joined(rows[columns].iloc[grouping.first_rows(groups)])
    numbers = []
    for cells, source in zip(firsts[axes].to_numpy(object), firsts["source"], strict=True):
        way = {axis: cell for axis, cell in zip(axes, cells, strict=True) if not pd.isna(cell)}
        if "strategy" in way:
            way.pop("operation", None)
        if source == PREDICTED:  # it has no executor and the like, so the strategy alone decides
            way = next((each for each in listed if _has_the_strategy(each, way)), way)
        if way not in listed:
            listed.append(way)
        numbers.append(listed.index(way))
    return [numbers[group] for group in groups]


def _has_the_strategy(way: Way, other: Way) -> bool:
    return all(way.get(axis) == other.get(axis) for axis in _STRATEGY)


def with_arguments_joined(rows: pd.DataFrame) -> pd.DataFrame:
    """A figure that names `strategy.form` has moved that argument into a column of its own."""
    moved = [match for name in rows if (match := ARGUMENT.fullmatch(str(name)))]
    columns = {}
    for owner, column in ARGUMENTS.items():
        texts = rows[column].astype(object).fillna("")
        settings = [[setting.removesuffix(".0") for setting in text.split()] for text in texts]
        for match in (match for match in moved if match[1] == owner):
            for own, value in zip(settings, rows[match[0]], strict=True):
                if not pd.isna(value):
                    own.append(setting_text(match[2], value))
        joined = [" ".join(sorted(set(own))) or None for own in settings]
        columns[column] = pd.Series(joined, rows.index, object)
    return rows.assign(**columns)
