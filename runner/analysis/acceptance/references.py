"""A row's reference: a published limit, or half the rate of its links. It applies without rules.

Only a row that should fill a link has one: it is large and in one piece, has its GPUs to itself,
and is not tuned.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path as FilePath
from typing import Any, NamedTuple

import pandas as pd
import yaml

from runner.analysis.table.nodes import split
from runner.model import groups
from runner.model.columns import TRACED, Row
from runner.model.machine import SWITCH, Machine, Path
from runner.model.units import format_number
from runner.results.saved import FOLDER, NODES, to_rows

# Healthy links carry 0.7 to 0.95 of their nominal rate, so one at half its width stays below this.
_SHARE = 0.5
_COPY_BYTES = 64 << 20
_COLLECTIVE_BYTES = 1 << 30
_BYTES_A_RANK = 2 << 20  # with less, a large job's time is mostly latency
_PUBLISHED_BYTES = 8 << 30
_PUBLISHED_GPUS = 8
_TUNED = re.compile(r"ALGO|PROTO|CHANNELS|CTAS|NVLS|_DISABLE")
_COLUMNS = [
    *("operation", "ranks", "hosts", "src", "dst", "link_gb_s", "hardware", "size_bytes"),
    *("library_env", "group", FOLDER, NODES),
]


class Reference(NamedTuple):
    column: str
    limit: float
    source: str


@cache
def published(hardware: str | None) -> dict[str, Any]:
    entries = yaml.safe_load(FilePath(__file__).with_name("published.yaml").read_bytes())
    return next((each for each in entries if re.fullmatch(each["hardware"], hardware or "")), {})


def references_of(
    rows: pd.DataFrame, machines: Mapping[str, Mapping[str, Machine]]
) -> Iterator[tuple[Any, Reference]]:
    """Yield the index label and the reference of each row that has one."""
    rows = rows[(rows["placement"] == "dedicated") & (rows["straggler_delay_s"].fillna(0) == 0)]
    rows = rows[rows["overlap"].isna() & (rows["source"] != TRACED)]
    rows = rows[rows["block_bytes"].isna() & rows["sms"].isna()]
    sizes = rows["size_bytes"].fillna(0)
    between = rows["operation"] == "device_to_device"
    copies = rows["operation"].isin(["host_to_device", "device_to_host"]) | between
    copies &= rows["transfer"] == between.map({True: "peer", False: "pinned"})
    copies &= rows["variant"].isin(["alone", "alone_read"]) & (sizes >= _COPY_BYTES)
    reductions = (rows["operation"] == "all_reduce") & rows["strategy"].isin(["library", "nccl"])
    reductions &= (rows["ranks"].fillna(0) > 1) & (rows["backend"] != "gloo")
    reductions &= sizes >= (rows["ranks"].fillna(0) * _BYTES_A_RANK).clip(lower=_COLLECTIVE_BYTES)
    for chosen, find in ((copies, _of_a_copy), (reductions, _of_an_all_reduce)):
        candidates = rows.loc[chosen.fillna(False), _COLUMNS]
        for label, row in zip(candidates.index, to_rows(candidates), strict=True):
            known = machines.get(row[FOLDER], {})
            nodes = [known[name] for name in split(row[NODES]) if name in known]
            all_are_known = len(nodes) == (row["hosts"] or 1)
            if reference := find(row, nodes if all_are_known else []):
                yield label, reference


def _of_a_copy(row: Row, nodes: Sequence[Machine]) -> Reference | None:
    link = row["link_gb_s"]
    entry = published(row["hardware"])
    if row["operation"] != "device_to_device":
        if entry and (not link or link > entry["host"]):  # a slower slot cannot give it
            return _from_the_table("algbw_gb_s", entry, "host")
        return _from_a_link("algbw_gb_s", link, "link to the host")
    if (row["hosts"] or 1) > 1:
        return None
    # Boards of fewer GPUs have the same names, and narrower links between two of them.
    whole_board = (row["ranks"] or 0) >= _PUBLISHED_GPUS
    if "peer" in entry and (whole_board or (link or 0) > entry["peer"]):
        return _from_the_table("algbw_gb_s", entry, "peer")
    ends = [int(end) for end in (row["src"], row["dst"]) if str(end).isdecimal()]
    known = nodes and len(ends) == 2 and max(ends) < len(nodes[0].gpus)
    if known and nodes[0].path(*ends) > Path.PCIE:  # between host bridges anything is usual
        return None
    return _from_a_link("algbw_gb_s", link, "link between the GPUs")


def _of_an_all_reduce(row: Row, nodes: Sequence[Machine]) -> Reference | None:
    if _TUNED.search(row["library_env"] or "") or not row["hosts"]:
        return None
    entry = published(row["hardware"])
    ranks = row["ranks"] / row["hosts"]  # on each node
    as_published = (
        row["hosts"] == 1 and ranks == _PUBLISHED_GPUS and row["group"] not in groups.SIZED
    )
    if entry and as_published and row["size_bytes"] >= _PUBLISHED_BYTES:
        return _from_the_table("busbw_gb_s", entry, "all_reduce")
    if not (gpus := [gpu for node in nodes for gpu in node.gpus]):
        return None
    switched = min(gpu.nvlink_gb_s.get(SWITCH, 0) for gpu in gpus)
    if row["hosts"] == 1:
        return _from_a_link("busbw_gb_s", switched, "NVLink")
    beside_others = row["group"] in (groups.RAIL, *groups.SIZED)
    network = min(_network_gb_s(node, ranks, beside_others) for node in nodes)
    to_cards = ranks * min(gpu.pcie_gb_s or 0 for gpu in gpus)
    bounds = [(network, "network"), (to_cards or network, "PCIe")]
    if ranks > 1:
        bounds.append((switched, "NVLink"))
    rate, name = min(bounds, key=lambda bound: bound[0])
    return _from_a_link("busbw_gb_s", rate, name)


def _network_gb_s(node: Machine, ranks: float, beside_others: bool) -> float:
    """Return what a node's cards give to `ranks` of its GPUs. A GPU uses one card at most."""
    cards = node.fastest_cards()
    if not cards:
        return 0
    sharing = max(len(node.gpus), ranks) if beside_others else ranks
    return (cards[0].gb_s or 0) * min(len(cards), sharing) * ranks / sharing


def _from_the_table(column: str, entry: Mapping[str, Any], figure: str) -> Reference:
    return Reference(column, entry[figure], f"{entry['source']}: {entry['conditions']}")


def _from_a_link(column: str, gb_s: float | None, name: str) -> Reference | None:
    if not gb_s:
        return None
    return Reference(column, gb_s * _SHARE, f"half of the {format_number(gb_s)} GB/s {name}")
