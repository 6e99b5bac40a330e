"""The rate that a copy or a load could reach at best, as the same run measured it."""

from typing import NamedTuple

import pandas as pd

from runner.analysis.table.scatter import TIE
from runner.model.columns import Row
from runner.model.units import format_number

_LEAST_BYTES = 16 << 20  # a smaller copy does not fill a link
_SAME_PLACE = ("hardware", "host_names", "run")


class Ceiling(NamedTuple):
    name: str  # as in "92% of the disk's"
    gb_s: float

    def share_text(self, gb_s: float) -> str:
        share = gb_s / self.gb_s
        relation = f"{share:.0%} of" if share <= TIE else "more than"
        return f"{relation} {self.name} {format_number(self.gb_s)} GB/s"


def plain_copies(rows: pd.DataFrame, operation: str) -> pd.DataFrame:
    """Return an operation's large DMA copies in one piece, which had their link to themselves."""
    mode = "pinned" if "host" in operation else "peer"
    rows = rows[(rows["operation"] == operation) & (rows["transfer"] == mode)]
    rows = rows[rows["block_bytes"].isna() & rows["overlap"].isna()]
    return rows[(rows["variant"] == "alone") & (rows["size_bytes"] >= _LEAST_BYTES)]


def of_the_link(rows: pd.DataFrame, row: Row, operation: str) -> Ceiling | None:
    """Return the rate of a DMA copy in one piece over the row's link, or else its nominal rate."""
    plain = plain_copies(rows, operation)
    ends = [end for end in ("src", "dst") if row[end] is not None]
    if gb_s := _best_rate(plain, row, [*_SAME_PLACE, *ends]):
        return Ceiling(f"a one-piece {plain['transfer'].iloc[0]} copy's", gb_s)
    return Ceiling("the link's nominal", row["link_gb_s"]) if row["link_gb_s"] else None


def of_the_disk(rows: pd.DataFrame, row: Row) -> Ceiling | None:
    gb_s = _best_rate(rows[rows["operation"] == "disk_read"], row, [*_SAME_PLACE, "file"])
    return Ceiling("the disk's", gb_s) if gb_s else None


def _best_rate(rows: pd.DataFrame, like: Row, axes: list[str]) -> float | None:
    for axis in axes:
        rows = rows[rows[axis].isna() if like[axis] is None else rows[axis] == like[axis]]
    return float(rows["algbw_gb_s"].max()) if len(rows) else None
