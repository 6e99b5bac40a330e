"""Group rows by their axes, and name the groups."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.collectives.definitions import COLLECTIVES
from runner.errors import brief
from runner.results.columns import AXES, SIZE_AXES
from runner.units import counted, format_size, format_time

Positions = npt.NDArray[np.intp]
Labels = npt.NDArray[np.object_]

PROVENANCE = ("experiment", "run", "repeat")
# How a job is done, as against which job it is. Rows that differ only in these compete.
METHOD = (
    "strategy",
    "transfer",
    "executor",
    "backend",
    "graph",
    "streams",
    "threads",
    "in_place",
    "library_env",
    "numa_node",
    "source",
)
_ALWAYS_NAMED = ("operation", "variant", "strategy", "executor", "src", "dst")
_COUNTED = {"ranks": "rank", "hosts": "host", "streams": "stream", "threads": "thread"}
_SWITCHES = {
    "graph": ("no graph", "graph"),
    "in_place": ("out of place", "in place"),
    "tf32": ("no TF32", "TF32"),
    "flush_l2": ("warm L2", "L2 flushed"),
}
_FORMS = {
    "src": "from {}",
    "dst": "to {}",
    "root": "root {}",
    "numa_node": "NUMA node {}",
    "timing": "{} timing",
    "repeat": "repeat {}",
    "straggler_rank": "rank {} late",
    "n": "n = {:,}",
}


def families(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Rows that belong in the same tables and figures."""
    operation = table["operation"]
    kinds = np.select(
        [
            table["n"].notna(),
            operation.isin(list(COLLECTIVES)) | table["busbw_gb_s"].notna(),
            operation.isin(["memcpy", "tour"]),
            operation.str.endswith("_latency"),
        ],
        ["offload", "collectives", operation.to_numpy(object), "latency"],
        "copies",
    )
    return {str(name): table[kinds == name] for name in pd.unique(kinds)}


def measured(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["status"] == "ok"]


def rate_column(table: pd.DataFrame) -> str:
    return "busbw_gb_s" if (table["busbw_gb_s"] > 0).any() else "algbw_gb_s"


def over_sockets(table: pd.DataFrame) -> "pd.Series[bool]":
    """NCCL between ranks on one GPU, which tests the path and says nothing of NCCL's speed."""
    return (table["backend"] == "nccl") & (table["placement"] == "shared")


def varying(table: pd.DataFrame, axes: Iterable[str] = AXES) -> list[str]:
    return [axis for axis in axes if table[axis].nunique(dropna=False) > 1]


def codes(table: pd.DataFrame, axes: Iterable[str]) -> Positions:
    """A group number for each row, counted in order of first appearance."""
    result = np.zeros(len(table), np.intp)
    for axis in axes:
        result = _refined(result, table[axis])
    return result


def _refined(numbers: Positions, column: "pd.Series[Any]") -> Positions:
    values, uniques = pd.factorize(column, use_na_sentinel=False)
    return pd.factorize(numbers * len(uniques) + values)[0] if len(uniques) > 1 else numbers


def groups(table: pd.DataFrame, axes: Iterable[str]) -> list[Positions]:
    """The row positions of each group, in order of first appearance."""
    numbers = codes(table, axes)
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(table) else []


def count(table: pd.DataFrame, axes: Iterable[str]) -> int:
    return int(codes(table, axes).max(initial=-1)) + 1


def comparable(table: pd.DataFrame, but: Iterable[str]) -> list[str]:
    """The axes that rows must share to be set against each other when they differ in `but`.

    Rows from different runs may meet, unless some point was measured in more than one.
    """
    own = [axis for axis in AXES if axis not in PROVENANCE]
    repeated = count(table, [*own, *SIZE_AXES]) < len(table)
    return [axis for axis in (AXES if repeated else own) if axis not in but]


def telling(table: pd.DataFrame, axes: Iterable[str], given: Sequence[str] = ()) -> list[str]:
    """As few of `axes` as tell the rows apart as well as all do, when `given` is known too.

    What ran is named even where it follows from the rest: `library` implies its executor, but a
    reader must see that the `ring` beside it ran on another.
    """
    chosen: list[str] = []
    outer = known = codes(table, given)
    for axis in varying(table, [axis for axis in axes if axis not in given]):
        against = outer if axis in _ALWAYS_NAMED else known
        if _refined(against, table[axis]).max() > against.max():
            chosen.append(axis)
            known = _refined(known, table[axis])
    return chosen


def names(table: pd.DataFrame, axes: Iterable[str] = AXES, *more: str) -> Labels:
    """For each row its operation, what tells it from that operation's other rows, and `more`."""
    return labels(table, ["operation", *telling(table, axes, given=["operation"]), *more])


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
            parts.append(word(axis, value))
    return ", ".join(parts) or ("default" if values else "")


def word(axis: str, value: Any) -> str:
    if axis in _COUNTED:
        return counted(int(value), _COUNTED[axis])
    if axis in _SWITCHES:
        return _SWITCHES[axis][bool(value)]
    if axis.endswith("_bytes"):
        return format_size(int(value))
    if axis == "straggler_delay_s":
        return f"{format_time(value)} delay"
    if axis == "run" and len(value) > 50:
        return "..." + brief(value[-47:])
    return brief(_FORMS.get(axis, "{}").format(value), 60)
