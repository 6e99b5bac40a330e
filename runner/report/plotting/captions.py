"""What a figure says of its rows' origin: in its footer, or in its caption."""

from collections.abc import Iterable, Sequence

import pandas as pd

from runner.analysis.detectors import caveats
from runner.analysis.table import grouping, pooling
from runner.model.axes import find, tags
from runner.model.errors import brief

_IN_FOOTER = (
    "ranks",
    "hosts",
    "strategy",
    "strategy_params",
    "executor",
    "backend",
    "transfer",
    "dtype",
    "threads",
    "source",
)
_FORMS = {"executor": "executor {}", "transfer": "transfer {}", "hosts": "{} a run"}


def footer(rows: pd.DataFrame, spread: Sequence[str] = ()) -> list[str]:
    """Hardware, placement, timing and what all rows share, then the caveats."""

    def listed(axis: str) -> str:
        values = [brief(value, 60) for value in rows[axis].dropna().unique()]
        return ", ".join(values[:4]) + (", ..." if len(values) > 4 else "") or "unknown"

    steady = [axis for axis in _IN_FOOTER if axis not in grouping.varying(rows, _IN_FOOTER)]
    first = rows.iloc[0]
    constants = [
        _FORMS.get(axis, "{}").format(find(axis).text(first[axis]))
        for axis in steady
        if not pd.isna(first[axis])
        and (axis, first[axis])
        not in (("hosts", 1), ("backend", "cpu"), ("backend", "cuda"), ("source", "busbench"))
    ]
    constants += [
        find(tag).text(first[tag]) for tag in tags(rows.columns) if rows[tag].eq(first[tag]).all()
    ]
    facts = [
        listed("hardware") if rows["hardware"].notna().any() else "hardware unknown",
        f"placement {listed('placement')}",
        f"timing {listed('timing')}",
    ]
    return [
        " · ".join([*facts, *constants, *spread]),
        *(note[0].upper() + note[1:] for note in caveats(rows)),
    ]


def quartiles(rows: pd.DataFrame) -> list[str]:
    """For the footer of a figure whose bands are each row's own."""
    if {"members", "member", "slowest_s"} <= {*rows} and rows["members"].max() > 1:  # pooled rows
        noun = rows["member"].iloc[rows["members"].argmax()]
        return [f"median and quartiles of {pooling.members(rows['members'], noun)}"]
    return ["median and quartiles"] if rows["time_p25_s"].notna().any() else []


def placement(rows: pd.DataFrame) -> str:
    """The least that a figure must say, where it has no room for a footer."""
    placements = ", ".join(rows["placement"].dropna().unique()) or "unknown"
    return f"placement {placements}" + (": not an interconnect" if caveats(rows) else "")


def sentences(texts: Iterable[str | None]) -> str:
    return " ".join(text.replace(" · ", "; ").removesuffix(".") + "." for text in texts if text)
