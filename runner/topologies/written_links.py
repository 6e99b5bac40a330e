"""Read the links of a topology's description, and refuse those that make no machine."""

import re
from collections.abc import Mapping
from typing import Any

from runner.model import limits
from runner.model.errors import brief, hint
from runner.model.topology import End, Link, Topology
from runner.model.wording import joined
from runner.topologies.written_values import (
    Place,
    below,
    is_whole,
    refuse,
    refuse_too_many,
    refuse_unknown_keys,
    setting,
    shown,
)

RATE_AND_LATENCY = ("gb_s", "latency_us")
_KEYS_OF_A_LINK = ("between", *RATE_AND_LATENCY)
_EXAMPLE_LINK = "{between: [0, 1], gb_s: 50, latency_us: 1}"
_LOOKS_LIKE_A_RANK = re.compile(r"\s*[-+]?[0-9.]+\s*")
_NAMES_A_RANK = re.compile(r"(?i)(?:gpu|rank|cuda)[ _:-]?([0-9]{1,4})")
_NAME_LENGTH = 60


def links_in(content: Mapping[str, Any], gpus: int, place: Place) -> list[Link]:
    written = content["links"]
    if not isinstance(written, list):
        refuse(place("links"), f"links is a list. Write each link as `- {_EXAMPLE_LINK}`")
    refuse_too_many(len(written), limits.TOPOLOGY_LINKS, "links", place)
    defaults = {key: setting(key, content[key], place) for key in content.keys() & RATE_AND_LATENCY}
    links = [
        _link(each, gpus, defaults, below(place, "links", number))
        for number, each in enumerate(written)
    ]
    _refuse_doubled_links(links, place)
    _refuse_loose_ends(Topology("", gpus, tuple(links)), place)
    return links


def _link(written: object, gpus: int, defaults: Mapping[str, float], place: Place) -> Link:
    if not isinstance(written, dict):
        refuse(place(), f"a link is written as {_EXAMPLE_LINK}")
    refuse_unknown_keys(written, _KEYS_OF_A_LINK, place)
    values = {**defaults, **written}
    for key in _KEYS_OF_A_LINK:
        if key not in values:
            refuse(place(), f"the link has no {key}. A link is written as {_EXAMPLE_LINK}")
    between = values["between"]
    if not (isinstance(between, list) and len(between) == 2):
        refuse(place("between"), f"between has two ends, such as [0, 1], and not {shown(between)}")
    one, other = (_end(end, gpus, place) for end in between)
    if one == other:
        refuse(place("between"), f"the link joins {_named(one)} to itself")
    gb_s, latency_us = (setting(key, values[key], place) for key in RATE_AND_LATENCY)
    return Link((one, other), gb_s, latency_us)


def _end(value: Any, gpus: int, place: Place) -> End:
    if is_whole(value):
        if not 0 <= value < gpus:
            refuse(
                place("between"),
                f"there is no rank {brief(value)}. The {gpus} ranks are 0 to {gpus - 1}",
            )
        return int(value)
    name = value.strip() if isinstance(value, str) else ""
    if _LOOKS_LIKE_A_RANK.fullmatch(name):
        refuse(
            place("between"),
            f"{shown(value)} is text, and so would be a switch. Write a rank as a plain number, "
            "without quotes or a leading zero",
        )
    if named := _NAMES_A_RANK.fullmatch(name):
        refuse(
            place("between"),
            f"{shown(value)} would be a switch. Write a rank as a plain number, such as {named[1]}",
        )
    if not (name.isprintable() and 0 < len(name) <= _NAME_LENGTH):
        refuse(
            place("between"),
            f"an end is a rank, or a switch's name of up to {_NAME_LENGTH} characters, and not "
            f"{shown(value)}",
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
            refuse(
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
    refuse_too_many(len(switches), limits.TOPOLOGY_SWITCHES, "switches", place)
    if lonely := [str(rank) for rank in range(topology.gpus) if not topology.links_of(rank)]:
        ranks = f"ranks {joined(lonely, 8)} have" if lonely[1:] else f"rank {lonely[0]} has"
        refuse(place("gpus"), f"{ranks} no link. Links name a rank by its number, from 0")
    for switch in switches:
        if len(topology.links_of(switch)) == 1:
            others = [other for other in switches if other != switch]
            problem = f"{_named(switch)} has only this link, so it leads nowhere."
            refuse(first_link_of(switch), f"{problem} {hint(switch, others) if others else ''}")
    reached: dict[End, None] = {0: None}
    waiting: list[End] = [0]
    while waiting:
        new = [end for end in topology.links_of(waiting.pop()) if end not in reached]
        reached |= dict.fromkeys(new)
        waiting += new
    for end in (*range(topology.gpus), *switches):
        if end not in reached:
            problem = f"the topology is disconnected: no links lead from rank 0 to {_named(end)}"
            refuse(first_link_of(end), problem)
