"""Say what predictions on a topology come to."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from runner.analysis.findings.finding import Finding, Level
from runner.analysis.performance import bounds, rankings
from runner.analysis.performance.rankings import Ranking, tie_text, way_text
from runner.analysis.prediction import beside
from runner.analysis.table.pooling import PooledResults
from runner.model import families
from runner.model.figure.names import Names
from runner.model.units import format_size
from runner.model.wording import at_span, joined

FIGURE = "predicted_bandwidth"


def detect(results: PooledResults) -> Iterator[Finding]:
    predicted, names = beside.on_topologies(results.saved.predictions), results.saved.names
    if predicted.empty:
        return
    yield from _winners(predicted, names)
    yield from bounds.shares_in(predicted, names)
    yield LinksAlone()
    for topology, rows in predicted.dropna(subset="reason").groupby("topology", sort=False):
        strategies = [names.renamed(name) for name in rows["strategy"].unique()]
        yield Relayed(topology=str(topology), strategies=strategies)


@dataclass(frozen=True, kw_only=True, eq=False)
class FastestOnATopology(bounds.ResultOnATopology):
    workload: str
    by_size: list[Ranking]

    code = "predicted_fastest"
    heading = "Predicted to be the fastest on the topology"
    figure = FIGURE

    @property
    def text(self) -> str:
        parts = []
        for winners, stretch in groupby(self.by_size, key=lambda ranking: ranking.winners):
            sizes = at_span(format_size(ranking.size) for ranking in stretch)
            who = tie_text(winners) if len(winners) > 1 else f"{way_text(winners[0])} is fastest"
            parts.append(f"{who} {sizes}")
        return f"{self.workload}: the prediction is that {'; '.join(parts)}."


def _winners(predicted: pd.DataFrame, names: Names) -> Iterator[FastestOnATopology]:
    axes, _ = rankings.workload_and_method_axes(predicted, families.COLLECTIVES)
    workloads = pd.Series(bounds.workload_names(predicted, axes, names), predicted.index)
    by_workload: dict[str, list[Ranking]] = {}
    for ranking in rankings.rankings_of(predicted, names):
        by_workload.setdefault(workloads[ranking.rows[0]], []).append(ranking)
    for workload, by_size in by_workload.items():
        yield FastestOnATopology(workload=workload, by_size=by_size)


class LinksAlone(Finding):
    code = "prediction_scope"
    level = Level.NOTE
    heading = "What a prediction on a topology rests on"
    text = (
        "A time on a topology follows from the links' rates and latencies alone. It leaves out "
        "launches, arithmetic and the overhead of protocols."
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class Relayed(Finding):
    topology: str
    strategies: list[str]

    code = "relayed"
    level = Level.NOTE
    heading = LinksAlone.heading

    @property
    def text(self) -> str:
        return (
            f"On {self.topology}, some messages of {joined(self.strategies, 4)} go between ranks "
            "that no link or switch joins. Other ranks are taken to relay those."
        )
