"""Give each series, and each strategy that was asked for, the way to predict it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from runner.analysis.prediction.library_scaling import Library
from runner.analysis.prediction.predictors import FromRuns, FromSteps, Links, OfASchedule, Predictor
from runner.analysis.prediction.schedule_cost import Steps
from runner.analysis.prediction.series import Series
from runner.model import groups
from runner.model.collectives import COLLECTIVES
from runner.model.errors import UsageError
from runner.model.units import counted
from runner.schedules.strategy import LIBRARIES, Strategy, describe, shipped

LINK = "sendrecv"  # the operation that measures one
SIZES = "sizes=1KiB..1GiB"
_OF_THE_MACHINE = ("hardware", "placement", "backend", "timing", "executor", "transfer")


@dataclass(frozen=True)
class Schedules:
    """What the user wants predicted from its steps."""

    strategies: Sequence[Strategy] = ()
    operations: Sequence[str] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    per_node: int | None = None


def predictors(found: Sequence[Series], wanted: Schedules) -> list[Predictor]:
    """A strategy that was asked for goes by the links if they were measured, else by its runs."""
    own = {strategy.source.name: strategy for strategy in wanted.strategies}
    known = {name: Strategy(source) for name, source in shipped().items()} | own
    linked = bool(own) and any(each.operation == LINK and each.below() for each in found)
    if linked:
        return list(_from_steps(found, wanted))
    chosen = [each for each in found if not own or _is_wanted(each, own, wanted.arguments)]
    if missing := sorted(own.keys() - {each.columns["strategy"] for each in chosen}):
        which = ", ".join(filter(None, [missing[0], describe(wanted.arguments)]))
        advice = _links_advice(wanted.per_node or max((s.per_node for s in found), default=8))
        raise UsageError(f"there are no runs of {which}, nor of the links. {advice}")
    return [
        FromRuns(series, _law(series, known))
        for series in chosen
        if series.operation in (wanted.operations or COLLECTIVES)
        and wanted.per_node in (None, series.per_node)
    ]


def _is_wanted(series: Series, own: Mapping[str, Strategy], arguments: Mapping[str, Any]) -> bool:
    if not (strategy := own.get(series.columns["strategy"])):
        return False
    taken = {name: value for name, value in arguments.items() if name in strategy.all_keywords()}
    return {*describe(taken).split()} <= {*(series.columns["strategy_params"] or "").split()}


def _law(series: Series, known: Mapping[str, Strategy]) -> Library | OfASchedule:
    """A user's strategy whose file is not at hand is taken to grow as a library does."""
    columns, strategy = series.columns, known.get(series.columns["strategy"])
    if strategy is None or series.operation not in strategy.functions():
        return Library(series.operation, columns["library_env"])
    pairs = (text.partition("=") for text in (columns["strategy_params"] or "").split())
    given = {name: _value(value) for name, _, value in pairs}
    arguments = strategy.arguments(series.operation, given)
    return OfASchedule(Steps(strategy, series.operation, arguments, series.per_node))


def _value(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        return text


def _from_steps(found: Sequence[Series], wanted: Schedules) -> Iterator[FromSteps]:
    links, like, per_node = _links(found, wanted.per_node)
    for strategy in wanted.strategies:
        name, offered = strategy.source.name, list(strategy.functions())
        default = ["all_reduce"] if "all_reduce" in offered else offered[:1]
        for operation in wanted.operations or default:
            if operation not in offered:
                raise UsageError(f"{name} has no {operation}; it has {', '.join(offered)}")
            arguments = strategy.arguments(operation, wanted.arguments)
            own = {"operation": operation, "strategy": name}
            own["strategy_params"] = describe(arguments) or ""
            columns = {axis: like.columns[axis] for axis in _OF_THE_MACHINE} | own
            measured = (
                series.curves
                for series in found
                if series.per_node == per_node
                and all((series.columns[axis] or "") == value for axis, value in own.items())
            )
            label = ", ".join(filter(None, own.values()))
            series = Series(label, columns, per_node, max(measured, key=len, default=[]))
            yield FromSteps(series, Steps(strategy, operation, arguments, per_node), links)


def _links(found: Sequence[Series], per_node: int | None) -> tuple[Links, Series, int]:
    """Also the series that was taken for the network, and the ranks on a node."""
    measured = [series for series in found if series.operation == LINK]
    # A schedule's own sends are most like its steps.
    measured.sort(key=lambda series: (series.columns["strategy"] in LIBRARIES, -series.per_node))
    across = [series for series in measured if series.below()]
    rails = [series for series in across if series.columns["group"] == groups.RAIL]
    like = next((series for series in across if series not in rails), across[0])
    alike = [each for each in measured if each.columns["hardware"] == like.columns["hardware"]]
    per_node = per_node or max(series.per_node for series in alike)
    within = next((curve for each in alike for curve in each.curves if curve.hosts == 1), None)
    if per_node > 1 and not within:
        raise UsageError(f"no run measures the links within a node. {_links_advice(per_node)}")
    all_at_once = next((each.below()[0] for each in rails if each in alike), None)
    links = Links(within, like.below()[0], all_at_once)
    return links, replace(like, curves=[]), per_node


def _links_advice(per_node: int) -> str:
    return (
        f"Measure those with {counted(per_node, 'rank')} a node: srun -N2 --ntasks-per-node="
        f"{per_node} python -m runner operation={LINK} group=all,node,rail {SIZES}"
    )
