"""Make a `Topology` of what a file or a preset says, and refuse a wrong one with the place.

A description has `gpus` and `links`, or else a `family` and its settings.
"""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from runner.model import arguments, limits
from runner.model.errors import UsageError, brief, hint, named_option
from runner.model.topology import End, Link, Topology
from runner.topologies import writing, written_links
from runner.topologies.families import FAMILIES, GRIDS, Shape
from runner.topologies.written_values import (
    Place,
    count_of_gpus,
    refuse,
    refuse_unknown_keys,
    setting,
)

_KEYS = ("gpus", "links", *written_links.RATE_AND_LATENCY)
_SIZED_NAME = re.compile(r"(.*?)(?:[_-]([0-9]{1,9}(?:[xX][0-9]{1,9}){0,15}))?", re.DOTALL)


class Explained(NamedTuple):
    topology: Topology
    notes: tuple[str, ...] = ()  # sentences on what was measured, and what is assumed


def topology_of(content: Mapping[str, Any], name: str, place: Place) -> Topology:
    if "family" in content:
        settings = {key: value for key, value in content.items() if key != "family"}
        return replace(of_family(str(content["family"]), settings, place), name=name)
    refuse_unknown_keys(content, _KEYS, place)
    for key in ("gpus", "links"):
        if content.get(key) is None:
            refuse(place(key), f"{key} is missing. A topology has gpus and links, or a family")
    gpus = count_of_gpus(content["gpus"], place)
    return in_order(name, gpus, written_links.links_in(content, gpus, place))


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
        refuse(place("family"), f"unknown family '{brief(text)}'. {hint(text, FAMILIES)}")
    family, shape = named
    if not shape and (gpus is None or family in GRIDS):
        example = str(FAMILIES[family].__doc__).partition(": ")[2]
        refuse(place("family"), f"{family} needs a size in its name, as in {example.split()[0]}")
    shape = shape or (gpus or 0,)
    count = count_of_gpus(math.prod(shape), lambda key: place("family"))
    defaults = arguments.keywords(FAMILIES[family], positional=1)
    refuse_unknown_keys(settings, defaults, place)
    chosen = {key: setting(key, value, place) for key, value in sorted(settings.items())}
    try:
        links = list(FAMILIES[family](shape, **chosen))
    except UsageError as error:
        refuse(place("family"), str(error))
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
