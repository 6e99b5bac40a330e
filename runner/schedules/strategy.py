"""Call a strategy's function, and turn what it returns into a verified schedule.

A function is named after its collective. It takes the rank count (2 or more), the root if the
collective has one, and then keyword arguments. An argument named `nodes` gets the ranks of
each node. If they have no default, `size_bytes` gets the message's size, `topology` the topology,
and `in_place` whether input and output share a buffer.
"""

import pkgutil
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import islice
from operator import index
from pathlib import Path
from typing import Any

import msgspec

from runner.model import imports, limits
from runner.model.arguments import NO_DEFAULT, keywords, values
from runner.model.code import Source
from runner.model.collectives import COLLECTIVES, Collective
from runner.model.errors import Unsupported, UsageError, brief, choose
from runner.model.topology import Topology
from runner.model.units import counted, format_size
from runner.schedules import phases
from runner.schedules.language import Op, Phase, Schedule, Slot, given, pull, result
from runner.schedules.verifier import ScheduleError, Verified, verify

# The strategies that are no schedules.
LIBRARY, NCCL, SYMM_MEM, AUTO = LIBRARIES = "library", "nccl", "symm_mem", "auto"
SEARCH = "search"
_OF_THE_RUN = ("size_bytes", "topology", "in_place")  # arguments that a function can ask for
Nodes = Sequence[Sequence[int]]


@cache
def shipped() -> dict[str, Source]:
    names = [module.name for module in pkgutil.iter_modules([Path(__file__).parent / "strategies"])]
    return {name: Source(name, f"{__package__}.strategies.{name}") for name in names}


