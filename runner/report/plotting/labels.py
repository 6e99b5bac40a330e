"""The names of series, bars and panels, with a figure's `labels` and `order`."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from runner.analysis.table import grouping
from runner.model.errors import InputWarning, UsageError, brief, hint
from runner.model.figure.spec import FigureSpec


def no_effect(figure: str, message: str) -> None:
    warnings.warn(f"figure {figure}: {message}", InputWarning, stacklevel=1)


def refuse_keys(spec: FigureSpec, figure: str, what: str, *keys: str) -> None:
    """Say which of `keys` were given to a figure that has no use for them."""
    for key in spec.given(*keys):
        no_effect(figure, f"{key} has no effect on {what}")


class Naming:
    """A name such as `ring, 8 ranks, driver=580` answers to its whole text, to each part between
    commas, and to a part's bare value: `8`, `580`."""

    def __init__(self, spec: FigureSpec, figure: str) -> None:
        self._spec, self._figure = spec, figure
        self._parts: dict[str, None] = {}
        self._known: set[str] = set()

    def renamed(self, name: str) -> str:
        labels, parts = self._spec.labels, name.split(", ")
        self._parts |= dict.fromkeys(filter(None, parts))
        self._known |= {name, *(word for part in parts for word in _spellings(part))}
        new = [next((labels[w] for w in _spellings(part) if w in labels), part) for part in parts]
        return labels.get(name, ", ".join(filter(None, new)))

    def place(self, name: str) -> list[int]:
        """A sort key. What `order` does not list comes last."""
        order, new = self._spec.order, self.renamed(name)
        self._known |= {new, *new.split(", ")} & {*order}
        parts = [word for part in name.split(", ") for word in _spellings(part)]
        listed = {name, new, *parts, *new.split(", ")} & {*order}
        return [*sorted(map(order.index, listed)), len(order)]

    def groups(self, rows: pd.DataFrame, by: Sequence[str]) -> list[tuple[str, grouping.Positions]]:
        """Each group's name and rows. Numbers ascend, and text is in the order of the rows."""
        groups = grouping.groups(rows, by)
        firsts = rows.iloc[[positions[0] for positions in groups]]
        keys = [
            firsts[axis].to_numpy(float, na_value=-np.inf)
            if pd.api.types.is_numeric_dtype(firsts[axis])
            else grouping.codes(firsts, [axis])
            for axis in by
        ]
        names = list(grouping.labels(firsts, by))
        ordered = sorted(
            range(len(groups)), key=lambda at: (self.place(names[at]), [key[at] for key in keys])
        )
        found = [(self.renamed(names[at]), groups[at]) for at in ordered]
        if len({name for name, _ in found}) < len(set(names)):
            raise UsageError(f"figure {self._figure}: labels gives two series or panels one name")
        return found

    def check(self) -> None:
        """Call it once everything is named."""
        for key in ("labels", "order"):
            for word in getattr(self._spec, key):
                if word not in self._known:
                    advice = hint(word, list(self._parts)[:20]) if self._parts else ""
                    message = f"{key} has '{brief(word)}', which names no series or panel. {advice}"
                    no_effect(self._figure, message.strip())


def _spellings(part: str) -> list[str]:
    number = part.split(" ")[0].replace(",", "") if part[:1].isdigit() else part
    return [part, part.partition("=")[2] or number]
