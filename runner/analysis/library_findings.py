"""What PyTorch adds to a call of NCCL, and which algorithms NCCL chose."""

from collections.abc import Iterator
from itertools import groupby

import pandas as pd

from runner.analysis import axes
from runner.analysis.summary import Level, Summary
from runner.model.units import counted, format_size, format_time

_TIE = 1.03
_LEADING = 2


def add(summary: Summary, points: pd.DataFrame) -> None:
    rows = points[points["backend"] == "nccl"]
    added = list(_dispatch(rows[~axes.over_sockets(rows)]))
    summary.add("What PyTorch adds", Level.RESULT, added, leading=added[:_LEADING])
    chosen = list(_choices(rows[rows["nccl_algo"].notna()]))
    summary.add("What NCCL chose", Level.RESULT, chosen, leading=chosen[:_LEADING])


def _dispatch(rows: pd.DataFrame) -> Iterator[str]:
    """At the smallest size that both strategies have, and if possible both in place or neither."""
    rows = rows[rows["strategy"].isin(["library", "nccl"])]
    if rows["strategy"].nunique() < 2:
        return
    job = axes.comparable(rows, but=["strategy", "in_place"])
    rows = rows.assign(job=axes.codes(rows, job), name=axes.names(rows, job))
    rows = rows[["job", "name", "requested_bytes", "strategy", "in_place", "time_s"]]
    through, direct = (rows[rows["strategy"] == name] for name in ("library", "nccl"))
    both = through.merge(direct, on=["job", "name", "requested_bytes"], suffixes=("", "_direct"))
    both["unlike"] = both["in_place"] != both["in_place_direct"]
    first = both.sort_values(["job", "requested_bytes", "unlike"]).drop_duplicates("job")
    for row in first.to_dict("records"):
        slow, fast, size = row["time_s"], row["time_s_direct"], row["requested_bytes"]
        added = format_time(slow - fast) if slow > _TIE * fast else "nothing that shows"
        places = (axes.label({"in_place": row[side]}) for side in ("in_place", "in_place_direct"))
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
    every = axes.of(rows)
    names = axes.names(rows, every)
    columns = rows[["requested_bytes", "nccl_algo", "nccl_proto", "nccl_channels"]]
    cells = columns.astype(object).where(columns.notna(), None).to_numpy()
    for positions in axes.groups(rows, every):
        parts = []
        ordered = sorted(cells[positions].tolist(), key=lambda own: own[0] or 0)
        for way, members in groupby(ordered, key=lambda own: own[1:3]):
            sizes, _, _, channels = zip(*members, strict=True)
            ends = dict.fromkeys(format_size(size) for size in (sizes[0], sizes[-1]) if size)
            counts = sorted(set(filter(None, channels)))
            on = (
                f" on {'up to ' * (len(counts) > 1)}{counted(counts[-1], 'channel')}"
                if counts
                else ""
            )
            parts.append(" ".join(filter(None, way)) + on + f" at {' to '.join(ends)}" * bool(ends))
        yield f"{names[positions[0]]}: NCCL chose {'; '.join(parts)}."
