"""Each row's reference, which applies without rules, or else what is missing for one.

Only a row that should fill a link has one: it is in one piece, has its GPUs to itself, and is not
tuned.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from runner.analysis.acceptance import collectives, copies, fabric, network
from runner.analysis.acceptance.reference import Missing, Reference
from runner.analysis.table import grouping
from runner.analysis.table.nodes import split
from runner.analysis.table.selection import rows_where
from runner.model import families
from runner.model.axes import ENDS, SIZE_AXES
from runner.model.columns import TRACED, Row
from runner.model.machine import Machine
from runner.model.network import PERFTEST
from runner.results.saved import FOLDER, NODES, to_rows

References = Mapping[Any, Reference | Missing]  # by a row's index label
_Finder = Callable[[Row, Sequence[Machine]], Reference | Missing | None]

HOST_COPIES = ("host_to_device", "device_to_host")
# `best_gb_s` is the highest rate of the row's run, at any size and between any of its GPUs.
_COLUMNS = [
    *("operation", "variant", "strategy", "transfer", "backend", "source", "timing", "hardware"),
    *("ranks", "hosts", "src", "dst", "dtype", "reduce_op", "library_env", "library_version"),
    *("size_bytes", "requested_bytes", "time_s", "algbw_gb_s", "busbw_gb_s", "best_gb_s"),
    *("link_gb_s", FOLDER, NODES),
]


def references_of(rows: pd.DataFrame, machines: Mapping[str, Mapping[str, Machine]]) -> References:
    cards = rows_where(rows, rows["source"] == PERFTEST)
    of_cards = dict(zip(cards.index, map(network.of_one_card, to_rows(cards)), strict=True))
    rows = _undisturbed(rows)
    if rows.empty:
        return of_cards
    found = {}
    for chosen, find in _finders(rows):
        for label, row in zip(chosen.index, to_rows(chosen), strict=True):
            known = machines.get(row[FOLDER], {})
            nodes = [known[name] for name in split(row[NODES]) if name in known]
            all_are_known = len(nodes) == (row["hosts"] or 1)
            if reference := find(row, nodes if all_are_known else []):
                found[label] = reference
    return found | of_cards


def _undisturbed(rows: pd.DataFrame) -> pd.DataFrame:
    is_kept = (rows["placement"] == "dedicated") & (rows["straggler_delay_s"].fillna(0) == 0)
    is_kept &= rows["overlap"].isna() & (rows["source"] != TRACED)
    is_kept &= rows["block_bytes"].isna() & rows["sms"].isna() & rows["tuner"].isna()
    is_kept &= (rows["size_bytes"].fillna(0) > 0) & (rows["algbw_gb_s"].fillna(0) > 0)
    return rows_where(rows, is_kept)


def _finders(rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, _Finder]]:
    """Yield the rows of each kind, with the function that finds their references."""
    hosts = rows["hosts"].fillna(0)
    is_collective = rows["operation_family"] == families.COLLECTIVES
    yield rows_where(rows, is_collective & (hosts > 1)), network.reference_of

    runs = grouping.codes(rows, [FOLDER, *grouping.axes_but(rows, ENDS)])
    rates = rows["busbw_gb_s"].fillna(rows["algbw_gb_s"])
    rows = rows.assign(best_gb_s=rates.groupby(runs).transform("max"))
    to_the_host = _from_the_best_memory(rows_where(rows, rows["operation"].isin(HOST_COPIES)))
    yield to_the_host[_COLUMNS], copies.of_a_host_copy
    # nvbandwidth copies between nodes only where NVLink joins them.
    is_direct = (hosts <= 1) | (rows["source"] == "nvbandwidth")
    between_gpus = (rows["operation"] == "device_to_device") & is_direct
    yield rows.loc[between_gpus, _COLUMNS], copies.of_a_peer_copy
    communicates = (rows["ranks"].fillna(2) > 1) & (rows["busbw_gb_s"].fillna(1) > 0)
    within_a_node = rows[is_collective & communicates & (hosts == 1)]
    yield within_a_node.filter([*_COLUMNS, fabric.SETUP]), collectives.reference_of


def _from_the_best_memory(rows: pd.DataFrame) -> pd.DataFrame:
    """Of a copy that ran from several NUMA nodes, keep the fastest. A far one shows no fault."""
    if rows["numa_node"].nunique() < 2:
        return rows
    alike = grouping.codes(rows, [FOLDER, *grouping.axes_but(rows, ["numa_node"]), *SIZE_AXES])
    return rows[rows["algbw_gb_s"] == rows["algbw_gb_s"].groupby(alike).transform("max")]
