"""Name the series that a figure or a table cannot show, so that none is dropped unseen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from runner.analysis.table import grouping
from runner.model.axes import SIZE_AXES
from runner.report.plotting import scheme

_MOST_NAMED = 12
# A row that was not measured may lack the other axes, which are settled only as a point runs.
_OF_A_PLAN = ("operation", "variant", "strategy", "strategy_params", "transfer", "ranks")


def notes(
    rows: pd.DataFrame, kept: pd.DataFrame, why: str, axes: Sequence[str] | None = None
) -> list[str]:
    """Return a note of the curves that have no row in `kept`, if there are any.

    `kept` is a part of `rows`. The `axes` tell the curves apart.
    """
    if len(kept) == len(rows):
        return []
    axes = grouping.axes_but(rows, ["repeat"]) if axes is None else axes
    names = _names_of_the_lost(rows, rows.index.isin(kept.index), axes)
    if not names:
        return []
    text = "; ".join(map(scheme.current().names.renamed, names[:_MOST_NAMED]))
    if len(names) > _MOST_NAMED:
        text += f"; and {len(names) - _MOST_NAMED:,} more"
    return [f"Left out {why}: {text}"]


def of_points(rows: pd.DataFrame, kept: pd.DataFrame, why: str) -> list[str]:
    """Like `notes`, but a curve that has lost only some of its sizes is named too."""
    return notes(rows, kept, why, [*grouping.axes_but(rows, ["repeat"]), *SIZE_AXES])


def of_unmeasured(measured: pd.DataFrame, unmeasured: pd.DataFrame) -> list[str]:
    """Return a note of the series that were planned, and of which no point was measured."""
    if unmeasured.empty:
        return []
    rows = pd.concat([measured, unmeasured], ignore_index=True)
    rows = rows.assign(transfer=rows["transfer"].where(rows["strategy"].isna()))
    return notes(rows, rows[: len(measured)], "as failed or unsupported", _OF_A_PLAN)


def _names_of_the_lost(rows: pd.DataFrame, is_kept: np.ndarray, axes: Sequence[str]) -> list[str]:
    """Name each by as few axes as will do: `tree`, and not `tree, 2 ranks` and `tree, 4 ranks`."""
    axes = grouping.fewest(rows, axes)
    choices = [[axis] for axis in axes] + [axes[:count] for count in range(2, len(axes) + 1)]
    is_told = is_kept.copy()
    names: list[str] = []
    for chosen in choices:
        if len(chosen) == 1 and rows[chosen[0]][~is_told].isna().all():
            continue  # an empty cell is no name
        groups = grouping.codes(rows, chosen)
        is_lost = ~np.isin(groups, groups[is_kept]) & ~is_told
        names += dict.fromkeys(grouping.labels(rows[is_lost], chosen))
        is_told |= is_lost
    return names
