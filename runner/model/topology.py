"""A machine as a graph: GPUs, switches, and the links between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

End = int | str  # a rank, or a switch's name

_LEAST_FALL = 1.25  # of the rate between nodes; measured links of one kind differ by less


class Link(NamedTuple):
    between: tuple[End, End]
    gb_s: float  # in each direction
    latency_us: float


@dataclass(frozen=True)
class Topology:
    """Ranks count from 0 to `gpus - 1`. A switch forwards, and neither copies nor reduces.

    All ends are connected, and no two links join the same two ends.
    """

    name: str
    gpus: int
    links: tuple[Link, ...]

    @cached_property
    def switches(self) -> tuple[str, ...]:
        """The switches' names, in the order in which the links first name them."""
        ends = (end for link in self.links for end in link.between)
        return tuple(dict.fromkeys(end for end in ends if isinstance(end, str)))

    def links_of(self, end: End) -> dict[End, Link]:
        """Return the links of a rank or a switch, by their other end."""
        return dict(self._links_by_end[end])

    @cached_property
    def _links_by_end(self) -> dict[End, dict[End, Link]]:
        found: dict[End, dict[End, Link]] = {rank: {} for rank in range(self.gpus)}
        for link in self.links:
            one, other = link.between
            found.setdefault(one, {})[other] = link
            found.setdefault(other, {})[one] = link
        return found

    @cached_property
    def nodes(self) -> tuple[tuple[int, ...], ...]:
        """The groups of ranks that are joined by faster links than those between the groups.

        The links are added from the fastest to the slowest. The groups are those that exist when
        no rank is alone any more, and the rate then has to fall furthest to join two of them. If
        some rank is alone until the end, or the rate hardly falls, all ranks form one node.
        """
        stages: list[tuple[float, list[tuple[int, ...]]]] = []  # each rate that joins some groups
        tree = self._fastest_tree()
        for rate in sorted({link.gb_s for link in tree.links}, reverse=True):
            groups = tree.groups(least_gb_s=rate)
            if not stages or groups != stages[-1][1]:
                stages.append((rate, groups))
            if len(groups) == 1:
                break
        nodes, furthest = [tuple(range(self.gpus))], _LEAST_FALL
        for (rate, groups), (next_rate, _) in pairwise(stages):
            if min(map(len, groups)) > 1 and rate / next_rate >= furthest:
                nodes, furthest = groups, rate / next_rate
        return tuple(nodes)

    def _fastest_tree(self) -> "Topology":
        """Leave out each link whose ends faster links have joined already. No group changes."""
        joined_with = {end: {end} for end in self._links_by_end}
        kept = []
        for link in sorted(self.links, key=lambda link: -link.gb_s):
            one, other = (joined_with[end] for end in link.between)
            if one is not other:
                kept.append(link)
                joined_with |= dict.fromkeys(one | other, one | other)
        return replace(self, links=tuple(kept))

    def groups(self, least_gb_s: float = 0) -> list[tuple[int, ...]]:
        """Return the sets of ranks that reach each other over links of at least this rate."""
        seen: set[End] = set()
        groups = []
        for rank in range(self.gpus):
            if rank in seen:
                continue
            seen.add(rank)
            reached: list[End] = [rank]
            for end in reached:  # the list grows as the search goes on
                for other, link in self._links_by_end[end].items():
                    if other not in seen and link.gb_s >= least_gb_s:
                        seen.add(other)
                        reached.append(other)
            groups.append(tuple(sorted(end for end in reached if isinstance(end, int))))
        return groups
