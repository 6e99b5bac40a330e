"""The names of series, bars and panels, after a figure's keys `labels` and `order`."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.table import grouping, series_names
from runner.analysis.table.strategy_settings import StrategySettings
from runner.model.errors import InputWarning, UsageError, brief, hint
from runner.model.figure.names import parts_of, shared_parts
from runner.model.figure.spec import FigureSpec
from runner.report.plotting import scheme


def no_effect(figure: str, message: str) -> None:
    """Warn that something the user asked of `figure` has no effect."""
    warnings.warn(f"figure {figure}: {message}", InputWarning, stacklevel=1)


def refuse_keys(spec: FigureSpec, figure: str, what: str, *keys: str) -> None:
    """Warn of each of `keys` that was given, although this kind of figure has no use for it."""
    for key in spec.given(*keys):
        no_effect(figure, f"{key} has no effect on {what}")


class Naming:
    """Renames and orders the series and panels of one figure. Its keys lie over the report's."""

    def __init__(self, spec: FigureSpec, figure: str) -> None:
        self._spec = spec
        self._figure = figure
        self._scheme = scheme.current()
        self.names = self._scheme.names.under(spec.names)
        self._shown: dict[tuple[str, str], None] = {}  # each name so far, and its context

    def renamed(self, name: str, context: str = "") -> str:
        self._shown[name, context] = None
        return self.names.renamed(name, context)

    def _all_renamed(
        self, names: Sequence[str], contexts: Sequence[str], unsaid: Sequence[list[str]]
    ) -> list[str]:
        self._shown |= dict.fromkeys(zip(names, contexts, strict=True))
        if len(set(map(self._spec.names.renamed, names, contexts))) < len(set(names)):
            raise UsageError(f"figure {self._figure}: labels gives two series or panels one name")
        return self.names.all_renamed(names, contexts, unsaid)

    def ordered(
        self, names: Sequence[str], contexts: Sequence[str], unsaid: Sequence[list[str]]
    ) -> dict[str, str]:
        """Return each series' new name by its old one, in their order."""
        places = dict(zip(names, map(self.names.place, names, contexts), strict=True))
        new = dict(zip(names, self._all_renamed(names, contexts, unsaid), strict=True))
        return {name: new[name] for name in sorted(names, key=places.__getitem__)}

    def groups(
        self,
        rows: pd.DataFrame,
        by: Sequence[str],
        short: bool = False,
        unsaid: StrategySettings | None = None,
    ) -> list[tuple[str, grouping.Positions]]:
        """Return each group's name and rows, sorted by `order` and then by the axes `by`.

        A `short` name says only what tells its group from the others. The settings `unsaid` are
        left to the caption.
        """
        groups = grouping.groups(rows, by)
        firsts = rows.iloc[[positions[0] for positions in groups]]
        old = series_names.shortest(firsts, by) if short else list(grouping.labels(firsts, by))
        # A panel of all forms of `mine` must not take the label for `mine, form=bw`.
        of_each_row = np.array(series_names.contexts(rows, by), object)
        contexts = [", ".join(shared_parts(of_each_row[positions])) for positions in groups]
        new = self._all_renamed(old, contexts, unsaid.parts(firsts["strategy"]) if unsaid else ())
        axis_keys = [_sort_keys(firsts, axis) for axis in by]

        def sort_key(group: int) -> tuple[list[int], list[float]]:
            place = self.names.place(old[group], contexts[group])
            return place, [keys[group] for keys in axis_keys]

        return [(new[group], groups[group]) for group in sorted(range(len(groups)), key=sort_key)]

    def check(self) -> None:
        """Warn of words in `labels` and `order` that refer to nothing. Name everything first."""
        self._scheme.shown |= self._shown.keys()
        parts = list(dict.fromkeys(part for name, _ in self._shown for part in parts_of(name)))
        for key in ("labels", "order"):
            for word in getattr(self._spec, key):
                is_the_reports = word in getattr(self._scheme.names, key)  # the report checks it
                if is_the_reports or any(self.names.refers_to(word, *each) for each in self._shown):
                    continue
                advice = hint(word, parts[:20]) if parts else ""
                message = f"{key} has '{brief(word)}', which names no series or panel. {advice}"
                no_effect(self._figure, message.strip())


def _sort_keys(rows: pd.DataFrame, axis: str) -> Any:
    """Return a key for each row, by which numbers ascend and text keeps the order of the rows."""
    if pd.api.types.is_numeric_dtype(rows[axis]):
        return rows[axis].to_numpy(float, na_value=-np.inf)
    return grouping.codes(rows, [axis])
