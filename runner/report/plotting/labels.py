"""The names of series, bars and panels, after a figure's keys `labels` and `order`."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.table import grouping
from runner.model.errors import InputWarning, UsageError, brief, hint
from runner.model.figure.spec import FigureSpec


def no_effect(figure: str, message: str) -> None:
    """Warn that something the user asked of `figure` has no effect."""
    warnings.warn(f"figure {figure}: {message}", InputWarning, stacklevel=1)


def refuse_keys(spec: FigureSpec, figure: str, what: str, *keys: str) -> None:
    """Warn of each of `keys` that was given, although this kind of figure has no use for it."""
    for key in spec.given(*keys):
        no_effect(figure, f"{key} has no effect on {what}")


class Naming:
    """Renames and orders the series and panels of one figure.

    Take the name `ring, 8 ranks, driver=580`. A user can refer to it by its whole text, by a part
    between commas such as `8 ranks`, or by a part's bare value such as `8` or `580`.
    """

    def __init__(self, spec: FigureSpec, figure: str) -> None:
        self._spec = spec
        self._figure = figure
        self._parts: dict[str, None] = {}  # of all names so far, in order, for a hint
        self._known: set[str] = set()  # every word that refers to one of the names so far

    def renamed(self, name: str) -> str:
        """Return the name after `labels`. A part that is renamed to nothing is left out."""
        parts = name.split(", ")
        self._parts |= dict.fromkeys(filter(None, parts))
        self._known |= _references(name)
        if name in self._spec.labels:
            return self._spec.labels[name]
        return ", ".join(filter(None, map(self._renamed_part, parts)))

    def _renamed_part(self, part: str) -> str:
        for word in (part, _bare_value(part)):
            if word in self._spec.labels:
                return self._spec.labels[word]
        return part

    def place(self, name: str) -> list[int]:
        """Return a sort key that follows `order`. A name that `order` does not list comes last.

        `order` may refer to a name as it was, or as `labels` has renamed it.
        """
        order = self._spec.order
        new_name = self.renamed(name)
        listed = (_references(name) | {new_name, *new_name.split(", ")}) & set(order)
        self._known |= listed
        return [*sorted(map(order.index, listed)), len(order)]

    def groups(self, rows: pd.DataFrame, by: Sequence[str]) -> list[tuple[str, grouping.Positions]]:
        """Return each group's name and rows, sorted by `order` and then by the axes `by`."""
        groups = grouping.groups(rows, by)
        first_rows = rows.iloc[[positions[0] for positions in groups]]
        names = list(grouping.labels(first_rows, by))
        axis_keys = [_sort_keys(first_rows, axis) for axis in by]

        def sort_key(group: int) -> tuple[list[int], list[float]]:
            return self.place(names[group]), [keys[group] for keys in axis_keys]

        ordered = sorted(range(len(groups)), key=sort_key)
        named = [(self.renamed(names[group]), groups[group]) for group in ordered]
        if len({name for name, _ in named}) < len(set(names)):
            raise UsageError(f"figure {self._figure}: labels gives two series or panels one name")
        return named

    def check(self) -> None:
        """Warn of words in `labels` and `order` that refer to nothing. Name everything first."""
        for key in ("labels", "order"):
            for word in getattr(self._spec, key):
                if word not in self._known:
                    advice = hint(word, list(self._parts)[:20]) if self._parts else ""
                    message = f"{key} has '{brief(word)}', which names no series or panel. {advice}"
                    no_effect(self._figure, message.strip())


def _sort_keys(rows: pd.DataFrame, axis: str) -> Any:
    """Return a key for each row, by which numbers ascend and text keeps the order of the rows."""
    if pd.api.types.is_numeric_dtype(rows[axis]):
        return rows[axis].to_numpy(float, na_value=-np.inf)
    return grouping.codes(rows, [axis])


def _references(name: str) -> set[str]:
    """Return every word by which a user can refer to `name`."""
    parts = name.split(", ")
    return {name, *parts, *map(_bare_value, parts)}


def _bare_value(part: str) -> str:
    """Return `580` for `driver=580`, `1024` for `1,024 ranks`, and `ring` for `ring`."""
    _, _, value = part.partition("=")
    if value:
        return value
    if part and part[0].isdigit():
        return part.split(" ")[0].replace(",", "")
    return part
