"""Make a `Topology` of what a file or a preset says, and refuse a wrong one with the place.

A description has `gpus` and `links`, or else a `family` and its settings.
"""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from runner.model import arguments, limits
from runner.model.errors import UsageError, brief, hint, named_option
from runner.model.topology import End, Link, Topology
from runner.model.wording import joined
from runner.topologies import writing
from runner.topologies.families import FAMILIES, GRIDS, Shape

# Names the place of a value, given the keys and indices that lead to it.
Place = Callable[..., str]

_RATE_AND_LATENCY = ("gb_s", "latency_us")
_KEYS = ("gpus", "links", *_RATE_AND_LATENCY)
_KEYS_OF_A_LINK = ("between", *_RATE_AND_LATENCY)
_EXAMPLE_LINK = "{between: [0, 1], gb_s: 50, latency_us: 1}"
_SIZED_NAME = re.compile(r"(.*?)(?:[_-]([0-9]{1,9}(?:[xX][0-9]{1,9}){0,15}))?", re.DOTALL)
_LOOKS_LIKE_A_RANK = re.compile(r"\s*[-+]?[0-9.]+\s*")
_NAME_LENGTH = 60


class Explained(NamedTuple):
    topology: Topology
    notes: tuple[str, ...] = ()  # sentences on what was measured, and what is assumed


def topology_of(content: Mapping[str, Any], name: str, place: Place) -> Topology:
    if "family" in content:
        settings = {key: value for key, value in content.items() if key != "family"}
        return replace(of_family(str(content["family"]), settings, place), name=name)
    _refuse_unknown_keys(content, _KEYS, place)
    for key in ("gpus", "links"):
        if content.get(key) is None:
            _refuse(place(key), f"{key} is missing. A topology has gpus and links, or a family")
    gpus = _count_of_gpus(content["gpus"], place)
    written = content["links"]
    if not isinstance(written, list):
        _refuse(place("links"), f"links is a list. Write each link as `- {_EXAMPLE_LINK}`")
    _refuse_too_many(len(written), limits.TOPOLOGY_LINKS, "links", place)
    defaults = {
        key: _setting(key, content[key], place) for key in content.keys() & _RATE_AND_LATENCY
    }
    links = [
        _link(each, gpus, defaults, _below(place, "links", number))
        for number, each in enumerate(written)
    ]
    _refuse_doubled_links(links, place)
    _refuse_loose_ends(Topology(name, gpus, tuple(links)), place)
    return in_order(name, gpus, links)


def family_named(text: str) -> tuple[str, Shape] | None:
    """Return the family and the shape in a name such as `torus_4x4`. The shape may be empty."""
    found = _SIZED_NAME.fullmatch(text.strip())
    if not found or (family := named_option(found[1], FAMILIES)) is None:
        return None
    return family, tuple(map(int, re.findall("[0-9]+", found[2] or "")))


def of_family(
    text: str, settings: Mapping[str, Any], place: Place, gpus: int | None = None
) -> Topology:
    """Return a family's machine, named after its shape and the settings that it changes."""
    named = family_named(text)
    if named is None:
        _refuse(place("family"), f"unknown family '{brief(text)}'. {hint(text, FAMILIES)}")
    family, shape = named
    if not shape and (gpus is None or family in GRIDS):
        example = str(FAMILIES[family].__doc__).partition(": ")[2]
        _refuse(place("family"), f"{family} needs a size in its name, as in {example.split()[0]}")
    shape = shape or (gpus or 0,)
    count = _count_of_gpus(math.prod(shape), lambda key: place("family"))
    defaults = arguments.keywords(FAMILIES[family], positional=1)
    _refuse_unknown_keys(settings, defaults, place)
    chosen = {key: _setting(key, value, place) for key, value in sorted(settings.items())}
    try:
        links = list(FAMILIES[family](shape, **chosen))
    except UsageError as error:
        _refuse(place("family"), str(error))
    changed = {key: value for key, value in chosen.items() if value != defaults[key]}
    return in_order(name_with(f"{family}_{'x'.join(map(str, shape))}", changed), count, links)


