"""Rows that measure a pair: two GPUs, or two nodes."""

import pandas as pd

from runner.analysis.table import grouping, row_kinds
from runner.analysis.table.selection import rows_where
from runner.model.axes import ENDS, LOCATION, PROVENANCE, SIZE_AXES

_LIBRARY_AXES = ["library_version", "library_env"]


def device_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """Return the uncontended copies between two ranks, with the columns `a` (source) and `b`.

    The total of both directions stands for its pair where a log gives neither direction by itself.
    """
    uncontended = table["variant"].fillna("alone").str.match("alone|bidirectional")
    rows = table[(table["operation"] == "device_to_device") & uncontended]
    one_way = rows["src"].str.fullmatch(r"\d{1,6}") & rows["dst"].str.fullmatch(r"\d{1,6}")
    kinds = grouping.codes(rows, axes_of_like_device_pairs(rows))
    has_directions = one_way.groupby(kinds).transform("any")
    ends_of_total = rows["src"].str.extract(r"^(\d{1,6})\+(\d{1,6})$")
    rows = rows.assign(
        a=ends_of_total[0].fillna(rows["src"]), b=ends_of_total[1].fillna(rows["dst"])
    )
    stands_for_a_pair = one_way | (ends_of_total[0].notna() & ~has_directions)
    return rows[stands_for_a_pair & (rows["a"] != rows["b"])]


def node_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """Return the collectives over exactly two nodes, with the columns `a` and `b`."""
    rows = rows_where(table, table["host_names"].str.fullmatch(r"\S+ \S+") & table["src"].isna())
    ends = [sorted(names.split()) for names in rows["host_names"]]
    rows = rows.assign(a=[end[0] for end in ends], b=[end[1] for end in ends])
    return rows[rows["a"] != rows["b"]]


def axes_of_like_device_pairs(table: pd.DataFrame) -> list[str]:
    """Return the axes in which two pairs of GPUs must agree to be compared."""
    return grouping.axes_but(table, [*ENDS, "numa_node", *incidental_axes(table)])


def axes_of_like_node_pairs(table: pd.DataFrame) -> list[str]:
    """Return the axes in which two pairs of nodes must agree to be compared."""
    return grouping.axes_but(table, [*LOCATION, *PROVENANCE, *incidental_axes(table)])


def incidental_axes(table: pd.DataFrame) -> list[str]:
    """Return the library axes that in these logs are a trait of the hosts, and not a setting.

    If one node's log shows an older NCCL, that may be why the node is slow, so the node must still
    be compared. A version is a setting only where the same hosts ran with several.
    """
    if (table["source"] == "busbench").any() or not grouping.varying(table, _LIBRARY_AXES):
        return []
    given = grouping.axes_but(table, [*PROVENANCE, *_LIBRARY_AXES])
    rows = row_kinds.measured(table)
    return [axis for axis in _LIBRARY_AXES if not grouping.distinguishing(rows, [axis], given)]


def is_retest(table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows of pairs that were measured again alone."""
    return table["alone"].fillna(False).astype(bool)


def after_retests(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with each retest in the place of the pair's first measurement."""
    retest = is_retest(table)
    if not retest.any():
        return table
    replaced = times_alone(table).notna() & ~retest & (table["status"] == "ok")
    return table.assign(alone=table["alone"].mask(retest))[~replaced]


def times_alone(table: pd.DataFrame) -> "pd.Series[float]":
    """Return for each row its point's time when it was measured again alone, if it was."""
    points = grouping.codes(table, [*grouping.axes_but(table, ["alone"]), *SIZE_AXES])
    return table["time_s"].where(is_retest(table)).groupby(points).transform("min")
