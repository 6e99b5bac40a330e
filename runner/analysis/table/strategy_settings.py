"""The settings that follow from a strategy, which a caption says so that a legend need not."""

from collections.abc import Iterable, Sequence

import pandas as pd

from runner.analysis.table import grouping, row_kinds
from runner.model.axes import find
from runner.model.figure.names import Names, shared_parts
from runner.model.wording import joined

_MOST_NAMED = 6


class StrategySettings:
    """What all rows of one strategy share in `axes`, such as `chunks=4` or the executor `local`."""

    def __init__(self, rows: pd.DataFrame, axes: Sequence[str]) -> None:
        columns = ["strategy", "strategy_params"]
        self._ways = rows[columns].dropna(subset="strategy").drop_duplicates()
        self._by_strategy = {
            str(strategy): [(axis, part) for axis in axes for part in _shared(own, axis)]
            for strategy, own in rows.groupby("strategy", sort=False)
        }

    def parts(self, strategies: Iterable[str]) -> list[list[str]]:
        """Return, for each strategy, the parts of a series' name that follow from it."""
        return [[part for _, part in self._by_strategy.get(name, [])] for name in strategies]

    def sentence(self, names: Names) -> str:
        """Return a text such as `With chunks=4 for double_tree; executor local for ring`."""
        holders: dict[str, dict[str, None]] = {}
        for strategy, arguments in self._ways.astype(object).fillna("").to_numpy():
            name = names.renamed(strategy, arguments) or strategy
            for axis, part in self._by_strategy[strategy]:
                setting = f"executor {part}" if axis == "executor" else part
                holders.setdefault(setting, {})[name] = None
        said = [f"{each} for {joined(list(who), _MOST_NAMED)}" for each, who in holders.items()]
        return f"With {'; '.join(said)}" if said else ""


def of_a_legend(
    rows: pd.DataFrame, series: Sequence[str], asked: Sequence[str]
) -> StrategySettings:
    """The axes `series` make up the legend's names. Those that the user `asked` for stay there."""
    varying = [
        axis
        for axis in ("strategy_params", "executor")
        if grouping.varying(_that_tell(rows, axis), [axis])
    ]
    axes = [axis for axis in varying if axis not in asked]
    return StrategySettings(rows, axes if "strategy" in series else [])


def of_a_table(rows: pd.DataFrame) -> StrategySettings:
    """The short headings of a table say none of these."""
    return StrategySettings(rows, [*grouping.varying(rows, ["strategy_params"]), "virtual_nodes"])


def _that_tell(rows: pd.DataFrame, axis: str) -> pd.DataFrame:
    """A prediction on a topology holds for any executor, and so says nothing of it."""
    if axis != "executor":
        return rows
    return rows[~row_kinds.is_predicted_on_a_topology(rows)]


def _shared(rows: pd.DataFrame, axis: str) -> list[str]:
    rows = _that_tell(rows, axis)
    if rows.empty or rows[axis].hasnans:
        return []
    return shared_parts(find(axis).text(value) for value in rows[axis].unique())
