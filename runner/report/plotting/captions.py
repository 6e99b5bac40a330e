"""What a figure says of its rows' origin: in its footer, or in its caption."""

from collections.abc import Iterable, Sequence

import pandas as pd

from runner.analysis.table import grouping, members, row_kinds
from runner.analysis.table.caveats import of_the_set_up, placements_without_links
from runner.model.axes import find, tags
from runner.model.errors import brief
from runner.report.plotting import scheme

_IN_FOOTER = (
    "ranks",
    "hosts",
    "topology",
    "operation_params",
    "strategy",
    "strategy_params",
    "virtual_nodes",
    "executor",
    "sharing",
    "backend",
    "transfer",
    "dtype",
    "threads",
    "sms",
    "source",
)
_OBVIOUS = (
    ("hosts", 1),
    ("backend", "cpu"),
    ("backend", "cuda"),
    ("source", "busbench"),
    ("sharing", "streams"),
)
_FORMS = {"executor": "executor {}", "transfer": "transfer {}", "hosts": "{} a run"}


def footer(rows: pd.DataFrame, spread: Sequence[str] = ()) -> list[str]:
    """Return a line of the hardware, the timing and what all rows share, and then the caveats."""

    def listed(axis: str) -> str:
        values = [brief(value, 60) for value in rows[axis].dropna().unique()]
        if len(values) > 4:
            values = [*values[:4], "..."]
        return ", ".join(values) or "unknown"

    varying = grouping.varying(rows, _IN_FOOTER)
    first = rows.iloc[0]
    constants = [
        _FORMS.get(axis, "{}").format(find(axis).text(first[axis]))
        for axis in _IN_FOOTER
        if axis not in varying and not pd.isna(first[axis]) and (axis, first[axis]) not in _OBVIOUS
    ]
    constants += [
        find(tag).text(first[tag]) for tag in tags(rows.columns) if rows[tag].eq(first[tag]).all()
    ]
    names = scheme.current().names
    constants = list(filter(None, map(names.renamed, constants)))
    facts = [
        listed("hardware") if rows["hardware"].notna().any() else "hardware unknown",
        f"placement {listed('placement')}",
        f"timing {listed('timing')}",
    ]
    if row_kinds.is_predicted_on_a_topology(rows).all():
        facts = []
    return [
        " · ".join([*facts, *constants, *spread]),
        *(note[0].upper() + note[1:] for note in of_the_set_up(rows)),
    ]


def quartiles(rows: pd.DataFrame) -> list[str]:
    """Say what the bands are, in a figure that draws each row's own quartiles."""
    if {"members", "member", "slowest_s"} <= {*rows} and rows["members"].max() > 1:  # pooled rows
        noun = rows["member"].iloc[rows["members"].argmax()]
        return [f"median and quartiles of {members.how_many(rows['members'], noun)}"]
    return ["median and quartiles"] if rows["time_p25_s"].notna().any() else []


def placement(rows: pd.DataFrame) -> str:
    """Return the least that a figure must say, where it has no room for a footer."""
    if row_kinds.is_predicted_on_a_topology(rows).all():
        return "predicted on a topology"
    placements = ", ".join(rows["placement"].dropna().unique()) or "unknown"
    has_no_link = placements_without_links(rows) or row_kinds.is_over_sockets(rows).any()
    return f"placement {placements}" + (": not an interconnect" if has_no_link else "")


def sentences(texts: Iterable[str | None]) -> str:
    return " ".join(text.replace(" · ", "; ").removesuffix(".") + "." for text in texts if text)
