"""Bring a table of an earlier release, or of another tool, into today's shape.

Releases only add columns. An older table gets each new column empty, or derived from the columns
that the table does have.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from runner.model import families, secrets
from runner.model.axes import tags
from runner.model.collectives import BARRIER, COLLECTIVES
from runner.model.columns import COLUMNS, FIRST_COLUMNS, PREDICTED, RATES
from runner.model.rank_map import STREAMS, TURNS

# Instances and not names, since pandas is slow to look a type up by its name.
DTYPES: dict[type, Any] = {
    str: pd.StringDtype(na_value=np.nan),
    int: pd.Int64Dtype(),
    float: np.dtype("float64"),
    bool: pd.BooleanDtype(),
}

# For rows without an `operation_family`: older ones, imported ones, and those of a replay.
_FAMILY_OF_OPERATION = {
    **dict.fromkeys(COLLECTIVES, families.COLLECTIVES),
    **dict.fromkeys(("host_to_device", "device_to_host"), families.COPIES),
    **dict.fromkeys(("device_to_device", "device_local"), families.COPIES),
    **dict.fromkeys(("host_device_latency", "device_to_device_latency"), families.LATENCY),
    BARRIER.name: families.LATENCY,
    **dict.fromkeys(("file_to_device", "disk_read"), families.FILES),
    "memcpy": families.MEMCPY,
    "tour": families.TOUR,
}
# A table without these columns is from before their keys, so its rows ran without those keys.
_KNOWN_IF_LACKING = ("block_bytes", "sms", "sharing", "virtual_nodes", "topology")
# One release added all of these. Users may have given the first four to columns of their own.
_EVERYDAY_NAMES = ("topology", "steps", "hops", "measured_on")
_ADDED_WITH_THEM = ("bound_s", "bound_share", "busiest_link", "busiest_link_bytes")


def users_columns(names: Collection[str]) -> dict[str, str]:
    """Return new names for the columns that a user added to a file before the format had them."""
    is_whole = set(FIRST_COLUMNS) <= set(names)
    if not is_whole or any(name in names for name in _ADDED_WITH_THEM):
        return {}
    return {name: f"own_{name}" for name in _EVERYDAY_NAMES if name in names}


def upgraded(table: pd.DataFrame) -> pd.DataFrame:
    """Return any table of results in today's shape."""
    return with_derived_cells(with_every_column(table))


