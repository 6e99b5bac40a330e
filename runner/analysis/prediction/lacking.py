"""The runs that a prediction lacks: to be made at all, to be tested, or to cover its sizes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from runner.analysis.prediction.choosing import Schedules
from runner.analysis.prediction.estimate import ROUNDING, ScaleRun
from runner.analysis.prediction.links import Links, links_in
from runner.analysis.prediction.predictors import (
    LEAST_RUNS,
    FromRuns,
    FromSteps,
    Predictor,
    ScheduleLaw,
)
from runner.analysis.prediction.rows import lacks_runs, operation_to_measure
from runner.analysis.prediction.schedule_cost import Steps
from runner.analysis.prediction.series import Series
from runner.model import groups
from runner.model.collectives import ALIGNMENT, COLLECTIVES
from runner.model.columns import Row
from runner.model.errors import Unsupported
from runner.model.prediction import LINK
from runner.model.units import counted

Sizes = tuple[int, int]  # the ends of a range
_COUNTS = (4, 8, 2, 3, 16, 32, 64)  # of nodes to measure on, the most useful first
_SMALLEST, _LEAST_LARGEST, _USUAL_LARGEST = 1 << 10, 1 << 20, 1 << 30
_LINKS_OF = {
    groups.ALL: "between nodes",
    groups.NODE: "within a node",
    groups.RAIL: "when all ranks of a node send",
}


@dataclass(frozen=True, kw_only=True)
class Run:
    """A run to make. Its rows continue the series that has these `columns`."""

    need: str  # a sentence on what is lacking
    columns: Row
    hosts: int
    per_node: int  # the processes to start on each node
    sizes: Sizes


@dataclass(frozen=True, kw_only=True)
class Question:
    """What is to be predicted, and from what."""

    found: Sequence[Series]
    wanted: Schedules
    nodes: Sequence[int]  # ascending
    sizes: Sequence[int] | None

    def lacking(self, predictors: Sequence[Predictor]) -> Iterator[Run]:
        for predictor in predictors:
            series = predictor.series
            if isinstance(predictor, FromSteps):
                yield from self._for_the_steps(predictor)
            elif self._is_worth_more_runs(series, predictors):
                yield from self._for_the_runs(predictor)

    def lacking_for_a_job(self, rows: Iterable[Row]) -> Iterator[Run]:
        """`rows` are a training job's predicted collectives."""
        for row in filter(lacks_runs, rows):
            hosts, operation = row["hosts"], operation_to_measure(row)
            per_node = row["ranks"] // hosts
            columns = row | {"operation": operation, "source": None, "group": None}
            if per_node == 1 and self._most_per_node > 1:
                columns["group"] = groups.RAIL
            counts = [count for count in _COUNTS if count < hosts][:LEAST_RUNS]
            if hosts <= _COUNTS[0]:  # so few nodes are simply measured
                counts = [hosts]
            for count in counts:
                yield Run(
                    need=f"The job needs {operation} with {counted(per_node, 'rank')} a node.",
                    columns=columns,
                    hosts=count,
                    per_node=self._most_per_node if columns["group"] else per_node,
                    sizes=self._usual_sizes(),
                )

    @property
    def _most_per_node(self) -> int:
        return max((series.per_node for series in self.found), default=1)

    def _usual_sizes(self) -> Sizes:
        """Return a range that shows the latency, and reaches the largest size of any interest."""
        measured = [end for series in self.found for run in series.curves for end in run.size_range]
        sizes = self.sizes or sorted(map(int, measured)) or [_USUAL_LARGEST]
        return _rounded(min(_SMALLEST, sizes[0]), max(_LEAST_LARGEST, sizes[-1]))

    def _first_out_of_reach(self, series: Series) -> int | None:
        """Return the least count that the series' runs cannot predict, but more runs could."""
        for hosts in self.nodes:
            is_measured = any(run.hosts == hosts for run in series.curves)
            if len(series.below(hosts)) < LEAST_RUNS and not is_measured:
                return hosts
        return self.nodes[-1] if len(series.below(self.nodes[-1])) < LEAST_RUNS else None

    def _is_worth_more_runs(self, series: Series, predictors: Sequence[Predictor]) -> bool:
        """Links are measured for other predictions' sake. One machine's runs need one sequel."""
        others = [each.series for each in predictors if each.series is not series]
        if series.operation == LINK and LINK not in self.wanted.operations:
            return all(other.operation == LINK for other in others)
        if series.below():
            return True
        alike = [
            each.series
            for each in predictors
            if all(
                each.series.columns[axis] == series.columns[axis]
                for axis in ("operation", "strategy", "strategy_params")
            )
        ]
        return series is max(alike, key=lambda each: (bool(each.below()), each.per_node))

    def _for_the_runs(self, predictor: FromRuns) -> Iterator[Run]:
        """A schedule that was asked for needs only the links, which take two nodes."""
        series = predictor.series
        steps = predictor.law.steps if isinstance(predictor.law, ScheduleLaw) else None
        hosts = self._first_out_of_reach(series)
        if steps and self.wanted.contenders and (hosts or steps.lacks_a_size):
            yield from self._of_the_links(series)
            yield from self._as_a_test(series, steps, hosts=2)
        elif hosts:
            yield from self._on_more_counts(series, steps, hosts)
        else:
            yield from self._for_the_sizes(predictor)

    def _as_a_test(self, series: Series, steps: Steps, hosts: int) -> Iterator[Run]:
        """Yield a run of a schedule that has none, on `hosts` nodes unless it declines those."""
        if not series.below():
            need = f"No run on several nodes tests the prediction of {series.name}."
            sizes = self._usual_sizes()
            for count in islice(_taken(steps.at(sizes[1]), [hosts, *_COUNTS]), 1):
                yield self._run(need, series, count, sizes)

    def _on_more_counts(self, series: Series, steps: Steps | None, hosts: int) -> Iterator[Run]:
        have = [run.hosts for run in series.below(hosts)]
        free = (count for count in _COUNTS if count < hosts and count not in have)
        wanted = LEAST_RUNS - len(have)
        counts = sorted(islice(_taken(steps and steps.at(self._usual_sizes()[1]), free), wanted))
        need = (
            f"{series.name} needs runs on {LEAST_RUNS} counts from 2 to {hosts - 1:,} nodes, and "
            f"has {f'one, on {have[0]:,}' if have else 'none'}."
        )
        if len(counts) < wanted:
            need, counts = f"{series.name} on {hosts:,} nodes can only be measured.", [hosts]
        for count in counts:
            yield self._run(need, series, count, self._usual_sizes())

    def _of_the_links(self, series: Series) -> Iterator[Run]:
        """Yield the run of the links that `series` could be predicted from."""
        if links := links_in(self.found, self.wanted.per_node):
            yield from self._of_other_links(links)
            return
        kinds = list(_LINKS_OF) if series.per_node > 1 else [groups.ALL]
        yield Run(
            need="No run measures the links between nodes, from which schedules are predicted.",
            columns=_of_a_link(series, kinds),
            hosts=2,
            per_node=series.per_node,
            sizes=self._usual_sizes(),
        )

    def _of_other_links(self, links: Links) -> Iterator[Run]:
        if kinds := [kind for kind, run in links.by_group().items() if run is None]:
            which = ", or ".join(_LINKS_OF[kind] for kind in kinds)
            yield Run(
                need=f"No run measures the links {which}.",
                columns=_of_a_link(links.network, kinds),
                hosts=2,
                per_node=links.per_node,
                sizes=self._usual_sizes(),
            )

    def _for_the_steps(self, predictor: FromSteps) -> Iterator[Run]:
        series, links = predictor.series, predictor.links
        steps = predictor.steps.at(self.sizes[-1] if self.sizes else links.between.size_range[1])
        yield from self._of_other_links(links)
        yield from self._as_a_test(series, predictor.steps, links.between.hosts)
        for hosts in _taken(steps, self.nodes):
            sizes = np.array(self.sizes or predictor.sizes(hosts), float)
            for kind, run, messages in predictor.messages(hosts, sizes):
                least = run.size_range[0] if run.shows_its_latency else messages.min()
                for beyond in _beyond(run, max(least, ALIGNMENT), messages.max()):
                    yield Run(
                        need="The schedules send messages of sizes that no run of the links has.",
                        columns=links.network.columns | {"group": kind},
                        hosts=run.hosts,
                        per_node=self._processes_of_link(run, kind),
                        sizes=beyond,
                    )

    def _processes_of_link(self, run: ScaleRun, kind: str) -> int:
        return self._most_per_node if kind == groups.RAIL else run.ranks // run.hosts

    def _for_the_sizes(self, predictor: FromRuns) -> Iterator[Run]:
        series = predictor.series
        need = f"{series.name} is predicted at sizes that its runs do not have."
        for hosts in self.nodes:
            if len(runs := series.below(hosts)) >= LEAST_RUNS:
                sizes = self.sizes or predictor.sizes(hosts)
                for run in runs[-LEAST_RUNS:]:
                    least = ALIGNMENT * COLLECTIVES[series.operation].blocks(run.ranks)
                    for beyond in _beyond(run, max(least, sizes[0]), sizes[-1]):
                        yield self._run(need, series, run.hosts, beyond)

    def _run(self, need: str, series: Series, hosts: int, sizes: Sizes) -> Run:
        is_rail = series.columns.get("group") == groups.RAIL
        per_node = self._most_per_node if is_rail else series.per_node
        return Run(need=need, columns=series.columns, hosts=hosts, per_node=per_node, sizes=sizes)


