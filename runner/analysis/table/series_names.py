"""Name series: as shortly as a table's headings need, and as a user's `labels` say."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from runner.analysis.table import grouping
from runner.model.axes import ARGUMENTS, ENDS, OWN
from runner.model.figure.names import Names


def shortest(firsts: pd.DataFrame, axes: Sequence[str]) -> list[str]:
    """Return a name for each row that says only what tells it from the other rows.

    With `ring` on two executors beside `library`, these are `ring, local`, `ring, mapped` and
    `library`. A user's operation beside them has no strategy, and goes by its own name.
    """
    if not axes:
        return [""] * len(firsts)
    in_turn = sorted(axes, key=lambda axis: axis != "strategy")
    said: list[set[str]] = [set() for _ in range(len(firsts))]
    for count, axis in enumerate(in_turn):
        values = pd.Series(grouping.codes(firsts, [axis]))
        still_alike = grouping.codes(firsts, in_turn[:count])
        for row in np.flatnonzero(values.groupby(still_alike).transform("nunique") > 1):
            said[row] |= set(ENDS) if axis in ENDS else {axis}
    names = []
    for own, cells in zip(said, firsts[list(axes)].to_numpy(object), strict=True):
        present = {axis: cell for axis, cell in zip(axes, cells, strict=True) if not pd.isna(cell)}
        telling = [axis for axis in present if axis in own] or list(present)[:1]
        names.append(grouping.label({axis: present[axis] for axis in telling}) or "default")
    return names


def contexts(firsts: pd.DataFrame, axes: Sequence[str]) -> list[str]:
    """Return each series' strategy or operation with its arguments, if `axes` name some of that.

    A name may lack the rest, and a label may refer to it all the same.
    """
    columns = []
    for owner, arguments in ARGUMENTS.items():
        if any(axis.removeprefix(OWN).startswith(owner) for axis in axes):
            columns += [owner, arguments]
    return list(grouping.labels(firsts, columns))


def of_rows(table: pd.DataFrame, axes: Sequence[str], names: Names) -> grouping.Labels:
    """Return `grouping.labels`, renamed."""
    numbers = grouping.codes(table, axes)
    firsts = table.iloc[grouping.first_rows(numbers)]
    new = names.all_renamed(list(grouping.labels(firsts, axes)), contexts(firsts, axes))
    return np.array(new, dtype=object)[numbers]
