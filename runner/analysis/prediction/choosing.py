"""Choose a predictor for each measured series, or for each strategy that the user asked for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from runner.analysis.prediction.library_scaling import LibraryLaw
from runner.analysis.prediction.links import Links, links_in
from runner.analysis.prediction.predictors import FromRuns, FromSteps, Law, Predictor, ScheduleLaw
from runner.analysis.prediction.schedule_cost import Steps
from runner.analysis.prediction.series import Series
from runner.model.axes import tags
from runner.model.collectives import COLLECTIVES
from runner.model.columns import Row
from runner.model.errors import UsageError
from runner.model.prediction import LINK
from runner.schedules.strategy import AUTO, LIBRARY, NCCL, Strategy, describe, shipped

_USUAL_OPERATION = "all_reduce"
_USUAL_PER_NODE = 8
_OF_THE_MACHINE = (
    *("hardware", "placement", "backend", "timing"),
    *("executor", "transfer", "library_env"),
)
_OF_THE_DATA = ("dtype", "reduce_op", "root")


@dataclass(frozen=True)
class Contender:
    """A strategy that the user asked for, with one value for each argument that was given."""

    name: str
    schedule: Strategy | None = None  # None for a library, which is predicted from its runs
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def has(self, operation: str) -> bool:
        return self.schedule is None or operation in self.schedule.functions()

    def ran_in(self, series: Series) -> bool:
        names = (LIBRARY, NCCL) if self.name == AUTO and not self.schedule else (self.name,)
        if series.columns["strategy"] not in names or not self.has(series.operation):
            return False
        taken = self.schedule.keywords(series.operation) if self.schedule else {}
        given = {name: value for name, value in self.arguments.items() if name in taken}
        return set(describe(given).split()) <= set(_strategy_params(series))

    def columns(self, operation: str) -> Row:
        arguments = self.schedule.arguments(operation, self.arguments) if self.schedule else {}
        params = describe(arguments) or None
        return {"operation": operation, "strategy": self.name, "strategy_params": params}


@dataclass(frozen=True)
class Schedules:
    """What the user wants predicted. By default, that is all that was measured."""

    contenders: Sequence[Contender] = ()
    operations: Sequence[str] = ()
    per_node: int | None = None
    code: Mapping[str, Strategy] = field(default_factory=dict)  # of `code=DIR`, by name
    of_the_user: Collection[str] = ()  # the strategies whose runs are of the user's own code

    def known(self) -> dict[str, Strategy]:
        """Return every strategy whose schedule is at hand."""
        asked_for = {each.name: each.schedule for each in self.contenders if each.schedule}
        ours = {name: Strategy(source) for name, source in shipped().items()}
        ours = {name: each for name, each in ours.items() if name not in self.of_the_user}
        return {**ours, **self.code, **asked_for}


def predictors(found: Sequence[Series], wanted: Schedules) -> list[Predictor]:
    """Return a predictor for each series in `found`, or only for the `wanted` strategies.

    A wanted schedule is predicted from its steps if the links were measured, and otherwise from
    its runs. What is wanted and never ran gets a predictor without runs, which predicts nothing.
    """
    candidates = [series for series in found if wanted.per_node in (None, series.per_node)]
    known = wanted.known()
    if not wanted.contenders:
        chosen = [
            each for each in candidates if each.operation in (wanted.operations or COLLECTIVES)
        ]
        for operation in wanted.operations or ([] if chosen else [_USUAL_OPERATION]):
            if not any(series.operation == operation for series in chosen):
                chosen.append(_never_run(Contender(AUTO), operation, found, wanted))
        return [FromRuns(series, _law(series, known)) for series in chosen]

    links = links_in(found, wanted.per_node)
    by_columns: dict[str, Predictor] = {}  # a sweep repeats a strategy that lacks its argument
    for contender in wanted.contenders:
        own = [series for series in candidates if contender.ran_in(series)]
        for operation in _operations(contender, own, wanted.operations):
            made: list[Predictor]
            if contender.schedule and links and links.are_enough:
                made = [_from_steps(contender, operation, links, found)]
            else:
                runs = [series for series in own if series.operation == operation]
                runs = runs or [_never_run(contender, operation, found, wanted)]
                made = [FromRuns(series, _law(series, known)) for series in runs]
            by_columns |= {repr((p.series.columns, p.series.per_node)): p for p in made}
    return list(by_columns.values())


def _operations(
    contender: Contender, own: Sequence[Series], asked_for: Sequence[str]
) -> Iterator[str]:
    """The default is what the strategy ran, or else all_reduce, or else its first collective."""
    offered = [name for name in COLLECTIVES if contender.has(name)]
    if asked_for and set(asked_for).isdisjoint(offered):
        raise UsageError(f"{contender.name} has no {asked_for[0]}; it has {', '.join(offered)}")
    measured = [series.operation for series in own if series.operation != LINK]
    usual = _USUAL_OPERATION if _USUAL_OPERATION in offered else offered[0]
    return filter(contender.has, dict.fromkeys(asked_for or measured or [usual]))


def _strategy_params(series: Series) -> list[str]:
    """Return the arguments that the series' strategy ran with, such as `["group=4"]`."""
    return str(series.columns["strategy_params"] or "").split()


