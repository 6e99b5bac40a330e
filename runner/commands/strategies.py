"""A strategy or a topology with its arguments, as `draw` and `predict` take them."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

from runner.config.topologies import topology_named
from runner.model import code, limits
from runner.model.code import Source
from runner.model.errors import UsageError, brief, choose
from runner.model.topology import Topology
from runner.schedules.strategy import LIBRARIES, Strategy, shipped

OF_THE_TOPOLOGY = "topology."  # starts a setting of a family of topologies


def strategy_named(name: str) -> Strategy:
    if name.endswith(".py"):
        return Strategy(Source.of_file("strategy", name))
    refuse_a_topology(name)
    known = shipped() | code.installed("strategies")
    if name in LIBRARIES and name not in known:
        raise UsageError(f"{name} is no schedule: its steps are the library's own")
    return Strategy(known[choose("strategy", name, known)])


def refuse_a_topology(text: str) -> None:
    """A user has put a topology's file where a strategy or a run belongs."""
    if text.endswith((".yaml", ".yml")):
        raise UsageError(f"if {brief(text, 200)} describes a topology, give it with --topology")


def swept_arguments(texts: Sequence[str], known: set[str], command: str) -> list[dict[str, Any]]:
    """Return each combination of arguments. The texts are read as a run reads `strategy.a=2,16`."""
    return _swept(_by_name(texts, known, command), "strategy", command)


def topologies_named(
    names: Sequence[str], texts: Sequence[str], command: str, gpus: int | None = None
) -> list[Topology]:
    """Return each topology with each combination of settings such as `topology.gb_s=25,50`.

    `gpus` is the size of a family that names none.
    """
    given: dict[str, str] = {}
    for text in texts:
        name, _, value = text.removeprefix(OF_THE_TOPOLOGY).partition("=")
        if name in given:
            raise UsageError(f"{OF_THE_TOPOLOGY}{brief(name)} is given twice")
        if not name.isidentifier():
            raise UsageError(f"'{brief(text)}' is no setting such as {OF_THE_TOPOLOGY}gb_s=50")
        given[name] = value
    combinations = _swept(given, "topology", command)
    found = (topology_named(name, each, gpus) for name, each in product(names, combinations))
    return list(dict.fromkeys(found))


def one_topology(
    name: str, texts: Sequence[str], command: str, gpus: int | None = None
) -> Topology:
    found, *others = topologies_named([name], texts, command, gpus)
    if others:
        raise UsageError(f"{command} takes one value for each setting of the topology")
    return found


def _swept(given: dict[str, str], group: str, command: str) -> list[dict[str, Any]]:
    if not given:
        return [{}]
    from runner.config.overrides import CommandLine, as_text  # needs Hydra, which is slow to load

    values = {}
    for name, text in given.items():
        key = f"{group}.{name}"
        if "interval(" in text:
            raise UsageError(f"{key}={brief(text)}: {command} takes no interval; list the values")
        values[name] = CommandLine().values(key, as_text(key, text))
    if math.prod(map(len, values.values())) > limits.JOBS:
        raise UsageError(f"the values of {group}.NAME make more than {limits.JOBS:,} combinations")
    return [dict(zip(values, each, strict=True)) for each in product(*values.values())]


def _by_name(texts: Sequence[str], known: set[str], command: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.removeprefix("strategy.").partition("=")
        if not equals or name not in known:
            takes = ", ".join(f"{name}=VALUE" for name in sorted(known)) or "no arguments"
            raise UsageError(
                f"'{brief(text)}': this strategy takes {takes}. See `busbench {command} --help`"
            )
        if name in found:
            raise UsageError(f"{name} is given twice")
        found[name] = value
    return found
