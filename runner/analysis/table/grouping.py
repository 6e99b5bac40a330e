"""Group rows by their axes, and name the groups."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.model import axes as declared
from runner.model.axes import BY_SIZE, PROVENANCE, SIZE_AXES, find
from runner.model.collectives import BARRIER, COLLECTIVES
from runner.model.columns import PREDICTED
from runner.model.errors import brief
from runner.model.variables import OF_NCCL

Positions = npt.NDArray[np.intp]
Labels = npt.NDArray[np.object_]

_ALWAYS_NAMED = ("operation", "variant", "strategy", "executor", "group", "src", "dst")


def of(table: pd.DataFrame) -> list[str]:
    """The table's axes: its tags and the declared ones, less any that only follows the size."""
    every = declared.of(table.columns)
    for axis in varying(table, [axis for axis in BY_SIZE if axis in table]):
        others = [name for name in every if name != axis]
        along_a_curve = count(table, every) > count(table, others)
        both_ways = count(table, [*every, *SIZE_AXES]) > count(table, [*others, *SIZE_AXES])
        if along_a_curve and not both_ways:
            every = others
    return every


def families(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Rows that belong in the same tables and figures."""
    operation = table["operation"]
    kinds = np.select(
        [
            table["n"].notna(),
            operation.isin(list(COLLECTIVES)) | table["busbw_gb_s"].notna(),
            operation.isin(["memcpy", "tour"]),
            is_latency(table),
            table["src"].isna() & ~operation.str.contains("device"),  # users' own
        ],
        ["offload", "collectives", operation.to_numpy(object), "latency", "operations"],
        "copies",
    )
    return {str(name): table[kinds == name] for name in pd.unique(kinds)}


def measured(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["status"] == "ok") & (table["source"] != PREDICTED)]


def rate_column(table: pd.DataFrame) -> str:
    return "busbw_gb_s" if (table["busbw_gb_s"] > 0).any() else "algbw_gb_s"


def is_latency(table: pd.DataFrame) -> "pd.Series[bool]":
    return table["operation"].str.endswith("_latency") | (table["operation"] == BARRIER.name)


def over_sockets(table: pd.DataFrame) -> "pd.Series[bool]":
    """NCCL between ranks on one GPU, which tests the path and says nothing of NCCL's speed."""
    return (table["backend"] == "nccl") & (table["placement"] == "shared")


def idle_settings(table: pd.DataFrame) -> "pd.Series[bool]":
    """Rows that differ from an earlier one only in NCCL's settings, which Gloo ignores."""
    on_gloo = table["backend"] == "gloo"
    if table["library_env"][on_gloo].isna().all():
        return pd.Series(False, table.index)
    texts = table["library_env"].astype(object).fillna("")
    in_effect = texts.str.replace(rf"(?<!\S){OF_NCCL.pattern}=\S*", "", regex=True).str.strip()
    same = codes(table.assign(library_env=in_effect), [*of(table), *SIZE_AXES])
    return on_gloo & pd.Series(same, table.index).duplicated()


def varying(table: pd.DataFrame, axes: Iterable[str]) -> list[str]:
    return [axis for axis in axes if table[axis].nunique(dropna=False) > 1]


def codes(table: pd.DataFrame, axes: Iterable[str]) -> Positions:
    """A group number for each row, counted in order of first appearance."""
    return _numbered(
        [np.zeros(len(table), np.intp), *(table[axis] for axis in varying(table, axes))]
    )


def _numbered(keys: list[Any]) -> Positions:
    frame = pd.DataFrame(dict(enumerate(keys)), copy=False)
    return np.asarray(frame.groupby(list(frame), dropna=False, sort=False).ngroup(), np.intp)


def groups(table: pd.DataFrame, axes: Iterable[str]) -> list[Positions]:
    """The row positions of each group, in order of first appearance."""
    numbers = pd.Series(codes(table, axes))
    return [np.asarray(rows) for rows in numbers.groupby(numbers).indices.values()]


def count(table: pd.DataFrame, axes: Iterable[str]) -> int:
    return int(codes(table, axes).max(initial=-1)) + 1


def comparable(table: pd.DataFrame, but: Iterable[str]) -> list[str]:
    """The axes that rows must share to be set against each other when they differ in `but`.

    Rows from different runs may meet, unless some point was measured in more than one.
    """
    own = [axis for axis in of(table) if axis not in PROVENANCE]
    repeated = count(table, [*own, *SIZE_AXES]) < len(table)
    return [axis for axis in (of(table) if repeated else own) if axis not in but]


def distinguishing(
    table: pd.DataFrame, axes: Iterable[str], given: Sequence[str] = ()
) -> list[str]:
    """As few of `axes` as tell the rows apart as well as all do, when `given` is known too.

    What ran is named even where it follows from the rest: `library` implies its executor, but a
    reader must see that the `ring` beside it ran on another.
    """
    chosen: list[str] = []
    known = codes(table, given)
    outer = codes(table, [axis for axis in given if axis != "strategy_params"])
    for axis in varying(table, [axis for axis in axes if axis not in given]):
        named = axis in _ALWAYS_NAMED or (axis in BY_SIZE and table[axis].nunique() > 1)
        against = outer if named else known
        if _numbered([against, table[axis]]).max() > against.max():
            chosen.append(axis)
            known = _numbered([known, table[axis]])
    return chosen


def names(table: pd.DataFrame, axes: Iterable[str], *more: str) -> Labels:
    """For each row its operation, what tells it from that operation's other rows, and `more`."""
    return labels(table, ["operation", *distinguishing(table, axes, given=["operation"]), *more])


def labels(table: pd.DataFrame, axes: Sequence[str]) -> Labels:
    """A name for each row, from its values of `axes`."""
    numbers = codes(table, axes)
    firsts = np.unique(numbers, return_index=True)[1]
    values = table[list(axes)].iloc[firsts].to_numpy(object)
    texts = [label(dict(zip(axes, row, strict=True))) for row in values]
    return np.array(texts, dtype=object)[numbers]


def label(values: Mapping[str, Any]) -> str:
    present = {axis: value for axis, value in values.items() if not pd.isna(value)}
    parts = []
    for axis, value in present.items():
        if axis == "src" and "dst" in present:
            ends = brief(value), brief(present["dst"])
            parts.append(
                f"{ends[0].replace('+', ' ↔ ')} total" if "+" in ends[0] else " → ".join(ends)
            )
        elif axis != "dst" or "src" not in present:
            parts.append(find(axis).text(value))
    return ", ".join(parts) or ("default" if values else "")