def arguments_of(columns: Row) -> dict[str, Any]:
    """Return the strategy's arguments that a row names."""
    params = (param.partition("=") for param in str(columns.get("strategy_params") or "").split())
    return {name: _parsed(value) for name, _, value in params}


def _law(series: Series, known: Mapping[str, Strategy]) -> Law:
    """Return the law of the series' schedule if the strategy is known, and else a library's law.

    So a user's strategy whose file is not at hand is taken to grow as a library does.
    """
    strategy = known.get(series.columns["strategy"])
    if strategy is None or series.operation not in strategy.functions():
        return LibraryLaw(series.operation, series.columns.get("library_env"))
    arguments = strategy.arguments(series.operation, arguments_of(series.columns))
    return ScheduleLaw(Steps(strategy, series.operation, arguments, series.per_node))


def _parsed(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        return text


def _never_run(
    contender: Contender, operation: str, found: Sequence[Series], wanted: Schedules
) -> Series:
    """Return a series without runs, on a machine like that of the other runs."""
    like = max(found, key=lambda series: (bool(series.below()), series.per_node), default=None)
    columns = contender.columns(operation)
    name = ", ".join(filter(None, columns.values()))
    if like is None:
        return Series(name, columns, wanted.per_node or _USUAL_PER_NODE, [])
    columns = _machine(like) | _data(operation, like, found) | columns
    return Series(name, columns, wanted.per_node or like.per_node, [])


def _from_steps(
    contender: Contender, operation: str, links: Links, found: Sequence[Series]
) -> FromSteps:
    """The series has the columns of the strategy's own runs, so that a figure joins the two."""
    assert contender.schedule
    schedule = contender.columns(operation)
    name = ", ".join(filter(None, schedule.values()))
    machine = _machine(links.network)
    alike = [
        series
        for series in found
        if series.per_node == links.per_node
        and series.columns["group"] is None
        and all(series.columns[axis] == machine[axis] for axis in _OF_THE_MACHINE)
    ]
    own = [series for series in alike if schedule.items() <= series.columns.items()]
    if own:
        longest = max(own, key=lambda series: len(series.curves))
        series = Series(name, longest.columns, links.per_node, longest.curves)
    else:
        columns = machine | _data(operation, links.network, alike) | schedule
        series = Series(name, columns, links.per_node, [])
    arguments = contender.schedule.arguments(operation, contender.arguments)
    steps = Steps(contender.schedule, operation, arguments, links.per_node)
    return FromSteps(series, steps, links, [each for each in found if each.operation == operation])


def _machine(series: Series) -> Row:
    return {axis: series.columns[axis] for axis in _OF_THE_MACHINE}


def _data(operation: str, like: Series, found: Sequence[Series]) -> Row:
    """Return the dtype, the tags and so on of a strategy that never ran: those of its rivals."""
    collective = COLLECTIVES[operation]
    usual = {
        "reduce_op": "sum" if collective.reduces else None,
        "root": 0 if collective.rooted else None,
    }
    rivals = (series.columns for series in found if series.operation == operation)
    columns = next(rivals, like.columns | usual)
    shared = (*_OF_THE_DATA, "in_place", "graph", *tags(columns))
    return {axis: columns[axis] for axis in shared}