def _of_a_link(like: Series, kinds: Sequence[str]) -> Row:
    """Return the columns of a run of these kinds of links, on the machine that `like` ran on."""
    if like.operation == LINK:
        return like.columns | {"group": ",".join(kinds)}
    machine = {axis: like.columns.get(axis) for axis in ("placement", "timing", "library_env")}
    return machine | {"operation": LINK, "group": ",".join(kinds)}


def _taken(steps: Steps | None, counts: Iterable[int]) -> Iterator[int]:
    """Yield the counts of nodes that the schedule does not decline."""
    for hosts in counts:
        try:
            if steps:
                steps.demand(hosts)
        except Unsupported:
            continue
        yield hosts


def _beyond(run: ScaleRun, least: float, most: float) -> Iterator[Sizes]:
    """Yield the ranges by which the run would reach from `least` to `most`."""
    smallest, largest = run.size_range
    if least < smallest / ROUNDING:
        yield _rounded(least, max(least, smallest / 2))
    if most > largest * ROUNDING:
        yield _rounded(min(most, largest * 2), most)


def _rounded(least: float, most: float) -> Sizes:
    """Return the powers of two around a range."""
    return 2 ** max(0, math.floor(math.log2(least))), 2 ** max(0, math.ceil(math.log2(most)))