def name_with(name: str, settings: Mapping[str, float]) -> str:
    """Return a name such as `ring_8 gb_s=100`."""
    return " ".join([name, *(f"{key}={writing.number(settings[key])}" for key in sorted(settings))])


def in_order(name: str, gpus: int, links: Iterable[Link]) -> Topology:
    """Return the topology with its links sorted, so that the order of a file changes nothing."""
    turned = []
    for (one, other), gb_s, latency_us in links:
        ends = (one, other) if _order(one) < _order(other) else (other, one)
        turned.append(Link(ends, float(gb_s), float(latency_us)))
    turned.sort(key=lambda link: (_order(link.between[0]), _order(link.between[1])))
    return Topology(name, gpus, tuple(turned))


def with_digest(topology: Topology) -> Topology:
    """Add a digest of the links to the name, which tells an edited file's rows from old ones."""
    plain = [tuple(link) for link in topology.links]
    digest = hashlib.sha256(repr(plain).encode()).hexdigest()[:6]
    return replace(topology, name=f"{brief(topology.name, 40)}-{digest}")


def _order(end: End) -> tuple[int, str]:
    """Ranks come first. Shorter names come before longer ones, as rail2 before rail10."""
    return (end - limits.TOPOLOGY_GPUS, "") if isinstance(end, int) else (len(end), end)


def _below(place: Place, *path: str | int) -> Place:
    return lambda *rest: place(*path, *rest)


def _refuse(where: str, problem: str) -> NoReturn:
    raise UsageError(f"{where}: {problem}") from None


def _refuse_unknown_keys(content: Mapping[str, Any], known: Iterable[str], place: Place) -> None:
    for key in content:
        if _is_number(key):
            _refuse(place(key), f"{key} stands alone. A decimal is written with a point, as 12.5")
        if key not in known:
            _refuse(place(key), f"unknown key '{brief(key)}'. {hint(str(key), known)}")


def _refuse_too_many(count: int, limit: int, what: str, place: Place) -> None:
    if count > limit:
        _refuse(place("links"), f"{count:,} {what} are more than the limit of {limit:,}")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_whole(value: Any) -> bool:
    return _is_number(value) and value % 1 == 0


def _count_of_gpus(value: Any, place: Place) -> int:
    if not _is_whole(value):
        _refuse(place("gpus"), f"gpus is {_shown(value)}. Write a whole number, without quotes")
    if not 2 <= value <= limits.TOPOLOGY_GPUS:
        _refuse(
            place("gpus"), f"a topology has 2 to {limits.TOPOLOGY_GPUS} GPUs, not {brief(value)}"
        )
    return int(value)


def _setting(key: str, value: Any, place: Place) -> float:
    """Return a rate, a latency or a count. The end of the key's name tells which it is."""
    if key.endswith("gb_s"):
        (low, high), unit = limits.LINK_GB_S, "GB/s"
    elif key.endswith("latency_us"):
        (low, high), unit = limits.LINK_LATENCY_US, "microseconds"
    elif _is_whole(value) and 1 <= value <= limits.TOPOLOGY_GPUS:
        return int(value)
    else:
        _refuse(
            place(key), f"{key} is a count from 1 to {limits.TOPOLOGY_GPUS}, not {_shown(value)}"
        )
    if not _is_number(value):
        _refuse(
            place(key),
            f"{key} is {_shown(value)}. Write a plain number of {unit}, such as 12.5, "
            "without quotes or a unit",
        )
    if not low <= value <= high:
        _refuse(place(key), f"{key} is {brief(value)}, and must be from {low:g} to {high:g} {unit}")
    return abs(float(value))  # -0.0 would give another digest


def _shown(value: object) -> str:
    if value is None:
        return "empty"
    return f"'{brief(value)}'" if isinstance(value, str) else brief(value)


