"""The members of a pooled row: the nodes, pairs, groups or paths that all ran the same point."""

import re
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.analysis.table import grouping, nodes
from runner.model.axes import ENDS, LOCATION
from runner.model.groups import OF_NODES
from runner.model.units import counted
from runner.model.wording import joined
from runner.results.saved import to_rows

MEMBER_AXES = (*LOCATION, *ENDS)


class Member(NamedTuple):
    noun: str  # node, pair, group or path
    ends: tuple[str, ...]  # the two nodes of a pair or the two ranks of a path, or else one name

    @property
    def name(self) -> str:
        return (" → " if self.noun == "path" else " - ").join(self.ends)


def members_of(rows: pd.DataFrame) -> list[Member]:
    """Return each row's member."""
    columns = ["group", *MEMBER_AXES]
    numbers = grouping.codes(rows, columns)
    firsts = to_rows(rows[columns].iloc[grouping.first_rows(numbers)])
    distinct = [_member(**row) for row in firsts]
    return [distinct[number] for number in numbers]


def _member(
    group: str | None,
    host_names: str | None,
    group_index: int | None,
    src: str | None,
    dst: str | None,
) -> Member:
    hosts = nodes.split(host_names)
    node = f"{hosts[0]} " if len(hosts) == 1 else ""
    if src is not None and dst is not None:
        return Member("path", tuple(node + end for end in _ends_of_a_path(src, dst)))
    if group_index is not None and group not in OF_NODES:
        # Rails and blocks share their nodes with each other, so they go by their number.
        return Member("group", (f"{node}{group or 'group'} {group_index}",))
    if len(hosts) == 1:
        return Member("node", hosts)
    if len(hosts) == 2:
        return Member("pair", hosts)
    return Member("group", (joined(hosts),))


def _ends_of_a_path(src: str, dst: str) -> list[str]:
    """A total has both ends in `src`. A copy to or from the host goes by its one device."""
    ends = src.split("+") if "+" in src else [src, dst]
    devices = [end for end in ends if end != "host"] or ends
    return [f"rank {end}" if end.isdecimal() else end for end in devices]


def with_any_rank(ends: "pd.Series[str]") -> "pd.Series[str]":
    """Replace each rank's number in a column of ends by the word `rank`."""
    unnumbered = {end: re.sub(r"\d+", "rank", end) for end in ends.dropna().unique()}
    return ends.map(unnumbered).astype(ends.dtype)


def how_many(counts: npt.ArrayLike, noun: str) -> str:
    """Say what some pooled rows are medians of: `136 pairs`, `up to 136 pairs`, or nothing."""
    least, most = int(np.min(counts)), int(np.max(counts))
    if most == 1:
        return ""
    if least < most:
        return f"up to {counted(most, noun)}"
    return counted(most, noun)
