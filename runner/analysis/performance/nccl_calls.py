"""What PyTorch adds to a call of NCCL, and which algorithms NCCL chose."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import pandas as pd

from runner.analysis.findings.summary import Level, Summary, span
from runner.analysis.performance.winners import TIE
from runner.analysis.table import grouping
from runner.model.columns import Row
from runner.model.units import counted, format_size, format_time
from runner.results.saved import to_rows

_LEADING = 2


def add(summary: Summary, points: pd.DataFrame) -> None:
    rows = points[points["backend"] == "nccl"]
    added = list(_dispatch(rows[~grouping.over_sockets(rows)]))
    summary.add("What PyTorch adds", Level.RESULT, added, leading=added[:_LEADING])
    chosen = list(_choices(rows[rows["nccl_algo"].notna()]))
    summary.add("What NCCL chose", Level.RESULT, chosen, leading=chosen[:_LEADING])


def _dispatch(rows: pd.DataFrame) -> Iterator[str]:
    """At the smallest size that both strategies have, and if possible both in place or neither."""
    rows = rows[rows["strategy"].isin(["library", "nccl"])]
    if rows["strategy"].nunique() < 2:
        return
    job = grouping.comparable(rows, but=["strategy", "in_place"])
    rows = rows.assign(job=grouping.codes(rows, job), name=grouping.names(rows, job))
    rows = rows[["job", "name", "requested_bytes", "strategy", "in_place", "time_s"]]
    through, direct = (rows[rows["strategy"] == name] for name in ("library", "nccl"))
    both = through.merge(direct, on=["job", "name", "requested_bytes"], suffixes=("", "_direct"))
    both["unlike"] = both["in_place"] != both["in_place_direct"]
    first = both.sort_values(["job", "requested_bytes", "unlike"]).drop_duplicates("job")
    for row in first.to_dict("records"):
        slow, fast, size = row["time_s"], row["time_s_direct"], row["requested_bytes"]
        added = format_time(slow - fast) if slow > TIE * fast else "nothing that shows"
        places = (
            grouping.label({"in_place": row[side]}) for side in ("in_place", "in_place_direct")
        )
        one, other = (f", {place}" * row["unlike"] for place in places)
        yield (
            f"{row['name']}: PyTorch adds {added} to a call"
            + ("" if pd.isna(size) else f" of {format_size(size)}")
            + f" (library{one}: {format_time(slow)}; nccl{other}: {format_time(fast)})."
        )


def _choices(rows: pd.DataFrame) -> Iterator[str]:
    """A sentence for each curve, and first for those with no settings."""
    if rows.empty:
        return
    rows = rows.sort_values("library_env", na_position="first", kind="stable")
    every = grouping.of(rows)
    names = grouping.names(rows, every)
    records = to_rows(rows[["requested_bytes", "nccl_algo", "nccl_proto", "nccl_channels"]])
    for positions in grouping.groups(rows, every):
        curve = sorted((records[at] for at in positions), key=lambda r: r["requested_bytes"] or 0)
        runs = groupby(curve, key=itemgetter("nccl_algo", "nccl_proto"))
        parts = [_choice(way, list(run)) for way, run in runs]
        yield f"{names[positions[0]]}: NCCL chose {'; '.join(parts)}."


def _choice(way: tuple[str | None, ...], run: list[Row]) -> str:
    """For neighbouring sizes with one algorithm and protocol."""
    words = [name for name in way if name]
    if channels := {row["nccl_channels"] for row in run if row["nccl_channels"]}:
        words.append(f"on {'up to ' * (len(channels) > 1)}{counted(max(channels), 'channel')}")
    if sizes := span(format_size(row["requested_bytes"]) for row in run if row["requested_bytes"]):
        words.append(f"at {sizes}")
    return " ".join(words)