def _link(written: object, gpus: int, defaults: Mapping[str, float], place: Place) -> Link:
    if not isinstance(written, dict):
        _refuse(place(), f"a link is written as {_EXAMPLE_LINK}")
    _refuse_unknown_keys(written, _KEYS_OF_A_LINK, place)
    values = {**defaults, **written}
    for key in _KEYS_OF_A_LINK:
        if key not in values:
            _refuse(place(), f"the link has no {key}. A link is written as {_EXAMPLE_LINK}")
    between = values["between"]
    if not (isinstance(between, list) and len(between) == 2):
        _refuse(
            place("between"), f"between has two ends, such as [0, 1], and not {_shown(between)}"
        )
    one, other = (_end(end, gpus, place) for end in between)
    if one == other:
        _refuse(place("between"), f"the link joins {_named(one)} to itself")
    gb_s, latency_us = (_setting(key, values[key], place) for key in _RATE_AND_LATENCY)
    return Link((one, other), gb_s, latency_us)


def _end(value: Any, gpus: int, place: Place) -> End:
    if _is_whole(value):
        if not 0 <= value < gpus:
            _refuse(
                place("between"),
                f"there is no rank {brief(value)}. The {gpus} ranks are 0 to {gpus - 1}",
            )
        return int(value)
    name = value.strip() if isinstance(value, str) else ""
    if _LOOKS_LIKE_A_RANK.fullmatch(name):
        _refuse(
            place("between"),
            f"{_shown(value)} is text, and so would be a switch. Write a rank as a plain number, "
            "without quotes or a leading zero",
        )
    if not (name.isprintable() and 0 < len(name) <= _NAME_LENGTH):
        _refuse(
            place("between"),
            f"an end is a rank, or a switch's name of up to {_NAME_LENGTH} characters, and not "
            f"{_shown(value)}",
        )
    return name


def _named(end: End) -> str:
    return f"rank {end}" if isinstance(end, int) else f"the switch '{end}'"


def _refuse_doubled_links(links: list[Link], place: Place) -> None:
    first: dict[frozenset[End], int] = {}
    for number, link in enumerate(links):
        earlier = first.setdefault(frozenset(link.between), number)
        if earlier != number:
            one, other = map(_named, link.between)
            _refuse(
                place("links", number),
                f"{one} and {other} are linked already ({place('links', earlier)}). A link "
                "carries both directions. Write parallel links as one, with the sum of their rates",
            )


def _refuse_loose_ends(topology: Topology, place: Place) -> None:
    """Refuse a rank without a link, a switch that leads nowhere, and parts that are not joined."""

    def first_link_of(end: End) -> str:
        links = enumerate(topology.links)
        return place("links", next(number for number, link in links if end in link.between))

    switches = topology.switches
    _refuse_too_many(len(switches), limits.TOPOLOGY_SWITCHES, "switches", place)
    if lonely := [str(rank) for rank in range(topology.gpus) if not topology.links_of(rank)]:
        ranks = f"ranks {joined(lonely, 8)} have" if lonely[1:] else f"rank {lonely[0]} has"
        _refuse(place("gpus"), f"{ranks} no link. Links name a rank by its number, from 0")
    for switch in switches:
        if len(topology.links_of(switch)) == 1:
            others = [other for other in switches if other != switch]
            problem = f"{_named(switch)} has only this link, so it leads nowhere."
            _refuse(first_link_of(switch), f"{problem} {hint(switch, others) if others else ''}")
    reached: dict[End, None] = {0: None}
    waiting: list[End] = [0]
    while waiting:
        new = [end for end in topology.links_of(waiting.pop()) if end not in reached]
        reached |= dict.fromkeys(new)
        waiting += new
    for end in (*range(topology.gpus), *switches):
        if end not in reached:
            problem = f"the topology is disconnected: no links lead from rank 0 to {_named(end)}"
            _refuse(first_link_of(end), problem)
