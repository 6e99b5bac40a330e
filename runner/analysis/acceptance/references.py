"""The least that a row should give where no rule says: a published limit, or half its links' rate.

Only rows that should fill a link have one: large, with GPUs to themselves, and by the usual way.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path as FilePath
from typing import Any, NamedTuple

import pandas as pd
import yaml

from runner.model import groups
from runner.model.columns import TRACED, Row
from runner.model.machine import SWITCH, Machine, Path
from runner.model.units import format_number
from runner.results.saved import to_rows

# Healthy links carry 0.7 to 0.95 of their nominal rate, so one at half its width stays below this.
_SHARE = 0.5
_COPY_BYTES = 64 << 20
_COLLECTIVE_BYTES = 1 << 30
_BYTES_A_RANK = 2 << 20  # with less, a large job's time is mostly latency
_PUBLISHED_BYTES = 8 << 30
_PUBLISHED_GPUS = 8
_TUNED = re.compile(r"ALGO|PROTO|CHANNELS|CTAS|NVLS|_DISABLE")
_COLUMNS = """
    operation ranks hosts src dst link_gb_s hardware size_bytes library_env group origin nodes
""".split()  # noqa: SIM905


class Reference(NamedTuple):
    column: str
    limit: float
    source: str


@cache
def published(hardware: str | None) -> dict[str, Any]:
    entries = yaml.safe_load(FilePath(__file__).with_name("published.yaml").read_bytes())
    return next((each for each in entries if re.fullmatch(each["hardware"], hardware or "")), {})


def of(
    rows: pd.DataFrame, machines: Mapping[str, Mapping[str, Machine]]
) -> Iterator[tuple[Any, Reference]]:
    """By the rows' labels. They have the columns `origin`, their folder, and `nodes`."""
    rows = rows[(rows["placement"] == "dedicated") & (rows["straggler_delay_s"].fillna(0) == 0)]
    rows = rows[rows["overlap"].isna() & (rows["source"] != TRACED)]
    sizes = rows["size_bytes"].fillna(0)
    between = rows["operation"] == "device_to_device"
    copies = rows["operation"].isin(["host_to_device", "device_to_host"]) | between
    copies &= rows["transfer"] == between.map({True: "peer", False: "pinned"})
    copies &= rows["variant"].isin(["alone", "alone_read"]) & (sizes >= _COPY_BYTES)
    reductions = (rows["operation"] == "all_reduce") & rows["strategy"].isin(["library", "nccl"])
    reductions &= (rows["ranks"].fillna(0) > 1) & (rows["backend"] != "gloo")
    reductions &= sizes >= (rows["ranks"].fillna(0) * _BYTES_A_RANK).clip(lower=_COLLECTIVE_BYTES)
    for chosen, find in ((copies, _of_a_copy), (reductions, _of_an_all_reduce)):
        own = rows.loc[chosen.fillna(False), _COLUMNS]
        for label, row in zip(own.index, to_rows(own), strict=True):
            known = machines.get(row["origin"], {})
            nodes = [known[name] for name in (row["nodes"] or "").split() if name in known]
            if reference := find(row, nodes if len(nodes) == (row["hosts"] or 1) else []):
                yield label, reference


def _of_a_copy(row: Row, nodes: Sequence[Machine]) -> Reference | None:
    link, entry = row["link_gb_s"], published(row["hardware"])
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
    entry, ranks = published(row["hardware"]), row["ranks"] / row["hosts"]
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
    rate, name = min([*bounds, *[(switched, "NVLink")] * (ranks > 1)], key=lambda bound: bound[0])
    return _from_a_link("busbw_gb_s", rate, name)


def _network_gb_s(node: Machine, ranks: float, beside_others: bool) -> float:
    """What a node's cards give to `ranks` of its GPUs, each of which uses one at most."""
    cards = node.fastest_cards()
    sharing = max(len(node.gpus), ranks) if beside_others else ranks
    return (cards[0].gb_s or 0) * min(len(cards), sharing) * ranks / sharing if cards else 0


def _from_the_table(column: str, entry: Mapping[str, Any], figure: str) -> Reference:
    return Reference(column, entry[figure], f"{entry['source']}: {entry['conditions']}")


def _from_a_link(column: str, gb_s: float | None, name: str) -> Reference | None:
    if not gb_s:
        return None
    return Reference(column, gb_s * _SHARE, f"half of the {format_number(gb_s)} GB/s {name}")
