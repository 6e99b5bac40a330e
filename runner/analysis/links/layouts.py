"""Give links their rates, from the rates of the pairs that cross them.

A *layout* returns the ends and the switches on the way between two ends. A link is as fast as the
fastest pair that crosses it, so no measured pair is faster than its way.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

from runner.analysis.links.pair_rates import Pair
from runner.model.topology import End, Link

Layout = Callable[[End, End], list[End]]
Pairs = Mapping[tuple[End, End], Pair]

SLOW = 0.8  # a pair below this share of the slowest link on its way is not explained by that link
NOMINAL_LATENCY_US = 1.0


def mesh(one: End, other: End) -> list[End]:
    """Each pair has a link of its own."""
    return [one, other]


def mesh_behind_ports(prefix: str) -> Layout:
    """All pairs of an end share its port, and behind the ports each pair has its own rate."""

    def port(end: End) -> str:
        return f"{prefix}port{end}" if isinstance(end, int) else f"{end}.port"

    return lambda one, other: [one, port(one), port(other), other]


def star(switch: str) -> Layout:
    return lambda one, other: [one, switch, other]


def tree(above: Mapping[End, Sequence[str]]) -> Layout:
    """`above` has the switches from each end up to the common root."""

    def way(one: End, other: End) -> list[End]:
        up, down = above[one], above[other]
        top = next(switch for switch in up if switch in down)
        return [one, *up[: up.index(top) + 1], *reversed(down[: down.index(top)]), other]

    return way


def links_of(layout: Layout, pairs: Pairs) -> list[Link]:
    """Return the layout's links. A pair's latency is spread evenly over its way."""
    crossing = defaultdict(list)
    for ends, pair in pairs.items():
        way = _steps(layout, ends)
        latency_us = NOMINAL_LATENCY_US if pair.latency_us is None else pair.latency_us
        for step in way:
            crossing[step].append((pair.gb_s, latency_us / len(way)))
    links = []
    for (one, other), values in crossing.items():
        rates, latencies = zip(*values, strict=True)
        links.append(Link((one, other), max(rates), min(latencies)))
    return links


def explains(links: Iterable[Link], layout: Layout, pairs: Pairs) -> bool:
    """Return whether each pair is about as fast as the slowest link on its way."""
    rates = {frozenset(link.between): link.gb_s for link in links}
    return all(
        pair.gb_s >= SLOW * min(rates[step] for step in _steps(layout, ends))
        for ends, pair in pairs.items()
    )


def best_rates(pairs: Pairs) -> dict[End, float]:
    """Return each end's rate with its fastest partner."""
    best: dict[End, float] = defaultdict(float)
    for ends, pair in pairs.items():
        for end in ends:
            best[end] = max(best[end], pair.gb_s)
    return dict(best)


def raised(links: Iterable[Link], least: Mapping[frozenset[End], float]) -> list[Link]:
    """Return the links, each with at least the rate that `least` has for its ends."""
    return [
        link._replace(gb_s=max(link.gb_s, least.get(frozenset(link.between), 0))) for link in links
    ]


def _steps(layout: Layout, ends: tuple[End, End]) -> list[frozenset[End]]:
    return [frozenset(step) for step in pairwise(layout(*ends))]