def with_every_column(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with each column of today's format, in its type."""
    wanted = {name: DTYPES[kind] for name, kind in COLUMNS.items()}
    wanted |= dict.fromkeys(tags(table.columns), DTYPES[str])
    present = table.dtypes.to_dict()
    lacking = {
        name: _empty(kind, len(table)) for name, kind in wanted.items() if name not in present
    }
    if mistyped := {name: kind for name, kind in wanted.items() if present.get(name, kind) != kind}:
        table = table.astype(mistyped)
    if lacking:
        attrs = table.attrs
        table = pd.concat([table, pd.DataFrame(lacking, table.index, copy=False)], axis=1)
        table.attrs = attrs
    in_order = list(dict.fromkeys([*COLUMNS, *present]))
    return table.copy(deep=False) if list(table.columns) == in_order else table[in_order]


def _empty(dtype: Any, length: int) -> Any:
    return pd.array([None], dtype).repeat(length)


def with_derived_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Fill the empty cells that follow from others. The table must have every column."""
    # Offload rows are sized by a problem size, `n`.
    is_sized_in_bytes = table["n"].isna() & (table["size_bytes"].fillna(0) > 0)
    table = table.assign(
        # Points are told apart by the size that was asked for. By default it is the size that ran.
        requested_bytes=table["requested_bytes"].fillna(
            table["size_bytes"].where(is_sized_in_bytes)
        ),
        # A row with an interval is a prediction, even if its `source` says otherwise.
        source=table["source"].mask(table["time_low_s"].notna(), PREDICTED),
        operation_family=families_of(table),
        sharing=_sharing_of(table),
    )
    # Earlier releases gave rates to a collective on one rank, which sends nothing.
    is_alone = is_of_one_rank(table)
    if not is_alone.any():
        return table
    return table.assign(**{name: table[name].mask(is_alone) for name in RATES})


def is_of_one_rank(table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the collectives that ran on one rank."""
    return (table["operation_family"] == families.COLLECTIVES) & (table["ranks"].fillna(0) == 1)


def _sharing_of(table: pd.DataFrame) -> "pd.Series[str]":
    """Before rows said how their ranks shared a GPU, processes always took turns."""
    lacks_it = table["sharing"].isna() & (table["placement"] == "shared")
    if not lacks_it.any():
        return table["sharing"]
    in_processes = table["executor"].isin(["mapped", "distributed"]) | (table["backend"] == "nccl")
    sharing = table["sharing"].mask(lacks_it & (table["executor"] == "local"), STREAMS)
    return sharing.mask(lacks_it & in_processes, TURNS)


def families_of(table: pd.DataFrame) -> "pd.Series[str]":
    """Return each row's family: the one that it was saved with, or else its operation's.

    An operation that is not in our table, such as a user's, goes by the columns that it filled.
    """
    declared = table["operation_family"].where(table["operation_family"].isin(families.ALL))
    if declared.notna().all():
        return declared
    is_imported = table["source"].fillna("busbench") != "busbench"
    condition_by_family = {  # the first that holds decides
        families.OFFLOAD: table["n"].notna(),
        families.COLLECTIVES: table["busbw_gb_s"].notna(),
        # Our importers give this ending to OSU's and perftest's many latency tests.
        families.LATENCY: is_imported & table["operation"].str.endswith("_latency"),
        families.COPIES: table["src"].notna(),
    }
    by_columns = np.select(
        list(condition_by_family.values()), list(condition_by_family), families.OPERATIONS
    )
    by_name = table["operation"].map(_FAMILY_OF_OPERATION).astype("str")
    return declared.fillna(by_name).fillna(pd.Series(by_columns, table.index, "str"))


def with_rates(table: pd.DataFrame) -> pd.DataFrame:
    """Compute the rates of collectives' rows that have only a size and a time."""
    lacking = table["algbw_gb_s"].isna() & (table["size_bytes"].fillna(0) > 0)
    for name in COLLECTIVES.keys() & set(table["operation"][lacking]):
        collective = COLLECTIVES[name]
        rows = table[lacking & (table["operation"] == name)]
        algbw = rows["size_bytes"].astype(float) / rows["time_s"] / 1e9
        ranks = rows["ranks"].astype(float).where(lambda count: count > 0)
        bus_factor = np.nan if collective.uneven else ranks.map(collective.bus_factor)
        table = table.fillna({"algbw_gb_s": algbw, "busbw_gb_s": algbw * bus_factor})
    return table


def upgraded_environment(facts: dict[str, Any]) -> dict[str, Any]:
    """Mask the secrets that earlier releases saved, so that they reach no page."""
    masked: dict[str, Any] = secrets.masked_json(facts)
    return masked


def upgraded_job(config: Mapping[str, Any]) -> dict[str, Any]:
    """Give a saved job's config the values that it ran with before their keys existed."""
    return {"launch": "per_step", **config}


def with_planned_axes(
    row: dict[str, Any], planned: Mapping[str, Any], missing: list[str]
) -> dict[str, Any]:
    """Give a saved row the planned point's value in each axis that its table had no column for."""
    row = row | {axis: planned.get(axis) for axis in missing if axis not in _KNOWN_IF_LACKING}
    if "overlap" in missing and not row["compute_s"]:
        row["overlap"] = None  # it ran without computation, whatever is asked for now
    return row


def rows_for_each_value(
    rows: pd.DataFrame, missing: list[str], shared: list[str], other: pd.DataFrame
) -> pd.DataFrame:
    """Repeat rows that were saved without the `missing` axes, for each value that `other` has.

    A column that a table lacks matches any value in a comparison. `shared` are the axes that both
    tables have.
    """
    missing = [axis for axis in missing if axis not in _KNOWN_IF_LACKING]
    if not missing or not shared:
        return rows
    values = other[[*shared, *missing]].drop_duplicates()
    return rows.drop(columns=missing).merge(values, "left", shared)
