"""Name rows in a finding. It is read alone, so its name always says what ran."""

from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from runner.analysis.table import grouping
from runner.analysis.table.grouping import Labels
from runner.model import families
from runner.model.axes import ENDS
from runner.model.figure.names import Names, parts_of
from runner.schedules.strategy import shipped

_LIBRARIES = {"nccl": "NCCL", "rccl": "RCCL", "gloo": "Gloo", "mpi": "MPI"}
_SHARED = "on a shared GPU"


def names(
    table: pd.DataFrame, axes: Iterable[str], *more: str, users: Names | None = None
) -> Labels:
    """Return names such as `all_reduce, busbench's ring` and `host_to_device, pinned`.

    A name has the axes that tell the rows apart and the columns `more`. It also has the strategy or
    a copy's mode, if `axes` have these, and it says so where ranks share a GPU. `users` has the
    user's labels.
    """
    axes = list(axes)
    telling = grouping.naming_axes(table, axes)
    always = {
        "strategy": table["strategy"],
        "transfer": table["transfer"].where(table["operation_family"] == families.COPIES),
        "placement": table["placement"].where(table["placement"].isin(["shared"])),
    }
    added = {axis: cells for axis, cells in always.items() if axis in axes and axis not in telling}
    in_order = sorted([*telling, *added], key=["operation", *axes].index)
    if not (users and users.labels):
        return labels(table.assign(**added), [*in_order, *more])
    labelled = {part for old in users.labels for part in parts_of(old)}
    found = pd.Series(labels(table.assign(**added), [*in_order, *more], labelled))
    return found.map({name: users.renamed(name) for name in found.unique()}).to_numpy(object)


def labels(table: pd.DataFrame, axes: Sequence[str], as_typed: Collection[str] = ()) -> Labels:
    """Return `grouping.labels` with the values in words that need no table to explain them.

    The strategies in `as_typed` keep their plain names.
    """
    worded = {
        "strategy": _strategies(table).mask(table["strategy"].isin(as_typed), table["strategy"]),
        "variant": table["variant"].mask(table["variant"].isin(["alone"])),  # the plain copy
        "placement": table["placement"].astype(object).replace("shared", _SHARED),
    }
    for end in ENDS:
        worded[end] = table[end].map(_end, na_action="ignore")
    return grouping.labels(table.assign(**worded), axes)


def _end(end: str) -> str:
    """The total of a copy's two directions has both ends, as in `0+1`."""
    return "+".join(f"rank {name}" if name.isdecimal() else name for name in end.split("+"))


def _strategies(table: pd.DataFrame) -> "pd.Series[str]":
    """NCCL has a ring and a tree of its own, so each name says whose it is."""
    columns = ["strategy", "backend", "source"]
    numbers = grouping.codes(table, columns)
    firsts = table[columns].iloc[grouping.first_rows(numbers)].astype(object).fillna("")
    texts = [_strategy(*values) or None for values in firsts.itertuples(index=False)]
    return pd.Series([texts[number] for number in numbers], table.index, dtype=object)


def _strategy(name: str, backend: str, source: str) -> str:
    if name in shipped():
        return f"busbench's {name}"
    if name == "library" and backend in _LIBRARIES:
        library = _LIBRARIES[backend]
        return f"library ({library})" if source == "busbench" else library
    return name
