"""Name where each row ran, so that the name is the same in any allocation that has those nodes."""

import pandas as pd

from runner.analysis.table import grouping, nodes, pairs
from runner.model import groups
from runner.model.axes import LOCATION
from runner.results.saved import FOLDER, NODES


def named_by_nodes(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `Saved.located` with a `host_names` and a `group_index` that can match.

    A retest takes the place of its first measurement.
    """
    rows = pairs.after_retests(rows)
    places = rows[NODES].mask(_ran_on_any_node(rows))
    in_order = {names: " ".join(sorted(nodes.split(names))) for names in places.dropna().unique()}
    rows = rows.assign(host_names=places.map(in_order).astype("str"))
    return rows.assign(group_index=_index_within_its_nodes(rows))


def _ran_on_any_node(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark a run's rows if a scheduler spread them over nodes. The next run's get other nodes."""
    node_counts = rows["measured_on"].groupby(rows[FOLDER]).transform("nunique")
    return rows["host_names"].isna() & (node_counts > 1)


def _index_within_its_nodes(rows: pd.DataFrame) -> "pd.Series[int]":
    """A saved `group_index` counts through the whole allocation, and so moves with other nodes.

    A node or a pair needs no number. Blocks that share their nodes are counted within those nodes.
    """
    is_named = rows["host_names"].notna()
    index = rows["group_index"].mask(is_named & rows["group"].isin(groups.OF_NODES))
    is_sized = is_named & rows["group"].isin(groups.SIZED)
    if not is_sized.any():
        return index
    same_nodes = grouping.codes(rows, [*grouping.axes_but(rows, LOCATION), "host_names"])
    within = index.groupby(same_nodes).rank("dense") - 1
    return index.mask(is_sized, within.astype(index.dtype))
