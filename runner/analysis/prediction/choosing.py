"""Choose a predictor for each measured series, or for each strategy that the user asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from runner.analysis.prediction.estimate import ScaleRun
from runner.analysis.prediction.library_scaling import LibraryLaw
from runner.analysis.prediction.predictors import (
    FromRuns,
    FromSteps,
    Law,
    Links,
    Predictor,
    ScheduleLaw,
)
from runner.analysis.prediction.schedule_cost import Steps
from runner.analysis.prediction.series import Series
from runner.model import groups
from runner.model.collectives import COLLECTIVES
from runner.model.errors import UsageError
from runner.model.units import counted
from runner.schedules.strategy import LIBRARIES, Strategy, describe, shipped

LINK = "sendrecv"  # the operation that measures a link
SIZES = "sizes=1KiB..1GiB"
_OF_THE_MACHINE = ("hardware", "placement", "backend", "timing", "executor", "transfer")


@dataclass(frozen=True)
class Schedules:
    """The schedules that the user wants predicted from their steps."""

    strategies: Sequence[Strategy] = ()
    operations: Sequence[str] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    per_node: int | None = None


def predictors(found: Sequence[Series], wanted: Schedules) -> list[Predictor]:
    """Return a predictor for each series in `found`, or only for the `wanted` strategies.

    A wanted strategy is predicted from its steps if the links were measured, and otherwise from
    its runs.
    """
    asked_for = {strategy.source.name: strategy for strategy in wanted.strategies}
    chosen = found
    if asked_for:
        if any(series.operation == LINK and series.below() for series in found):
            return list(_from_steps(found, wanted))
        chosen = [series for series in found if _is_wanted(series, asked_for, wanted.arguments)]
        if missing := asked_for.keys() - {series.columns["strategy"] for series in chosen}:
            which = ", ".join(filter(None, [min(missing), describe(wanted.arguments)]))
            per_node = wanted.per_node or max((series.per_node for series in found), default=8)
            advice = _links_advice(per_node)
            raise UsageError(f"there are no runs of {which}, nor of the links. {advice}")
    known = {name: Strategy(source) for name, source in shipped().items()} | asked_for
    return [
        FromRuns(series, _law(series, known))
        for series in chosen
        if series.operation in (wanted.operations or COLLECTIVES)
        and wanted.per_node in (None, series.per_node)
    ]


def _is_wanted(
    series: Series, asked_for: Mapping[str, Strategy], arguments: Mapping[str, Any]
) -> bool:
    """Return whether `series` ran a strategy that was asked for, with the given arguments."""
    strategy = asked_for.get(series.columns["strategy"])
    if strategy is None:
        return False
    taken = {name: value for name, value in arguments.items() if name in strategy.all_keywords()}
    return set(describe(taken).split()) <= set(_strategy_params(series))


def _strategy_params(series: Series) -> list[str]:
    """Return the arguments that the series' strategy ran with, such as `["group=4"]`."""
    return str(series.columns["strategy_params"] or "").split()


def _law(series: Series, known: Mapping[str, Strategy]) -> Law:
    """Return the law of the series' schedule if the strategy is known, and else a library's law.

    So a user's strategy whose file is not at hand is taken to grow as a library does.
    """
    strategy = known.get(series.columns["strategy"])
    if strategy is None or series.operation not in strategy.functions():
        return LibraryLaw(series.operation, series.columns["library_env"])
    given = {}
    for param in _strategy_params(series):
        name, _, value = param.partition("=")
        given[name] = _parsed(value)
    arguments = strategy.arguments(series.operation, given)
    return ScheduleLaw(Steps(strategy, series.operation, arguments, series.per_node))


def _parsed(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        return text


def _from_steps(found: Sequence[Series], wanted: Schedules) -> Iterator[FromSteps]:
    link_series = [series for series in found if series.operation == LINK]
    # A schedule's sends are more like its steps than a library's are, so they come first.
    link_series.sort(key=lambda series: (series.columns["strategy"] in LIBRARIES, -series.per_node))
    network = _network_series(link_series)
    hardware = network.columns["hardware"]
    same_hardware = [series for series in link_series if series.columns["hardware"] == hardware]
    per_node = wanted.per_node or max(series.per_node for series in same_hardware)
    links = _links(network, same_hardware, per_node)
    machine = {axis: network.columns[axis] for axis in _OF_THE_MACHINE}

    for strategy in wanted.strategies:
        for operation in _operations(strategy, wanted.operations):
            arguments = strategy.arguments(operation, wanted.arguments)
            schedule = {
                "operation": operation,
                "strategy": strategy.source.name,
                "strategy_params": describe(arguments) or "",
            }
            name = ", ".join(filter(None, schedule.values()))
            series = Series(name, machine | schedule, per_node, _runs_of(schedule, per_node, found))
            yield FromSteps(series, Steps(strategy, operation, arguments, per_node), links)


def _operations(strategy: Strategy, asked_for: Sequence[str]) -> Iterator[str]:
    """Yield the operations to predict. The default is all_reduce, or else the strategy's first."""
    offered = list(strategy.functions())
    default = ["all_reduce"] if "all_reduce" in offered else offered[:1]
    for operation in asked_for or default:
        if operation not in offered:
            name = strategy.source.name
            raise UsageError(f"{name} has no {operation}; it has {', '.join(offered)}")
        yield operation


def _runs_of(schedule: Mapping[str, str], per_node: int, found: Sequence[Series]) -> list[ScaleRun]:
    """Return the runs of the longest series that has the columns of `schedule`, if any has."""
    matching = [
        series.curves
        for series in found
        if series.per_node == per_node
        and all((series.columns[axis] or "") == value for axis, value in schedule.items())
    ]
    return max(matching, key=len, default=[])


def _is_rail(series: Series) -> bool:
    """Return whether all ranks of a node sent over the network at once."""
    return bool(series.columns["group"] == groups.RAIL)


def _network_series(link_series: Sequence[Series]) -> Series:
    """Return the first series that ran on several nodes. A rail serves only if no other did."""
    across_nodes = [series for series in link_series if series.below()]
    return next((series for series in across_nodes if not _is_rail(series)), across_nodes[0])


def _links(network: Series, link_series: Sequence[Series], per_node: int) -> Links:
    on_one_node = (run for series in link_series for run in series.curves if run.hosts == 1)
    within = next(on_one_node, None)
    if per_node > 1 and within is None:
        raise UsageError(f"no run measures the links within a node. {_links_advice(per_node)}")
    on_rails = (run for series in link_series if _is_rail(series) for run in series.below())
    return Links(within=within, between=network.below()[0], all_at_once=next(on_rails, None))


def _links_advice(per_node: int) -> str:
    return (
        f"Measure those with {counted(per_node, 'rank')} a node: srun -N2 --ntasks-per-node="
        f"{per_node} python -m runner operation={LINK} group=all,node,rail {SIZES}"
    )