@dataclass(frozen=True)
class Strategy:
    source: Source

    def functions(self) -> dict[str, Callable[..., Any]]:
        with self.source.blamed():
            module = self.source.load()
        found = {
            name: getattr(module, name)
            for name in COLLECTIVES
            if _is_the_strategys_own(getattr(module, name, None))
        }
        if "all_to_all" in found:  # the same steps move uneven slices too
            found.setdefault("all_to_all_v", found["all_to_all"])
        if not found:
            raise UsageError(
                f"{self.source.location} has no function that is named after a collective, "
                f"such as `def all_reduce(n):`. The names are {', '.join(COLLECTIVES)}"
            )
        return found

    def keywords(self, collective: str) -> dict[str, Any]:
        """Return the keyword arguments of the collective's function, with their defaults."""
        positional = 2 if COLLECTIVES[collective].rooted else 1  # the rank count, and the root
        return keywords(self.functions()[collective], positional)

    def settable(self, collective: str) -> set[str]:
        """Return the names that `strategy.NAME=` can have for this collective."""
        names = self.keywords(collective).keys() - {"nodes"}
        return names - set(_OF_THE_RUN) if self._is_shipped else names

    def all_keywords(self) -> set[str]:
        """Return the names that `strategy.NAME=` can have for any collective."""
        return {name for collective in self.functions() for name in self.settable(collective)}

    @property
    def _is_shipped(self) -> bool:
        return self.source in shipped().values()

    def takes_nodes(self, collective: str) -> bool:
        return "nodes" in self.keywords(collective)

    def takes_size(self, collective: str, arguments: Mapping[str, Any]) -> bool:
        """Return whether the schedule depends on the message's size."""
        return self._asks_for("size_bytes", collective, arguments)

    def takes_topology(self, collective: str, arguments: Mapping[str, Any]) -> bool:
        return self._asks_for("topology", collective, arguments)

    def _asks_for(self, name: str, collective: str, arguments: Mapping[str, Any]) -> bool:
        """It is an ordinary argument if it has a default, or if users' code is given a value."""
        has_no_default = self.keywords(collective).get(name) is NO_DEFAULT
        return has_no_default and (self._is_shipped or name not in arguments)

    def arguments(self, collective: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Return the function's keyword arguments, each from `chosen` or with its default."""
        defaults = self.keywords(collective)
        defaults.pop("nodes", None)
        for name in _OF_THE_RUN:
            if self._asks_for(name, collective, chosen):
                del defaults[name]
        return values(defaults, chosen, "strategy", f"{self.source.name}'s {collective}")

    def verified(
        self,
        collective: str,
        nodes: Nodes,
        root: int = 0,
        arguments: Mapping[str, Any] | None = None,
        size_bytes: int | None = None,
        topology: Topology | None = None,
        in_place: bool = False,
    ) -> Verified:
        """Call the collective's function, and return its schedule once that is verified.

        Raise `Unsupported` if the function raises it, and `UsageError` if the function is broken or
        its schedule is wrong. `size_bytes` is the size as rows have it, and matters only to a
        function that `takes_size`. The topology must have as many GPUs as `nodes` has ranks.
        """
        ranks = sum(map(len, nodes))
        passed = dict(arguments or {})
        case = f"{ranks} ranks"
        if self.takes_nodes(collective):
            passed["nodes"] = [list(node) for node in nodes]
            case += f" on {counted(len(nodes), 'node')}"
        if self.takes_topology(collective, passed):
            if topology is None:
                raise Unsupported(f"{self.source.name}'s {collective} needs a topology")
            passed["topology"] = topology
            case += f" of {topology.name}"
        if self._asks_for("in_place", collective, passed):
            passed["in_place"] = in_place
        if self.takes_size(collective, passed):
            if size_bytes is None:
                raise Unsupported(f"{self.source.name}'s {collective} depends on the size")
            passed["size_bytes"] = size_bytes
            case += f" at {format_size(size_bytes)}"
        with self.source.blamed():
            try:
                function = self.functions()[collective]
                return _verified(function, COLLECTIVES[collective], ranks, root, passed)
            except ScheduleError as error:
                used = f" with {describe(arguments)}" if arguments else ""
                raise UsageError(
                    f"{self.source.location}: {collective} for {case}{used} is wrong: {error}"
                ) from None


def _is_the_strategys_own(function: object) -> bool:
    """A strategy's file may import `reduce` from functools, or `gather` from torch."""
    is_a_librarys = imports.is_standard_or_torch(getattr(function, "__module__", ""))
    return callable(function) and (isinstance(function, partial) or not is_a_librarys)


def equal_nodes(ranks: int, count: int) -> tuple[range, ...]:
    """Return `count` nodes of neighbouring ranks. It must divide `ranks`."""
    each = ranks // count
    return tuple(range(first, first + each) for first in range(0, ranks, each))


def describe(arguments: Mapping[str, Any]) -> str:
    """Return the text of the column `strategy_params` or `operation_params`."""

    def text(value: Any) -> str:
        return f"[{','.join(map(text, value))}]" if isinstance(value, list | tuple) else str(value)

    return " ".join(f"{name}={text(value)}" for name, value in arguments.items())


def pack(schedule: Verified) -> bytes:
    """Return the schedule as bytes. Workers get these and not the code, so they all agree."""
    content = (
        Schedule(schedule.operations, schedule.chunks),
        schedule.collective.name,
        schedule.ranks,
        schedule.root,
        schedule.in_place,
    )
    return zlib.compress(msgspec.msgpack.encode(content), 1)


@lru_cache(maxsize=1)
def unpack(packed: bytes) -> Verified:
    schedule, collective, ranks, root, in_place = msgspec.msgpack.decode(
        zlib.decompress(packed), type=tuple[Schedule, str, int, int, bool]
    )
    return verify(schedule, COLLECTIVES[collective], ranks, root, in_place)


def _verified(
    function: Callable[..., Any],
    collective: Collective,
    ranks: int,
    root: int,
    arguments: Mapping[str, Any],
) -> Verified:
    if ranks == 1:
        made = Schedule([[pull(result(0), given(0))]])
    elif collective.rooted:
        made = function(ranks, root, **arguments)
    else:
        made = function(ranks, **arguments)
    if isinstance(made, Schedule):
        return verify(_plain(made), collective, ranks, root)
    if not (isinstance(made, list | tuple) and any(isinstance(p, Phase | Schedule) for p in made)):
        raise ScheduleError(f"it returns {brief(made, 40)}, not a Schedule or a list of Phases")
    listed = []
    for number, phase in enumerate(made, 1):
        with phases.blamed(number):
            listed.append(_phase(phase, ranks))
    return verify(phases.join(listed, collective, ranks, root), collective, ranks, root)


def _phase(phase: object, ranks: int) -> phases.AnyPhase:
    if isinstance(phase, Schedule):
        return _plain(phase)
    if not isinstance(phase, Phase):
        raise ScheduleError("it is no Phase. Write plain steps among phases as Schedule([step])")
    listed = list(phase.groups)
    if not all(isinstance(group, Iterable) for group in listed):
        raise ScheduleError(f"{brief(listed)} is no list of groups. One group is [{brief(listed)}]")
    groups = [list(map(index, group)) for group in listed]
    members = [rank for group in groups for rank in group]
    if len(set(members)) < len(members) or not set(members) <= set(range(ranks)):
        raise ScheduleError(
            f"the groups {brief(groups)} overlap, or name a rank that does not exist"
        )
    collective, function = _function_of(phase)
    schedules = {}
    for size in {len(group) for group in groups} - {0, 1}:
        try:
            schedules[size] = _verified(function, collective, size, 0, {})
        except ScheduleError as error:
            raise ScheduleError(f"in its own {collective.name} for {size} ranks, {error}") from None
    return [phases.Part(schedules[len(group)], group) for group in groups if len(group) > 1]


def _function_of(phase: Phase) -> tuple[Collective, Callable[..., Any]]:
    try:
        collective = COLLECTIVES[choose("collective", phase.collective, COLLECTIVES)]
        if not isinstance(phase.strategy, str):
            return collective, phase.strategy
        name = choose("strategy", phase.strategy, shipped())
    except UsageError as error:
        raise ScheduleError(str(error)) from None
    strategy = Strategy(shipped()[name])
    offered = strategy.functions()
    if collective.name not in offered:
        raise ScheduleError(f"{name} has no {collective.name}; it has {', '.join(offered)}")
    if strategy.takes_nodes(collective.name):
        raise ScheduleError(f"{name} is made of phases over the nodes. List those in its place")
    if strategy.takes_topology(collective.name, {}):
        raise ScheduleError(f"{name} is for a whole topology, so it cannot be a phase")
    return collective, offered[collective.name]


def _plain(schedule: Schedule) -> Schedule:
    """Return the schedule with lists and ints in place of generators and NumPy's integers.

    Empty steps are left out, so that messages and drawings give a step the same number.
    """

    def slots(listed: Any) -> list[Slot]:
        listed = list(listed)
        if not all(isinstance(slot, Slot) for slot in listed):
            raise ScheduleError(f"{brief(listed)} is not a list of given, result and scratch slots")
        return [Slot(index(rank), buffer, index(chunk)) for rank, buffer, chunk in listed]

    def plain(op: Op) -> Op:
        return Op(index(op.rank), slots(op.sources), slots(op.destinations))

    steps: list[list[Op]] = []
    room = limits.SCHEDULE_OPERATIONS
    for step in schedule.steps:
        if isinstance(step, Phase):
            raise ScheduleError("a Phase is no step. Return a list: [Phase(...), Schedule(steps)]")
        ops = list(islice(step, room + 1))
        if not all(isinstance(op, Op) for op in ops):
            number = len(steps) + 1
            raise ScheduleError(f"step {number} is not a list of operations, as [pull(...)] is")
        room -= max(len(ops), 1)  # an empty step counts too, so that endless steps end here
        if room < 0:
            raise ScheduleError(f"it has more than {limits.SCHEDULE_OPERATIONS:,} operations")
        if ops:
            steps.append(list(map(plain, ops)))
    return Schedule(steps, index(schedule.chunks))
