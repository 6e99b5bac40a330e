"""Predicted rows beside measured ones: the rows that figures and tables show, and the fastest."""

import pandas as pd

from runner.analysis.performance.rankings import Ranking, rankings_of
from runner.analysis.table import grouping, row_kinds
from runner.model import groups
from runner.model.axes import BY_SIZE, LOCATION, PROVENANCE
from runner.model.figure.names import Names
from runner.results.saved import FOLDER, Saved

# Marks the rows that a folder holds besides its table: a run's predictions, a prediction's basis.
ADDED = "prediction:added"
# A predicted row continues a measured curve whatever the two have in these axes.
UNRECORDED = ("source", *LOCATION, "alone", "threads", *BY_SIZE, *PROVENANCE)
PREDICTED_TIME = "prediction:time_s"  # of a measured point
# These columns decide a time on a topology.
OF_A_SCHEDULE = ["topology", "operation", "strategy", "strategy_params", "root", "size_bytes"]


def rows_to_show(saved: Saved) -> pd.DataFrame:
    """Return the rows that have a time, predicted ones too, with the column `ADDED`."""
    own = row_kinds.timed(saved.located)
    predictions = row_kinds.timed(saved.predictions)
    if predictions.empty:
        return own
    of_the_runs = predictions[~predictions[FOLDER].isin(own[FOLDER])]
    rows = pd.concat([own.assign(**{ADDED: False}), of_the_runs], ignore_index=True)
    rows = with_the_basis(rows, saved.basis)
    return rows.assign(**{ADDED: rows[ADDED].isna() | (rows[ADDED] == 1)})


def with_the_basis(rows: pd.DataFrame, basis: pd.DataFrame) -> pd.DataFrame:
    """Add the measured curves that predictions rest on, unless `rows` have those runs already."""
    basis = row_kinds.measured(basis).assign(run=None, repeat=0, **{FOLDER: ""})
    if basis.empty:
        return rows
    measured = row_kinds.measured(rows)
    both = with_whole_nodes_joined(pd.concat([measured, basis], ignore_index=True))
    curves = pd.Series(grouping.codes(both, grouping.axes_but(both, UNRECORDED)))
    is_new = ~curves[len(measured) :].isin(curves[: len(measured)]).to_numpy()
    basis = basis[is_new].astype({"run": "str", "repeat": "Int64"})
    # Two folders of predictions may rest on the same run.
    is_first = ~basis.duplicated([*grouping.axes_of(basis), "size_bytes"])
    return pd.concat([rows, basis[is_first]], ignore_index=True)


def with_whole_nodes_joined(rows: pd.DataFrame) -> pd.DataFrame:
    """A group of whole nodes stands for a run on so many nodes, as it does for the prediction."""
    return rows.assign(group=rows["group"].mask(rows["group"].isin(groups.WHOLE_NODES)))


def rankings_apart(points: pd.DataFrame, names: Names | None = None) -> list[Ranking]:
    """Rank the measured points, and then the predicted ones. The two never compete.

    Predictions tie where their intervals overlap.
    """
    is_predicted = row_kinds.is_predicted(points)
    found = rankings_of(points[~is_predicted], names)
    if is_predicted.any():
        rows = points[is_predicted]
        found += rankings_of(rows.assign(run=rows[FOLDER]), names)  # `run` names a series
    return found


def deciding(points: pd.DataFrame, names: Names | None = None) -> list[Ranking]:
    """Return the rankings that name the fastest. Where measurements competed, those decide."""
    rankings = rankings_apart(points, names)
    firsts = points.loc[[ranking.rows[0] for ranking in rankings]]
    is_predicted = row_kinds.is_predicted(firsts).to_numpy()
    if not is_predicted.any():
        return rankings
    work = ["operation", "ranks", "hosts", "requested_bytes", "dtype", "hardware"]
    contests = grouping.codes(firsts, work)
    measured = set(contests[~is_predicted])
    return [
        ranking
        for ranking, contest, predicted in zip(rankings, contests, is_predicted, strict=True)
        if not (predicted and contest in measured)
    ]


def on_topologies(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the predictions that `predict --topology` made, but not the unsupported ones."""
    rows = row_kinds.timed(predictions)
    return rows[rows["topology"].notna()]


def with_predicted_times(points: pd.DataFrame, predicted: pd.DataFrame) -> pd.DataFrame:
    """Return the measured points that are predicted on their topology, with `PREDICTED_TIME`."""
    times = predicted.drop_duplicates(OF_A_SCHEDULE)[[*OF_A_SCHEDULE, "time_s"]]
    times = times.rename(columns={"time_s": PREDICTED_TIME})
    return points[row_kinds.has_a_bound(points)].merge(times, on=OF_A_SCHEDULE)
