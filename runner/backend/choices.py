"""Which strategy is to run which calls. This is plain data, and the same on every rank."""

import hashlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from runner.config import users_code
from runner.model.code import Source
from runner.model.errors import UsageError, brief, choose
from runner.model.units import format_size
from runner.schedules.strategy import LIBRARY, Strategy, describe, shipped

COLLECTIVES = (
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "all_to_all",
    "broadcast",
    "reduce",
    "gather",
    "scatter",
)
# A dict's strategy that asks for the size is built for the nearest of these.
_SIZES = [1 << bits for bits in range(10, 27, 2)]


class Site(NamedTuple):
    """Where ranks run, in the words of the columns of these names."""

    placement: str
    hardware: str

    def __str__(self) -> str:
        return f"{self.hardware} (placement={self.placement})"


@dataclass(frozen=True)
class Way:
    """All that decides a collective's schedule, except for the ranks and the root."""

    source: Source
    arguments: Mapping[str, Any]
    pushes: bool = False  # it won with transfer=push
    size_bytes: int | None = None  # for a strategy that asks for the size

    def __str__(self) -> str:
        words = [self.source.name, describe(self.arguments)]
        if self.pushes:
            words.append("transfer=push")
        return " ".join(filter(None, words))


@dataclass(frozen=True)
class Rule:
    """Calls from `least` to `most` bytes run by `way`. A field that is None matches any call."""

    collective: str
    way: Way
    least: int = 0
    most: float = math.inf
    dtype: str | None = None
    ranks: int | None = None
    site: Site | None = None

    def __str__(self) -> str:
        if self.most == math.inf:
            sizes = f"from {format_size(self.least)}" if self.least else "of any size"
        elif self.least == self.most:
            sizes = f"of {format_size(self.least)}"
        else:
            sizes = f"from {format_size(self.least)} to {format_size(self.most)}"
        return " ".join(filter(None, [self.dtype, self.collective, f"{sizes}: {self.way}"]))


@dataclass(frozen=True)
class Choices:
    origin: str  # for messages
    rules: Sequence[Rule]
    sites: Sequence[Site] = ()  # at which a folder was measured; a dict holds everywhere

    def at(self, site: Site, ranks: int) -> list[Rule]:
        return [r for r in self.rules if r.site in (None, site) and r.ranks in (None, ranks)]

    def refusal(self, here: object) -> UsageError:
        measured = " and ".join(map(str, self.sites))
        return UsageError(
            f"{self.origin} was measured on {measured}, and this job runs on {here}. "
            "Measure here, or give `register` a dict"
        )


class Settings(NamedTuple):
    """The arguments of `register`."""

    choices: Choices
    verbose: bool
    sms: int | None

    @property
    def digest(self) -> str:
        """A text that is the same on two ranks if they choose alike, whatever their paths."""
        rules = [
            (str(rule), rule.least, rule.most, rule.ranks, rule.site, rule.way.source.identity)
            for rule in self.choices.rules
        ]
        return hashlib.sha256(repr((rules, self.choices.sites, self.sms)).encode()).hexdigest()


def ranges(ways: Mapping[int, Way | None]) -> Iterator[tuple[Way, int, int]]:
    """Yield each way with the least and the most bytes that it gets. None is the library.

    A size between two of those in `ways` follows the nearer one, on a logarithmic scale.
    """
    sizes = sorted(ways)
    ends = [*(math.isqrt(low * high) for low, high in pairwise(sizes)), sizes[-1]]
    least = sizes[0]
    for way, run in groupby(zip(sizes, ends, strict=True), key=lambda pair: ways[pair[0]]):
        *_, (_, most) = run
        if way:
            yield way, least, most
        least = most + 1


def of_dict(strategies: Mapping[str, Any]) -> Choices:
    rules: list[Rule] = []
    collectives = [choose("collective", key, COLLECTIVES) for key in strategies]
    if len(set(collectives)) < len(collectives):
        raise UsageError(f"{brief(list(strategies))} names a collective twice")
    for collective, value in zip(collectives, strategies.values(), strict=True):
        rules += _rules_of(collective, value)
    return Choices("the dict", rules)


def _rules_of(collective: str, value: Any) -> list[Rule]:
    """`value` is a strategy's name or file, or a dict of its `name` and its arguments."""
    chosen = dict(value) if isinstance(value, Mapping) else {"name": value}
    name = chosen.pop("name", None)
    if not isinstance(name, str | os.PathLike):
        raise UsageError(f"{collective}: {brief(repr(value))} names no strategy, as 'fused' does")
    source = _source(os.fspath(name))
    if source is None:
        return []
    strategy = Strategy(source)
    if collective not in strategy.functions():
        offered = ", ".join(strategy.functions())
        raise UsageError(f"{source.name} has no {collective}; it has {offered}")
    if unknown := chosen.keys() - strategy.keywords(collective).keys() | chosen.keys() & {"nodes"}:
        raise UsageError(f"{source.name}'s {collective} takes no argument {brief(min(unknown))}")
    way = Way(source, strategy.arguments(collective, chosen))
    if strategy.takes_topology(collective, way.arguments):
        raise UsageError(
            f"{source.name} builds its schedule for a topology, and the backend knows none. Save "
            "a schedule with `python -m runner search`, and name that file"
        )
    if not strategy.takes_size(collective, way.arguments):
        return [Rule(collective, way)]
    ways = {size: replace(way, size_bytes=size) for size in _SIZES}
    first, *between, last = (Rule(collective, *each) for each in ranges(ways))
    return [replace(first, least=0), *between, replace(last, most=math.inf)]


def _source(name: str) -> Source | None:
    """Return the strategy's code, or None for the library."""
    if name.endswith(".py"):
        return Source.of_file("strategy", name)
    known = shipped() | users_code.installed("strategy")
    return known.get(choose("strategy", name, [*known, LIBRARY]))
